package route

import (
	"time"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/turns"
)

const (
	// batchCost stands for the reading and writing around a batch, which are not timed.
	batchCost = 10 * time.Microsecond
	// countEvery is how much time gathers before the tenant's gate is told of it.
	countEvery = 50 * time.Microsecond
)

// turn is one goroutine's use of its tenant's share of the processors. Its time counts from take
// to leave.
type turn struct {
	gate     *turns.Gate
	state    turnState
	counted  envelope.Instant // up to when its time has been counted
	computed time.Duration    // in all
}

type turnState uint8

const (
	waiting   turnState = iota // it must not compute
	passing                    // it computes without a place, since no other tenant is present
	occupying                  // it has one of the gate's places
)

// due reports whether the goroutine must take a new turn before it computes any more.
func (t *turn) due(now envelope.Instant) bool {
	if t.state == waiting {
		return true
	}
	if time.Duration(now-t.counted) < countEvery {
		return false
	}
	t.count(now)
	return t.gate.Due()
}

func (t *turn) count(now envelope.Instant) {
	d := time.Duration(now - t.counted)
	t.gate.Spend(d)
	t.counted = now
	t.computed += d
}

// take lets others go first, and returns how long that took. Quick work needs no place while
// its tenant is alone.
func (t *turn) take(quick bool) (waited time.Duration) {
	t.leave()
	switch {
	case quick && t.gate.Pass():
		t.state = passing
	case t.gate.TryEnter():
		t.state = occupying
	default:
		start := envelope.Now()
		t.gate.Enter()
		t.state, waited = occupying, start.Age()
	}
	t.counted = envelope.Now()
	return waited
}

// leave comes before any wait.
func (t *turn) leave() {
	if t.state != waiting {
		t.count(envelope.Now())
	}
	if t.state == occupying {
		t.gate.Leave()
	}
	t.state = waiting
}
