package memory

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	shrinkInterval = 200 * time.Millisecond
	minStackGrowth = 4 << 20 // bytes that are worth a collection
	shrinkRest     = 25      // times the length of a collection, before the next
)

// ShrinkStacks keeps idle connections small, until ctx ends. A run doubles its
// goroutine's stack, and only a collection halves it again. Unused stack does not
// pace the collector, so after a wave of clients the next could be minutes away.
//
// It collects once such a wave has passed. The rest that follows holds these
// collections to 4% of the time, whatever clients do.
func ShrinkStacks(ctx context.Context) {
	floor, last := stackBytes(), uint64(0)
	timer := time.NewTimer(shrinkInterval)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		start, size := time.Now(), stackBytes()
		floor = min(floor, size)
		grown, settled := size-floor >= max(minStackGrowth, floor/8), size <= last+last/100
		last = size
		if grown && settled {
			debug.FreeOSMemory()
			floor = stackBytes()
		}
		timer.Reset(max(shrinkInterval, shrinkRest*time.Since(start)))
	}
}

func stackBytes() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
