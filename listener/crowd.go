package listener

import (
	"runtime"
	"sync"
)

const (
	// briefBytes is the size of input, and of an answer, that costs less than its system call.
	briefBytes = 1 << 10
	// maxGathered is the most answers that wait for each other.
	maxGathered = 128
	// probeEvery is how often an answer waits for others while there seem to be none.
	probeEvery = 256
	// maxMisses is after how many waits in vain, in a row, there seem to be none.
	maxMisses = 8
)

// crowd is the exchanges of a listener that have an answer to send. When many are busy, it is
// quicker to run all their rules and then make all their writes: each kind of work finds its
// code in the cache, and the writes share the waking of their readers.
type crowd struct {
	mu      sync.Mutex
	members []*exchange
	joins   uint
	tries   int // the waits that are left, unless one finds others
}

// join sees that an exchange's answer is sent. The first to join lets the goroutines that can
// run go first, and then sends for all who have joined meanwhile.
func (c *crowd) join(x *exchange) {
	c.mu.Lock()
	c.joins++
	ahead := len(c.members)
	gathers := ahead < maxGathered && (ahead > 0 || c.tries > 0 || c.joins%probeEvery == 0)
	if gathers {
		c.members = append(c.members, x)
	}
	c.mu.Unlock()
	if !gathers {
		x.send()
	} else if ahead == 0 {
		c.lead()
	}
}

func (c *crowd) lead() {
	runtime.Gosched()
	var members [maxGathered]*exchange
	c.mu.Lock()
	n := copy(members[:], c.members)
	clear(c.members)
	c.members, c.tries = c.members[:0], max(c.tries-1, 0)
	if n > 1 {
		c.tries = maxMisses
	}
	c.mu.Unlock()
	for _, x := range members[:n] {
		x.send()
	}
}
