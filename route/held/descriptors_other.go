//go:build !unix

package held

import "math"

func descriptorLimit() uint64 { return math.MaxUint64 }
