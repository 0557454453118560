// Package turns shares the processors among tenants.
//
// A tenant has no more goroutines computing than there are processors, however many
// connections it has, and those step aside after each quantum. Go's scheduler then
// takes the tenants in turn.
package turns

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// quantum is how long a tenant computes before it lets others go first.
const quantum = 250 * time.Microsecond

// Scheduler is what all tenants share.
type Scheduler struct {
	processors int
	pollers    chan *poller

	present atomic.Int64 // tenants that have connections, or have had lately
}

// NewScheduler returns a Scheduler, which the caller must Close.
func NewScheduler() (*Scheduler, error) {
	const processorsPerPoller = 4
	processors := runtime.GOMAXPROCS(0)
	s := &Scheduler{processors: processors, pollers: make(chan *poller, 1+processors/processorsPerPoller)}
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

	mu      sync.Mutex
	conns   int
	leaving *time.Timer // ends the tenant's presence; nil unless that is due
}

// Gate returns a new Gate, which needs no closing.
func (s *Scheduler) Gate() *Gate {
	return &Gate{scheduler: s, slots: make(chan struct{}, s.processors)}
}

// linger is how long a tenant is present after its last connection, since the next may be near.
const linger = 10 * time.Second

// Connect counts a connection of the tenant's, until Disconnect.
func (g *Gate) Connect() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conns++
	if g.conns == 1 && (g.leaving == nil || !g.leaving.Stop()) {
		g.scheduler.present.Add(1)
	}
}

// Disconnect undoes a Connect.
func (g *Gate) Disconnect() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conns--
	if g.conns == 0 {
		g.leaving = time.AfterFunc(linger, func() { g.scheduler.present.Add(-1) })
	}
}

// Pass lets a connection's quick work go without a turn if no other tenant is present, and
// reports whether it did.
func (g *Gate) Pass() bool {
	if g.scheduler.present.Load() > 1 {
		return false
	}
	if g.Due() {
		g.spent.Store(0)
		runtime.Gosched() // for the tenant's other connections
	}
	return true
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

// Enter waits for a turn, which is at most a quantum for each who came before. The caller
// must Leave before it waits for anything.
func (g *Gate) Enter() {
	g.slots <- struct{}{}
	if g.Due() {
		g.spent.Store(0)
		g.scheduler.stepAside()
	}
}

// Leave ends a turn.
func (g *Gate) Leave() { <-g.slots }

// Spend counts time that the tenant has computed.
func (g *Gate) Spend(d time.Duration) { g.spent.Add(int64(d)) }

// Due reports whether one who has a turn should Leave and Enter again.
func (g *Gate) Due() bool { return g.spent.Load() >= int64(quantum) }
