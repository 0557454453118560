package route

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/txco/txco/route/errlog"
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
	// Replies is where each run appends what is to be sent. OnWait may empty it.
	Replies *[]byte
}

// Batch runs some of a Session's events, one after another, so that what is the same for them all
// is paid for once. It is for one goroutine, which should End it before waiting for anything.
type Batch struct {
	session *Session
	machine *engine.Machine
	onWait  func() // may be nil
	replies *[]byte

	pin  pin // the Session's, as of the latest look
	turn turn
	bill bill

	began   envelope.Instant // when it first had a turn, or 0
	now     envelope.Instant // the latest reading of the clock, from which the next run is timed
	untimed int              // the runs since then

	messages  int64          // the client's events, which End adds to the Session's
	owing     bool           // whether the Meter may have fuel to carry
	reserved  int            // what the Session's Hold has for the latest run
	allowance *ops.Allowance // while a run waits for ops
}

// maxUntimed is how many quick runs share one reading of the clock.
const maxUntimed = 16

var batches = sync.Pool{New: func() any { return new(Batch) }}

// Batch returns a Batch whose events have the Source "tcp".
func (s *Session) Batch(ctx context.Context, options BatchOptions) *Batch {
	b, m := batches.Get().(*Batch), s.router.engine.Machine()
	b.session, b.machine, b.onWait, b.replies, b.owing = s, m, options.OnWait, options.Replies, s.meter != nil
	b.turn.gate = s.shares.Turns
	b.turn.gate.Spend(batchCost)
	b.bill.session, b.bill.onRuns = s, options.OnRuns
	m.Context, m.Abort, m.Timeout, m.Host = ctx, s.abort, options.Timeout, b
	m.Env.Conn, m.Env.Source, m.Ops.Watermark = &s.facts, "tcp", &s.watermark
	m.Env.Name = s.Name()
	return b
}

// End bills the runs, and wakes those whom they sent messages. The Batch must not be used again.
func (b *Batch) End() {
	b.machine.Ops.Wakes.Flush()
	b.turn.leave()
	b.bill.flush(b.turn.counted)
	b.session.counters.CPU.Add(int64(b.turn.computed))
	b.session.messages.Add(b.messages)
	b.session.traffic.Messages.Add(b.messages)
	b.session.setBusy(false)
	b.release()
	b.machine.Release()
	*b = Batch{}
	batches.Put(b)
}

// Due reports whether the Batch has held back its replies and messages for long enough. The more
// receivers there are to wake, the more it pays to send each of them several messages at once.
func (b *Batch) Due() bool {
	overdue := time.Duration(b.now-b.began) - maxHeld
	return overdue >= 0 && overdue >= b.machine.Ops.Wakes.Cost()
}

// Admit takes a turn for work that is not a run, such as cutting input, and bills its time. It
// fails if the route has fallen or the tenant is suspended.
func (b *Batch) Admit() error {
	if err := b.prepare(); err != nil {
		return err
	}
	if denial := b.pin.tenant.Denial(true); denial != nil {
		return denial
	}
	return nil
}

// Action is what is to follow a run's reply.
type Action = engine.Action

// The actions that call for anything.
const (
	Close    = engine.Close
	StartTLS = engine.StartTLS
)

// Run runs one message, which must not change until the next Run or End. Its errors are those of
// Session.Run.
func (b *Batch) Run(message []byte) (Action, error) {
	env := &b.machine.Env
	env.Phase, env.Body, env.Framing = envelope.PhaseLine, message, b.session.Settings().Framing
	env.First, b.session.spoken = !b.session.spoken, true
	b.messages++
	return b.run(0, true)
}

// answer appends the latest run's reply, and returns what is to follow that.
func (b *Batch) answer() (Action, error) {
	m := b.machine
	raw := b.session.Settings().Raw || m.Env.Phase == envelope.PhaseClose
	if raw && m.Status != engine.OK {
		if err := unanswerable(m); err != nil {
			return engine.Continue, err
		}
	}
	if !b.appendReply(raw) && raw {
		return Close, nil
	}
	if !m.Env.Decided() {
		return engine.Continue, nil
	}
	return m.Action(), nil
}

const (
	notBase64      = "@tcp.res.write is not base64: wrap the value in &b64encode(...)"
	notBase64Reply = `{"error":{"message":"` + notBase64 + `"}}` + "\n"
)

// appendReply appends what answers the latest run, and reports whether the rules' choice could be sent.
func (b *Batch) appendReply(raw bool) bool {
	m := b.machine
	if m.ReplyBytes > 0 {
		*b.replies = slices.Grow(*b.replies, m.ReplyBytes)
	}
	var err error
	replied := m.Env.MayReply()
	if replied {
		replied, err = m.AppendWritten(b.replies)
	}
	switch {
	case replied:
	case m.Env.Phase == envelope.PhaseLine && !raw:
		*b.replies = m.Env.AppendReply(*b.replies)
	case b.unhandled():
		b.reportUnhandled()
	}
	if err == nil {
		return true
	}
	b.session.Report(errlog.Verdict, notBase64, "")
	if !raw {
		*b.replies = append(*b.replies, notBase64Reply...)
	}
	return false
}

// runAlone runs the only event of a batch, and waits until its result may leave the node.
func (b *Batch) runAlone(fuel int64, rated bool) (processor.Result, error) {
	m, seq := b.machine, b.session.seq
	_, err := b.run(fuel, rated)
	if b.session.seq == seq {
		return processor.Result{}, err
	}
	result := processor.Result{Status: m.Status.String(), Fuel: m.Fuel, Duration: m.Env.Started.Age()}
	if unsaved := b.awaitDurable(); unsaved != nil {
		return result, unsaved
	}
	result.Payload = processor.Payload(m.Payload())
	return result, err
}

func (b *Batch) awaitDurable() error {
	if b.session.Pending() == nil {
		return nil
	}
	b.stepAside()
	if b.onWait != nil {
		b.onWait()
	}
	return b.session.AwaitDurable(b.machine.Context, b.machine.Timeout)
}

// run admits, runs and bills the Machine's event, which starts out having used fuel. If the Batch
// has replies, it answers the event too.
func (b *Batch) run(fuel int64, rated bool) (action Action, err error) {
	s, m := b.session, b.machine
	if b.reserved > 0 {
		b.release()
	}
	var denial *processor.DeniedError
	if !b.prepared() {
		err = b.prepare()
	}
	if err == nil && b.pin.limited {
		denial, err = b.admit(rated)
	}
	if err != nil {
		return engine.Continue, err
	}
	s.seq++
	m.Env.Seq, m.Env.State, m.Env.Started = s.seq, s.state, b.now
	if b.owing {
		carried := s.meter.Carry(s.CarryLimit())
		fuel += carried
		b.owing = carried == s.CarryLimit()
	}
	var watching []watch
	if s.router.watchers.list.Load() != nil {
		watching = s.router.watchers.attach(s.route.Target, m)
		b.startRecording(watching)
	}
	if denial != nil {
		m.Deny(fuel, denial)
	} else {
		m.Run(fuel)
	}
	if m.Env.Decided() || m.Redacts() || m.Problems != nil || m.Env.NotJSON() != nil {
		b.conclude()
	}
	var reply []byte
	if err = m.Err; err == nil && b.replies != nil {
		start := len(*b.replies)
		action, err = b.answer()
		reply = (*b.replies)[start:]
	}
	if watching != nil {
		b.traceOutcome(reply)
		publish(watching, s.route.Target, m, b.notices())
	}
	b.bill.add(m)
	b.untimed++
	if m.Took > 0 || b.untimed == maxUntimed {
		b.now, b.untimed = envelope.Now(), 0
	}
	return action, err
}

// admit applies the tenant's limits, which may mean a wait. It returns why the run is denied, which is billed like a
// run, or else why the connection is to end.
func (b *Batch) admit(rated bool) (*processor.DeniedError, error) {
	if rated && b.machine.Env.Phase != envelope.PhaseConnect {
		if err := b.awaitPace(); err != nil {
			return nil, err
		}
	}
	if denial := b.pin.tenant.Denial(b.pin.counted); denial != nil || !rated {
		return denial, nil
	}
	return b.awaitRate()
}

// prepared reports whether nothing that prepare looks at has changed since the latest run.
func (b *Batch) prepared() bool {
	return b.untimed > 0 && b.turn.state != waiting && b.pin.stack != nil && b.session.router.table.Load() == b.pin.table
}

// prepare has the batch ready to compute: it has a turn, and the route stands.
func (b *Batch) prepare() error {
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
func (b *Batch) resume() error {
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
