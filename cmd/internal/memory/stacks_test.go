package memory

import (
	"context"
	"runtime/debug"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestStacksThatGrewShrinkOnceIdle(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // no collection but ours
	debug.FreeOSMemory()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var all sync.WaitGroup
		defer all.Wait()
		defer cancel()
		all.Go(func() { ShrinkStacks(ctx) })
		synctest.Wait()

		before := stackBytes()
		for range 500 {
			all.Go(func() {
				descend(500)
				<-ctx.Done()
			})
		}
		synctest.Wait()
		grown := stackBytes()
		time.Sleep(3 * shrinkInterval) // on the bubble's clock
		if now := stackBytes(); now > before+(grown-before)*3/4 {
			t.Errorf("stacks grew from %d to %d bytes, and still hold %d", before, grown, now)
		}
	})
}

// descend uses about 100 bytes of stack for each level.
func descend(levels int) byte {
	var frame [64]byte
	if levels > 0 {
		frame[levels%len(frame)] = descend(levels - 1)
	}
	return frame[levels%7]
}
