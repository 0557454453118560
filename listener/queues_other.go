//go:build !linux

package listener

func delivered(transport) int64 { return 0 }

func waiting(transport) int { return 0 }

func unsent(transport) int { return 0 }
