package listener

import (
	"runtime"
	"sync/atomic"
)

const (
	// briefBytes is the size of input, and of an answer, that costs less than its system call.
	briefBytes = 1 << 10
	// maxGathered bounds the connections that wait for each other, each with its buffers.
	maxGathered = 128
	// probeEvery is how often an answer looks for a crowd while there seems to be none.
	probeEvery = 256
	// maxMisses is after how many waits alone, in a row, a crowd counts as gone.
	maxMisses = 8
)

// crowd is the connections of a listener that have a brief answer to write. When many are
// busy, it is quicker to run all their rules and then make all their writes: each kind of work
// finds its code in the cache, and the writes share the waking of their readers.
type crowd struct {
	came, went atomic.Uint32
	tries      atomic.Int32 // the waits that are left, unless one finds others
}

// gather comes before a write, and lets the other connections that can run get as far.
func (c *crowd) gather() {
	came := c.came.Add(1)
	went := c.went.Load()
	if (c.tries.Load() > 0 || came%probeEvery == 0) && came-went <= maxGathered {
		runtime.Gosched()
		others := c.came.Load() - came + c.went.Load() - went
		switch tries := c.tries.Load(); {
		case others > 1 && tries < maxMisses:
			c.tries.Store(maxMisses)
		case others <= 1 && tries > 0:
			c.tries.Store(tries - 1)
		}
	}
	c.went.Add(1)
}
