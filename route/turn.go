package route

import (
	"context"
	"errors"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/turns"
)

const (
	// batchCost stands for the reading and writing around a batch, which are not timed.
	batchCost = 10 * time.Microsecond
	// maxHeld is how long a run computes before earlier replies are sent without it.
	maxHeld = 2 * time.Millisecond
	// longWait is how long a run waits for its turn or for memory before its tenant is told.
	longWait = 100 * time.Millisecond
)

// share is a batch's use of its tenant's turns and memory.
type share struct {
	gate   *turns.Gate
	inTurn bool

	hold *held.Hold
	held int // for the run in hand

	// Of the spell in hand.
	waited time.Duration
	spent  time.Duration // what the gate has been told of

	// While a run waits for ops.
	allowance *ops.Allowance
	since     envelope.Instant
}

func (s *share) leave() {
	if s.inTurn {
		s.gate.Leave()
		s.inTurn = false
	}
}

func (s *share) release() {
	s.hold.Shrink(s.held)
	s.held = 0
}

// pause comes before a wait that may be long. It lets the handler send the replies that it holds.
func (b *batch) pause() {
	b.leave()
	b.setBusy(true)
	if b.OnWait != nil {
		b.OnWait()
	}
}

// setBusy tells those who send to the connection whether to wait for it.
func (b *batch) setBusy(busy bool) {
	if box := b.session.mailbox.Load(); box != nil {
		box.SetBusy(busy)
	}
}

// awaitTurn lets others go first, and takes the next turn.
func (b *batch) awaitTurn() (waited time.Duration) {
	b.leave()
	b.inTurn = true
	if b.gate.TryEnter() {
		return 0
	}
	start := envelope.Now()
	b.gate.Enter()
	waited = start.Age()
	if waited >= longWait {
		b.session.Report(errlog.CPU, "a run waited for its turn, because the tenant's rules want more CPU than the node has for them; look for a costly rule or a client that floods", waited.Round(time.Millisecond).String())
	}
	return waited
}

// Waiting gives up the turn for as long as ops take.
func (b *batch) Waiting(limit int) *ops.Allowance {
	b.since = envelope.Now()
	b.pause()
	b.allowance = ops.NewAllowance(limit, b.hold)
	return b.allowance
}

// Continue lets a lengthy run go on, once it has its memory and its turn.
func (b *batch) Continue(bytes int) error {
	if b.allowance != nil {
		b.waited += b.since.Age()
		b.held += b.allowance.Granted()
		b.allowance = nil
	}
	computed := b.m.Env.Started.Age() - b.waited
	b.gate.Spend(computed - b.spent)
	b.spent = computed

	if err := b.reserve(bytes); err != nil {
		return err
	}
	if computed >= maxHeld && b.gate.Due() {
		start := envelope.Now()
		b.pause()
		b.waited += start.Age()
	}
	if !b.inTurn || b.gate.Due() {
		b.waited += b.awaitTurn()
	}
	return nil
}

// reserve has the connection's Hold count so many bytes for the run.
func (b *batch) reserve(bytes int) error {
	more := bytes - b.held
	if more <= 0 {
		return nil
	}
	if !b.hold.TryGrow(more) {
		if err := b.awaitMemory(more); err != nil {
			return err
		}
	}
	b.held = bytes
	return nil
}

func (b *batch) awaitMemory(bytes int) error {
	m, start := b.m, envelope.Now()
	b.pause()
	ctx, cancel := m.WaitContext()
	defer cancel()
	err := b.hold.Grow(ctx, bytes)
	waited := start.Age()
	b.waited += waited
	switch {
	case m.Abort != nil && m.Abort.Err() != nil && err != nil:
		return context.Cause(m.Abort)
	case errors.Is(err, context.DeadlineExceeded) && m.Context.Err() == nil:
		err = ErrTimeout
	}
	if waited >= longWait {
		b.session.Report(errlog.Memory, "a run waited for memory, because the node holds all that --max-held-bytes allows for this tenant", waited.Round(time.Millisecond).String())
	}
	return err
}

// paceLocked returns the limiter of the connection's own rate, or nil.
func (s *Session) paceLocked() *rate.Limiter {
	limit := rate.Limit(s.tenant.ConnRate)
	switch {
	case limit == 0:
		s.pace = nil
	case s.pace == nil || s.pace.Limit() != limit:
		s.pace = rate.NewLimiter(limit, int(math.Ceil(float64(limit))))
	}
	return s.pace
}

// awaitPace holds an event back until the connection's rate allows it. Meanwhile nothing
// is read, so the client is slowed by TCP itself.
func (b *batch) awaitPace() error {
	m := b.m
	for b.pace != nil && !b.pace.Allow() {
		b.settle()
		b.pause()
		b.session.Report(errlog.Slowed, "a connection was slowed, because it sends faster than the tenant's --conn-rate", "")
		var aborted <-chan struct{}
		if m.Abort != nil {
			aborted = m.Abort.Done()
		}
		select {
		case <-time.After(time.Duration((1 - b.pace.Tokens()) / float64(b.pace.Limit()) * float64(time.Second))):
		case <-b.table.replaced:
		case <-aborted:
			return context.Cause(m.Abort)
		case <-m.Context.Done():
			return m.Context.Err()
		}
		if err := b.pin(); err != nil {
			return err
		}
	}
	return nil
}
