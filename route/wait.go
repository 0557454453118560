package route

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/processor"
)

const (
	// maxHeld is how long rules compute before the replies so far are sent.
	maxHeld = 2 * time.Millisecond
	// longWait is how long a run waits for its turn or for memory before its tenant is told.
	longWait = 100 * time.Millisecond
)

// pause comes before a wait that may be long. It has the replies so far sent, once they may be.
func (b *Batch) pause() {
	b.stepAside()
	if b.onWait != nil && b.session.watermark.Pending() != nil {
		_ = b.session.AwaitDurable(b.machine.Context, b.machine.Timeout) // a failure stays in the watermark
	}
	if b.onWait != nil {
		start := envelope.Now()
		b.onWait()
		b.machine.Excuse(start.Age()) // a client that is slow to read is not the rules' fault
	}
}

// stepAside comes before any wait.
func (b *Batch) stepAside() {
	b.machine.Ops.Wakes.Flush()
	b.turn.leave()
	b.bill.flush(b.now)
	b.session.setBusy(true)
}

// takeTurn waits for the tenant's next turn.
func (b *Batch) takeTurn(quick bool) {
	if waited := b.turn.take(quick); waited >= longWait {
		b.session.Report(errlog.CPU, "a run waited for its turn, because the tenant's rules want more CPU than the node has for them; look for a costly rule or a client that floods", waited.Round(time.Millisecond).String())
	}
	b.now = b.turn.counted
	b.began = cmp.Or(b.began, b.now)
}

// Waiting is engine.Host's. It gives up the turn for as long as ops take.
func (b *Batch) Waiting(limit int, brief bool) *ops.Allowance {
	if brief {
		b.turn.leave()
	} else {
		b.pause()
	}
	b.allowance = ops.NewAllowance(limit, b.session.hold)
	return b.allowance
}

// Continue is engine.Host's. It lets a long run go on, once that has its memory and its turn.
func (b *Batch) Continue(bytes int) error {
	if b.allowance != nil {
		b.reserved += b.allowance.Granted()
		b.allowance = nil
	}
	if b.session.tenantDeleted() {
		return ErrRerouted
	}
	if err := b.reserve(bytes); err != nil {
		return err
	}
	due := b.turn.due(envelope.Now())
	if due && b.turn.state != waiting && b.machine.Env.Started.Age() >= maxHeld {
		b.pause()
	}
	if due || b.turn.state != occupying {
		b.takeTurn(false)
	}
	return nil
}

// reserve has the connection's Hold count so many bytes for the run in hand.
func (b *Batch) reserve(bytes int) error {
	more := bytes - b.reserved
	if more <= 0 {
		return nil
	}
	if !b.session.hold.TryGrow(more) {
		if err := b.awaitMemory(more); err != nil {
			return err
		}
	}
	b.reserved = bytes
	return nil
}

// release gives back what the latest run has reserved.
func (b *Batch) release() {
	b.session.hold.Shrink(b.reserved)
	b.reserved = 0
}

func (b *Batch) awaitMemory(bytes int) error {
	m, start := b.machine, envelope.Now()
	b.pause()
	ctx, cancel := m.WaitContext()
	defer cancel()
	err := b.session.hold.Grow(ctx, bytes)
	switch {
	case m.Abort != nil && m.Abort.Err() != nil && err != nil:
		return context.Cause(m.Abort)
	case errors.Is(err, context.DeadlineExceeded) && m.Context.Err() == nil:
		err = ErrTimeout
	}
	if waited := start.Age(); waited >= longWait {
		b.session.Report(errlog.Memory, "a run waited for memory, because the node holds all that --max-held-bytes allows for this tenant", waited.Round(time.Millisecond).String())
	}
	return err
}

// awaitPace holds an event back until the connection's own rate allows it. Meanwhile little
// is read, so the client is slowed by TCP itself.
func (b *Batch) awaitPace() error {
	for b.pin.pace != nil && !b.pin.pace.Allow() {
		b.session.Report(errlog.Slowed, "a connection was slowed, because it sends faster than the tenant's --conn-rate", "")
		seconds := (1 - b.pin.pace.Tokens()) / float64(b.pin.pace.Limit())
		if err := b.sleep(time.Duration(seconds*float64(time.Second)), b.pin.table.Replaced); err != nil {
			return err
		}
	}
	return nil
}

var errRateLimited = &processor.DeniedError{Status: 429, Reason: "rate_limited"}

// awaitRate holds an event back until its tenant's rate allows it, or else denies it.
func (b *Batch) awaitRate() (*processor.DeniedError, error) {
	limiter := b.pin.tenant.Limiter
	if limiter == nil {
		return nil, nil
	}
	wait, ok := limiter.Take(&b.session.rateShare)
	switch {
	case !ok:
		return errRateLimited, nil
	case wait == 0:
		return nil, nil
	}
	b.session.Report(errlog.Slowed, "a connection was slowed, because the tenant's others take all of its --rate; look for a client that floods, or set --conn-rate", "")
	return nil, b.sleep(wait, nil)
}

// sleep waits for a time, or until cut is closed, and then has the batch ready to compute again.
func (b *Batch) sleep(d time.Duration, cut <-chan struct{}) error {
	m := b.machine
	b.pause()
	var aborted <-chan struct{}
	if m.Abort != nil {
		aborted = m.Abort.Done()
	}
	select {
	case <-time.After(d):
	case <-cut:
	case <-aborted:
	case <-m.Context.Done():
	}
	return b.prepare()
}
