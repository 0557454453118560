package route

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/processor"
)

// BatchOptions describes the events of a Batch.
type BatchOptions struct {
	// Timeout and OnWait are as in Event.
	Timeout time.Duration
	OnWait  func()
	// OnRuns, if not nil, is told what the usage lines of count runs have in common.
	OnRuns func(count int, status string, fuel int64, took time.Duration)
}

// batch runs some of a Session's events, one after another on one Machine.
type batch struct {
	session *Session
	machine *engine.Machine
	onWait  func() // may be nil

	pin  pin // the Session's, as of the latest look
	turn turn
	bill bill

	now     envelope.Instant // the latest reading of the clock, from which the next run is timed
	untimed int              // the runs since then

	owing     bool           // whether the Meter may have fuel to carry
	reserved  int            // what the Session's Hold has for the latest run
	allowance *ops.Allowance // while a run waits for ops
}

// maxUntimed is how many quick runs share one reading of the clock.
const maxUntimed = 8

var batches = sync.Pool{New: func() any { return new(batch) }}

// Batch returns a Batch for lines, whose events have the Source "tcp".
func (s *Session) Batch(ctx context.Context, options BatchOptions) processor.Batch {
	return s.batch(ctx, options)
}

func (s *Session) batch(ctx context.Context, options BatchOptions) *batch {
	b, m := batches.Get().(*batch), s.router.engine.Machine()
	b.session, b.machine, b.onWait, b.owing = s, m, options.OnWait, s.meter != nil
	b.turn.gate = s.shares.turns
	b.turn.gate.Spend(batchCost)
	b.bill.session, b.bill.onRuns = s, options.OnRuns
	m.Context, m.Abort, m.Timeout, m.Host = ctx, s.abort, options.Timeout, b
	m.Env.Conn, m.Env.Source = &s.facts, "tcp"
	return b
}

func (b *batch) End() {
	b.turn.leave()
	b.bill.flush(b.turn.counted)
	b.session.counters.CPU.Add(int64(b.turn.computed))
	b.session.setBusy(false)
	b.release()
	b.machine.Release()
	*b = batch{}
	batches.Put(b)
}

// Admit is prepare, and a check that the tenant is not suspended.
func (b *batch) Admit() error {
	b.now = envelope.Now()
	if err := b.prepare(); err != nil {
		return err
	}
	if denial := b.pin.tenant.denial(true); denial != nil {
		return denial
	}
	return nil
}

func (b *batch) Run(message []byte) (processor.Verdict, error) {
	env, settings := &b.machine.Env, b.session.Settings()
	env.Phase, env.Body, env.Framing = envelope.PhaseLine, message, settings.Framing
	env.First, b.session.spoken = !b.session.spoken, true
	return b.verdict(settings, b.run(0, true))
}

// verdict returns what the handler must know of a run that began under settings, and ended with err.
func (b *batch) verdict(settings *processor.Settings, err error) (verdict processor.Verdict, _ error) {
	m, current := b.machine, b.session.Settings()
	if err != nil {
		return verdict, err
	}
	verdict.Took = time.Duration(b.now - m.Env.Started)
	if m.Env.Decided() {
		action := m.Action()
		verdict.Close, verdict.StartTLS = action == engine.Close, action == engine.StartTLS
	}
	if current != settings {
		verdict.Settings = current
	}
	if current.Raw {
		return verdict, unanswerable(m)
	}
	return verdict, nil
}

func (b *batch) AppendReply(dst []byte) (_ []byte, ok bool) {
	m := b.machine
	dst = slices.Grow(dst, m.ReplyBytes)
	switch {
	case m.Env.MayReply() && m.Replied():
		dst, err := m.AppendWritten(dst)
		return dst, err == nil
	case m.Env.Phase != envelope.PhaseLine || b.session.Settings().Raw:
		return dst, true
	}
	return m.Env.AppendReply(dst), true
}

// runAlone runs the only event of a batch.
func (b *batch) runAlone(fuel int64, rated bool) (processor.Result, error) {
	m, seq := b.machine, b.session.seq
	err := b.run(fuel, rated)
	if b.session.seq == seq {
		return processor.Result{}, err
	}
	return processor.Result{Payload: processor.Payload(m.Payload()), Status: m.Status.String(), Fuel: m.Fuel, Duration: m.Env.Started.Age()}, err
}

// run admits, runs and bills the Machine's event, which starts out having used fuel.
func (b *batch) run(fuel int64, rated bool) error {
	s, m := b.session, b.machine
	b.release()
	denial, err := b.admit(rated)
	if err != nil {
		return err
	}
	s.seq++
	m.Env.Seq, m.Env.State, m.Env.Started = s.seq, s.state, b.now
	if b.owing {
		carried := s.meter.Carry(s.CarryLimit())
		fuel += carried
		b.owing = carried == s.CarryLimit()
	}
	watching := s.router.watchers.attach(s.route.Target, m)
	if denial != nil {
		m.Deny(fuel, denial)
	} else {
		m.Run(fuel)
		b.conclude()
	}
	if watching != nil {
		publish(watching, s.route.Target, m)
	}
	b.bill.add(m)
	b.untimed++
	if m.Took > 0 || b.untimed == maxUntimed {
		b.now, b.untimed = envelope.Now(), 0
	}
	return m.Err
}

// admit waits for all that a run must. It returns why the run is denied, which is billed like a
// run, or else why the connection is to end.
func (b *batch) admit(rated bool) (*processor.DeniedError, error) {
	err := b.prepare()
	if err == nil && rated && b.pin.pace != nil && b.machine.Env.Phase != envelope.PhaseConnect {
		err = b.awaitPace()
	}
	if err != nil {
		return nil, err
	}
	if denial := b.pin.tenant.denial(b.pin.counted); denial != nil || !rated {
		return denial, nil
	}
	return b.awaitRate()
}

// prepare has the batch ready to compute: it has a turn, and the route stands.
func (b *batch) prepare() error {
	if b.turn.due(b.now) {
		if err := b.resume(); err != nil {
			return err
		}
	}
	if t := b.session.router.table.Load(); t != b.pin.table {
		b.pin = b.session.pinTo(t)
		b.machine.Stack, b.machine.Stacks = b.pin.stack, t
	}
	if b.pin.stack == nil {
		return ErrRerouted
	}
	return nil
}

// resume takes a turn, unless the connection is to end.
func (b *batch) resume() error {
	s, m := b.session, b.machine
	if m.Abort != nil && m.Abort.Err() != nil {
		return context.Cause(m.Abort)
	}
	if err := m.Context.Err(); err != nil {
		return err
	}
	// The check follows the turn, or every connection that waits for one would add lines past the limit.
	for b.takeTurn(true); s.account.Full(); b.takeTurn(true) {
		b.pause()
		if err := s.awaitUsageLog(m.Context, m.Timeout); err != nil {
			return err
		}
	}
	return nil
}
