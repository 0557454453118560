package engine

import (
	"time"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

// firing is one rule at work.
type firing struct {
	txcl.Frame
	err    error
	silent bool // err is the op's: the rule contributes nothing, not even .error
	staged bool // whether its output is in the envelope already

	// For an op that waits.
	task            ops.Task
	brief           bool
	outcome         ops.Outcome
	timeout, waited time.Duration
}

// ruleHost is a Machine as its Matcher sees it.
type ruleHost Machine

// Fire takes a rule as far as its output, or the task that it must wait for.
func (h *ruleHost) Fire(rule *txcl.Rule) {
	m := (*Machine)(h)
	f := m.nextFiring(rule)
	if rule.Prepares {
		m.prepare(f)
	} else {
		f.err = f.Finish()
	}
}

func (h *ruleHost) Staged(rule *txcl.Rule, err error) {
	f := (*Machine)(h).nextFiring(rule)
	f.err, f.staged = err, true
	f.Recall()
}

// Called tells the trace, if there is one, of a call of a stack's own function.
func (h *ruleHost) Called(rule *txcl.Rule, call txcl.Call) {
	if h.Trace != nil {
		h.Trace.Called(rule, call)
	}
}

// Decoding tells the trace, if there is one, of bytes that a rule takes apart.
func (h *ruleHost) Decoding(rule *txcl.Rule, decoder *builtin.Decoder, input value.Value) {
	if h.Trace != nil {
		h.Trace.Decoding(rule, decoder, input)
	}
}

func (m *Machine) newFrame() txcl.Frame { return txcl.Frame{Env: &m.Env, Tracer: (*ruleHost)(m)} }

func (m *Machine) nextFiring(rule *txcl.Rule) *firing {
	if m.fired == len(m.firings) {
		m.firings = append(m.firings, &firing{Frame: m.newFrame()})
	}
	f := m.firings[m.fired]
	m.fired++
	f.Rule, f.staged = rule, false
	return f
}

// conclude ends a scope in which there is more to do than to commit: an op to wait for,
// outputs to merge, a failure to report, or a trace to tell.
func (m *Machine) conclude(scope *txcl.Scope, staged envelope.Slots) {
	firings := m.firings[:m.fired]
	m.fired = 0
	if m.Trace != nil {
		fired := make([]*txcl.Rule, len(firings))
		for i, f := range firings {
			fired[i] = f.Rule
		}
		m.observe(func(t *trace.Run) { t.Enter(scope, &m.Env, fired) })
	}
	m.noteHandlers(firings)
	m.await(firings)
	if len(firings) > 1 || staged.HasReply() {
		m.noteLostReply(scope, staged, firings)
	}
	m.Env.Commit(staged)
	for _, f := range firings {
		m.merge(f)
	}
	m.setAfter(firings)
	if m.Trace != nil {
		m.observe(func(t *trace.Run) { t.Leave(&m.Env, m.Fuel) })
	}
}

func (m *Machine) prepare(f *firing) {
	f.err = f.Prepare()
	if f.err != nil {
		return
	}
	f.err = m.exec(f)
	if f.task == nil {
		f.finish()
	}
}

// finish builds the output of a rule whose op, if any, is done.
func (f *firing) finish() {
	f.silent = f.err != nil
	if !f.silent {
		f.err = f.Finish()
	}
}

func (m *Machine) exec(f *firing) (err error) {
	f.timeout, err = ops.Timeout(&f.Frame)
	if err != nil || f.Rule.Op == nil {
		return err
	}
	m.Fuel += execFuel
	m.ranOp = m.ranOp || !f.Rule.Op.Jumps
	call, err := m.Ops.Start(&f.Frame)
	if err != nil {
		return err
	}
	f.Result, f.task, f.brief = call.Result, call.Task, call.Brief
	m.Fuel += call.Fuel
	return nil
}

func (m *Machine) merge(f *firing) {
	if m.Trace != nil {
		m.observe(func(t *trace.Run) { t.Fired(&f.Frame, f.err, f.waited) })
	}
	if f.err != nil {
		m.fail(f)
		return
	}
	if m.Redacts() && f.Rule.Prepares && f.Rule.Writes(envelope.Name) {
		m.screenName(&f.Frame)
	}
	if f.Rule.Op != nil {
		f.MergeResult()
	}
	if !f.staged {
		f.Merge()
	}
	if m.Env.Slot(envelope.Report).Exists() {
		m.takeReport(f.Rule, f.Rule.FixedReport)
	}
	if f.Rule.Prepares {
		m.lowerHops(f.TTL)
	}
}

// setAfter ends the rules that do more than EMIT.
func (m *Machine) setAfter(firings []*firing) {
	for _, f := range firings {
		f.err, f.silent, f.waited, f.outcome.Status = nil, false, 0, 0
		if !f.Rule.Prepares {
			continue
		}
		wrote := f.SetAfter(m.reportFailure)
		if wrote.Exists() {
			m.takeReport(f.Rule, false)
		}
		if m.Trace != nil {
			m.Trace.Amended(f.Rule, wrote, nil)
		}
	}
}

// Note adds to the outcome's problems.
func (m *Machine) Note(p Problem) {
	if len(m.Problems)-int(m.notices) < maxProblems {
		m.Problems = append(m.Problems, p)
	}
}

func text(key, s string) value.Member {
	return value.Member{Key: key, Value: value.NewString(s)}
}

func count(key string, n int64) value.Member {
	return value.Member{Key: key, Value: value.NewInt(n)}
}
