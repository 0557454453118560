//go:build !linux

package listener

import "github.com/txco/txco/listener/internal/line"

func delivered(transport) int64 { return 0 }

func waiting(transport) int { return 0 }

func unsent(transport) int { return 0 }

func arrivals(transport) (line.Arrivals, bool) { return line.Arrivals{}, false }
