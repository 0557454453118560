package engine

import (
	"errors"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// Run runs the event on the caller's goroutine, as one that has used fuel already.
func (m *Machine) Run(fuel int64) {
	defer func() {
		if m.running {
			m.contain(recover())
		}
	}()
	m.Env.Rewind()
	m.running, m.Status = true, OK
	m.Fuel, m.hops, m.hopsLeft = fuel, 0, m.maxHops
	if m.Stack != m.visiting || m.Trace != nil {
		m.begin()
	}
	for scope := m.entry; scope != nil; {
		if !m.enter() {
			if paid := m.settle(scope); !paid {
				break
			}
		}
		staged := m.matcher.Match(scope)
		if m.fired == 0 && m.Trace == nil {
			m.Env.Commit(staged)
		} else {
			m.conclude(scope, staged)
		}
		if !m.Env.Arena.HasCredit(scope.Work) || m.Env.Steered() || scope.FallsBack {
			scope = m.leave(scope)
		} else {
			scope = scope.Next
		}
	}
	if m.Notable || !m.Env.Ordinary() {
		m.end()
	}
	m.running = false
}

// begin does what a run can skip if it is like the one before.
func (m *Machine) begin() {
	m.visitStack(m.Stack)
	m.entry = m.Stack.Scopes[0]
	m.matcher.Observed = m.Trace != nil
	m.Notable = m.Notable || m.Timed
	if m.Data.Exists() || m.Trace != nil {
		m.Notable = true
		m.Env.Replace(m.Data)
		m.traceBudget, m.observed = value.NewBudget(m.engine.MaxBytes, m.poll), 0
	}
}

// end finds the status of a Notable run.
func (m *Machine) end() {
	m.Notable = true
	if m.Status != Exhausted {
		m.checkMemory()
	}
	switch {
	case (m.lengthy || m.Timed) && m.timedOut():
		m.Status, m.Err = TimedOut, ErrTimeout
	case m.Status == Exhausted:
	case m.Env.Arena.Failed():
		m.Status, m.Err = TimedOut, m.Env.Arena.Err()
	case m.Env.Failure().Exists():
		m.Status = Failed
	}
}

// checkMemory leaves the budget reply in the envelope if the run, or its reply, is too large.
func (m *Machine) checkMemory() {
	if !m.Env.Slight() {
		m.measureReply()
	}
	switch err := m.Env.Arena.Err(); {
	case errors.Is(err, value.ErrMemory):
		m.exhaust(memoryBudget, count("max_run_bytes", int64(m.engine.MaxBytes)))
	case errors.Is(err, held.ErrNoRoom):
		m.exhaust(heldBudget)
	}
}

// measureReply fails the budget unless it holds the reply, and has the host make room for that.
func (m *Machine) measureReply() {
	a, reply := &m.Env.Arena, m.Env.Shared()
	if a.Holds(reply) {
		m.ReplyBytes = m.replySize(reply)
		a.Poll()
	}
}

func (m *Machine) visitStack(stack *txcl.Stack) {
	m.visiting = stack
	if stack.Redacts {
		m.Redacts, m.Notable = true, true
	}
	m.Env.Use(&stack.Layout)
}
