package route

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/usage"
	"github.com/txco/txco/route/internal/value"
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

// batch runs a Session's events on one Machine. Quick runs that follow each other make
// a spell, which is timed and billed at once, each run getting an equal part of its
// time. A run that is lengthy, waits or is traced has a spell to itself.
type batch struct {
	BatchOptions
	session *Session
	m       *engine.Machine
	unrated bool // whether no rate limit applies
	share

	// What the Session had when it was last asked.
	table    *table
	tenant   *tenant
	counted  bool
	pace     *rate.Limiter // or nil
	state    *value.Value
	settings *processor.Settings

	// The spell in hand.
	open    bool
	steady  bool // whether the next run needs none of run's checks, unless the node changes
	alone   bool // whether it ends with the run in hand
	owing   bool // whether the Meter may have fuel to carry
	count   int
	runs    []usage.Runs
	latest  usage.Runs    // those that follow runs
	status  engine.Status // of latest
	elapsed time.Duration // of the spells that no Verdict has told of
}

// Batch returns a Batch for lines, whose events have the Source "tcp".
func (s *Session) Batch(ctx context.Context, options BatchOptions) processor.Batch {
	return s.batch(ctx, options)
}

func (s *Session) batch(ctx context.Context, options BatchOptions) *batch {
	b, ok := s.router.batches.Get().(*batch)
	if !ok {
		b = &batch{m: s.router.engine.Machine()}
	}
	b.BatchOptions, b.session = options, s
	b.gate, b.hold = s.shares.turns, s.hold
	b.m.Context, b.m.Abort, b.m.Timeout, b.m.Host = ctx, s.abort, options.Timeout, b
	b.m.Env.Conn, b.m.Env.Source = &s.facts, "tcp"
	b.settings = s.Settings()
	b.m.Env.Framing = b.settings.Framing
	return b
}

func (b *batch) End() {
	b.settle()
	b.leave()
	b.setBusy(false)
	b.release()
	if pool, m, runs := &b.session.router.batches, b.m, b.runs; m.Clear() {
		*b = batch{}
		b.m, b.runs = m, runs
		pool.Put(b)
	}
}

// Run leaves out the checks that a spell's earlier run has settled, and the bookkeeping of
// a run that was like the one before.
func (b *batch) Run(message []byte) (processor.Verdict, error) {
	s, m := b.session, b.m
	if !b.steady || s.router.table.Load() != b.table || s.state.Load() != b.state || s.router.watchers.any() {
		if m.Status != 0 {
			m.Reset()
		}
		return b.verdict(b.run(message, 0))
	}
	m.Env.Body, m.Env.Seq = message, s.seq.Add(1)
	m.Run(0)
	if m.Notable || b.count+1 == maxSpell || !b.resembles() {
		return b.verdict(b.finish(nil))
	}
	b.count++
	b.latest.Count++
	return processor.Verdict{}, nil
}

// verdict returns what the handler must know of a run that ended with err.
func (b *batch) verdict(err error) (verdict processor.Verdict, _ error) {
	if !b.open {
		verdict.Took, b.elapsed = b.elapsed, 0
	}
	if err == nil && b.m.Env.Decided() {
		b.decide(&verdict)
	}
	if err == nil && b.settings.Raw {
		err = unanswerable(b.m)
	}
	return verdict, err
}

func (b *batch) decide(verdict *processor.Verdict) {
	action := b.m.Action()
	verdict.Close, verdict.StartTLS = action == engine.Close, action == engine.StartTLS
	if settings := b.session.Settings(); settings != b.settings {
		verdict.Settings, b.settings, b.m.Env.Framing = settings, settings, settings.Framing
	}
}

func (b *batch) AppendReply(dst []byte) (_ []byte, ok bool) {
	m := b.m
	if m.Env.MayReply() {
		if reply, ok := m.Env.PlainReply().Plain(); ok {
			return append(dst, reply...), true
		}
		if m.Replied() {
			dst, err := m.AppendWritten(slices.Grow(dst, m.ReplyBytes))
			return dst, err == nil
		}
	}
	if b.settings.Raw || m.Env.Phase != envelope.PhaseLine {
		return dst, true
	}
	if m.ReplyBytes > 0 {
		dst = slices.Grow(dst, m.ReplyBytes)
	}
	return m.Env.AppendReply(dst), true
}

// runAlone runs the only event of a batch.
func (b *batch) runAlone(body []byte, fuel int64) (processor.Result, error) {
	m := b.m
	m.Timed, b.alone = true, true
	err := b.run(body, fuel)
	if m.Status == 0 {
		return processor.Result{}, err
	}
	return processor.Result{Payload: processor.Payload(m.Payload()), Status: m.Status.String(), Fuel: m.Fuel, Duration: b.elapsed}, err
}

// run runs one event, which starts out having used fuel.
func (b *batch) run(body []byte, fuel int64) error {
	s, m := b.session, b.m
	b.release()
	if t := s.router.table.Load(); t != b.table || !b.open || b.pace != nil {
		if err := b.prepare(); err != nil {
			return err
		}
	}
	if state := s.state.Load(); state != b.state {
		b.state, m.Env.State = state, *state
	}
	m.Env.Body, m.Env.Seq = body, s.seq.Add(1)
	m.Env.First = !s.spoken.Load() && m.Env.Source == "tcp" && m.Env.Phase == envelope.PhaseLine && !s.spoken.Swap(true)
	if b.owing {
		carried := s.meter.Carry(s.CarryLimit())
		fuel, b.owing = fuel+carried, carried == s.CarryLimit()
	}
	var watching []*watcher
	if s.router.watchers.any() {
		watching = s.router.watchers.attach(s.route.Target, m)
	}
	if watching != nil {
		b.Lengthy()
	}

	if denial := b.tenant.admit(b.counted, !b.unrated); denial != nil {
		m.Deny(fuel, denial)
	} else {
		m.Run(fuel)
	}
	b.steady = b.pace == nil && !b.owing && !m.Env.First && b.tenant.limiter == nil
	return b.finish(watching)
}

// finish acts on the latest run, and bills it.
func (b *batch) finish(watching []*watcher) error {
	s, m := b.session, b.m
	if m.Notable && m.Status != engine.Denied {
		b.conclude()
	}
	b.steady = b.steady && !m.Notable
	b.record()
	if b.alone || b.count == maxSpell {
		took := b.settle()
		if watching != nil {
			publish(watching, s.route.Target, m, took)
		}
	}
	return m.Err
}

// prepare waits for all that a run must, begins a spell if there is none, and looks the
// route up again.
func (b *batch) prepare() error {
	m := b.m
	err := b.pin()
	if err == nil && b.pace != nil && !b.unrated && m.Env.Phase != envelope.PhaseConnect {
		err = b.awaitPace()
	}
	if err != nil || b.open {
		return err
	}
	if m.Abort != nil && m.Abort.Err() != nil {
		return context.Cause(m.Abort)
	}
	if b.session.router.usage.Full() {
		b.pause()
	}
	if err := b.session.router.awaitUsageLog(m.Context, b.Timeout); err != nil {
		return err
	}
	if !b.inTurn || b.gate.Due() {
		b.leave()
		b.gate.Spend(batchCost)
		if !b.gate.Pass() {
			b.awaitTurn()
		}
	}
	b.open, b.owing, m.Env.Started = true, b.session.meter != nil, envelope.Now()
	if b.session.router.table.Load() != b.table {
		return b.pin()
	}
	return nil
}

// pin looks the route up.
func (b *batch) pin() error {
	s, t := b.session, b.session.router.table.Load()
	if t == b.table {
		return nil
	}
	b.steady = false
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pinLocked(t)
	if s.stack == nil {
		b.table = nil
		return ErrRerouted
	}
	b.table, b.tenant, b.counted, b.pace, b.m.Stack, b.m.Stacks = t, s.tenant, s.counted, s.paceLocked(), s.stack, t
	return nil
}
