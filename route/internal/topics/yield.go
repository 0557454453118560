package topics

import (
	"context"
	"runtime"
	"time"
)

const (
	// maxBacklog is how far a sender may get ahead of a receiver whose socket has room.
	maxBacklog = 256 << 10
	// lookEvery is how often a sender looks at such a receiver, since no event tells that a
	// socket has become full.
	lookEvery = 100 * time.Microsecond
	// maxYield is the longest that one message holds its sender up.
	maxYield = time.Second
)

// Receipt is what came of sending a message.
type Receipt struct {
	// Count is how many connections of this node it was queued for.
	Count int

	behind []*Mailbox
	lane   <-chan struct{} // closed once the fleet has caught up; nil if it has
}

// Ahead reports whether Yield has anything to wait for.
func (r Receipt) Ahead() bool { return r.behind != nil || r.lane != nil }

// Yield waits until the receivers have caught up, except for those who are blocked. So a
// queue grows only while its own connection cannot write.
func (r Receipt) Yield(ctx context.Context) {
	if !r.Ahead() {
		return
	}
	if r.lane != nil {
		select {
		case <-r.lane:
		case <-ctx.Done():
		}
	}
	runtime.Gosched()
	start := time.Now()
	for _, box := range r.behind {
		for box.queuedBytes() > box.space.backlog() && !box.blocked() && ctx.Err() == nil {
			if time.Since(start) > maxYield {
				box.SetBusy(true)
			}
			time.Sleep(lookEvery)
		}
	}
}

func (s *Space) backlog() int { return min(maxBacklog, s.MaxQueueBytes/4) }
