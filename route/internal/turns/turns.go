// Package turns shares the processors among tenants.
//
// A tenant has no more goroutines computing than there are processors, however many
// connections it has, and those step aside after each quantum. Go's scheduler then
// takes the tenants in turn.
package turns

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

// quantum is how long a tenant computes before it lets others go first.
const quantum = 250 * time.Microsecond

// Scheduler is what all tenants share.
type Scheduler struct {
	processors int
	pollers    chan *poller
}

// NewScheduler returns a Scheduler, which the caller must Close.
func NewScheduler() (*Scheduler, error) {
	const processorsPerPoller = 4
	processors := runtime.GOMAXPROCS(0)
	s := &Scheduler{processors, make(chan *poller, 1+processors/processorsPerPoller)}
	for range cap(s.pollers) {
		p, err := newPoller()
		if err != nil {
			s.Close()
			return nil, err
		}
		s.pollers <- p
	}
	return s, nil
}

// Close comes after the last turn.
func (s *Scheduler) Close() {
	for range len(s.pollers) {
		p := <-s.pollers
		p.close()
		s.pollers <- p
	}
}

// stepAside returns once every goroutine that can run has had the chance.
func (s *Scheduler) stepAside() {
	p := <-s.pollers
	p.wait()
	s.pollers <- p
}

// Gate admits one tenant's goroutines, in the order that they came.
type Gate struct {
	scheduler *Scheduler
	slots     chan struct{}
	spent     atomic.Int64 // nanoseconds since one of them stepped aside
}

// Gate returns a new Gate, which needs no closing.
func (s *Scheduler) Gate() *Gate {
	return &Gate{scheduler: s, slots: make(chan struct{}, s.processors)}
}

// TryEnter is Enter if there is nothing to wait for, and reports whether that was so.
func (g *Gate) TryEnter() bool {
	if g.Due() {
		return false
	}
	select {
	case g.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

// Enter waits for a turn. Unless it fails, the caller must Leave before it waits for anything.
func (g *Gate) Enter(ctx context.Context) error {
	select {
	case g.slots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if g.Due() {
		g.spent.Store(0)
		g.scheduler.stepAside()
	}
	return nil
}

// Leave ends a turn.
func (g *Gate) Leave() { <-g.slots }

// Spend counts time that the tenant has computed.
func (g *Gate) Spend(d time.Duration) { g.spent.Add(int64(d)) }

// Due reports whether one who has a turn should Leave and Enter again.
func (g *Gate) Due() bool { return g.spent.Load() >= int64(quantum) }
