package engine

import (
	"errors"
	"slices"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// failure is one that a later rule may yet handle.
type failure struct {
	number  int // see Machine.failed
	message string
	status  value.Path // where its op would have put a status, or nil
}

var (
	errorPath        = value.Path{"error"}
	errorMessagePath = value.Path{"error", "message"}
)

// fail stands in for the output of a rule that has failed.
func (m *Machine) fail(f *firing) {
	switch {
	case !f.silent:
		m.reportFailure(f.Rule, f.err)
	case f.Rule.Op == nil:
		m.setError(Problem{errlog.Rule, f.Rule.ID, f.err}, nil)
	case errors.Is(f.err, held.ErrNoRoom):
		m.setError(Problem{errlog.Memory, f.Rule.ID, f.err}, ops.StatusPath(&f.Frame))
	default:
		m.setError(Problem{errlog.Op, f.Rule.ID, f.err}, ops.StatusPath(&f.Frame))
	}
	if f.silent && m.visiting.ReadsError {
		m.Env.Set(errorMessagePath, value.NewString(f.err.Error()))
	}
	if f.outcome.Status != 0 {
		m.Env.Fail(m.Env.Arena.With(m.Env.Failure(), value.Path{"status"}, value.NewInt(int64(f.outcome.Status))))
	}
}

// reportFailure shows a failure in the reply, as well as in @error.
func (m *Machine) reportFailure(rule *txcl.Rule, err error) {
	m.report(rule.ID, err)
	if m.Trace != nil {
		m.Trace.Amended(rule, value.Value{}, err)
	}
}

func (m *Machine) report(culprit string, err error) {
	m.setError(Problem{errlog.Rule, culprit, err}, nil)
	m.Env.Set(errorMessagePath, value.NewString(err.Error()))
}

// setError puts a failure in @error, and has the run look out for a rule that handles it.
func (m *Machine) setError(p Problem, status value.Path) {
	a, message := &m.Env.Arena, p.Err.Error()
	a.Charge(2 * len(message))
	m.Note(p)
	m.Env.Fail(a.Object(append(a.Fields(2), text("message", message), text("rule", p.Rule))))
	m.failed++
	m.failures = append(m.failures, failure{m.failed, message, status})
	m.matcher.Observed = true
}

// noteHandlers forgets the failures of earlier scopes that the rules which fire have handled.
func (m *Machine) noteHandlers(firings []*firing) {
	m.failures = slices.DeleteFunc(m.failures, func(failed failure) bool {
		// A status that is there is another op's, and hides this failure.
		shows := failed.status != nil && !m.Env.Query(failed.status).Exists()
		return slices.ContainsFunc(firings, func(f *firing) bool {
			m.Env.Arena.Work(1 + f.Rule.Mentions())
			if f.Rule.Handling == txcl.HandlesAll || f.Rule.Handling == txcl.HandlesLatest && failed.number == m.failed {
				return true
			}
			return shows && f.Rule.MentionsStatus(failed.status)
		})
	})
}

// rejectVerdicts follows a failure that no rule has handled. What the rules meant to send may
// acknowledge what was not done, so the client gets the error instead. A verdict to close stands.
func (m *Machine) rejectVerdicts() {
	message := m.failures[len(m.failures)-1].message
	m.Rejected, m.Unhandled = true, true
	if m.Trace != nil {
		m.Trace.Refusal = "no rule handled a failure, so the reply and the verdicts were rejected"
	}
	replied, closes := m.Replied(), m.Action() == Close
	if replied {
		m.Env.Replace(value.Value{})
	}
	m.Env.DropVerdicts()
	if m.Env.Query(errorPath).IsNull() {
		m.Env.Set(errorMessagePath, value.NewString(message))
	}
	if closes {
		m.Env.MergeOne(envelope.Action, value.NewString("close"))
	}
}
