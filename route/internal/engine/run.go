package engine

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// Run runs the event on the caller's goroutine, as one that has used fuel already.
func (m *Machine) Run(fuel int64) {
	m.begin(fuel)
	m.evaluate()
	m.end()
}

// Assume stands in for Run, as if rules had written data.
func (m *Machine) Assume(data value.Value) {
	m.begin(0)
	m.Env.Arena.Budget = unlimited
	m.visitStack(m.Stack)
	m.Env.Replace(data)
}

func (m *Machine) begin(fuel int64) {
	m.Env.Reset(&m.budget)
	m.Outcome = Outcome{}
	m.Status, m.Fuel, m.excused = OK, fuel, 0
	m.hops, m.hopsLeft, m.tracking, m.polled = 0, m.maxHops, false, false
	m.failures, m.matcher.Observed = m.failures[:0], m.Trace != nil
	if m.Trace != nil {
		m.traceBudget, m.observed = m.budget, 0
	}
}

// evaluate is all that a run does under its budget, which ends it by a panic.
func (m *Machine) evaluate() {
	finished := false
	defer func() {
		if !finished {
			m.abandon(recover())
		}
	}()
	if m.Stack != m.visiting || m.Stack.Redacts { // since each run notes anew what it redacts
		m.visitStack(m.Stack)
	}
	if m.Data.Exists() {
		m.Env.Replace(m.Data)
	}
	for scope := m.Stack.Scopes[0]; scope != nil && m.enter(scope); scope = m.leave(scope) {
		staged := m.matcher.Match(scope)
		if m.fired == 0 && m.Trace == nil {
			m.Env.Commit(staged)
		} else {
			m.conclude(scope, staged)
		}
	}
	if len(m.failures) > 0 && m.Status == OK {
		m.rejectVerdicts()
	}
	if !m.Env.Slight() {
		m.measureReply()
	}
	finished = true
}

// abandon ends a run that has panicked, for want of budget or through a bug.
func (m *Machine) abandon(recovered any) {
	m.Env.Arena.Budget = unlimited
	m.firings, m.fired, m.matcher.Frame = nil, 0, m.newFrame()
	m.large = true
	switch err := value.Stopped(recovered); {
	case errors.Is(err, value.ErrMemory):
		m.exhaust(memoryBudget, count("max_run_bytes", int64(m.engine.MaxBytes)))
	case errors.Is(err, held.ErrNoRoom):
		m.exhaust(heldBudget)
	case err != nil:
		m.Status, m.Err = TimedOut, err
	default:
		m.Status, m.Err = Failed, fmt.Errorf("the run panicked: %v\n%s", recovered, debug.Stack())
	}
	if m.Trace != nil {
		m.Trace.Blind() // it may have missed what it must conceal
	}
}

// end finds the run's status.
func (m *Machine) end() {
	m.large = m.large || len(m.Env.Body)+len(m.Env.Message)+m.Env.Arena.Used() > largeBytes
	m.Env.Arena.Budget = unlimited
	if m.polled || m.Trace != nil {
		m.Took = m.Env.Started.Age()
	}
	switch {
	case m.Timeout > 0 && m.Took-m.excused >= m.Timeout:
		m.Status, m.Err = TimedOut, ErrTimeout
	case m.Status == OK && m.Env.Failure().Exists():
		m.Status = Failed
	}
}

// measureReply stops the run unless its budget holds the reply, and has the host make room for that.
func (m *Machine) measureReply() {
	a, reply := &m.Env.Arena, m.Env.Shared()
	a.Limit(reply)
	m.ReplyBytes = m.replySize(reply)
	a.Poll()
}

func (m *Machine) visitStack(stack *txcl.Stack) {
	m.visiting = stack
	if stack.Redacts && !slices.Contains(m.redacting, stack) {
		m.redacting = append(m.redacting, stack)
	}
	m.Env.Use(&stack.Layout)
}
