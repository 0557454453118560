// Package engine owns the run: it takes one event through a stack's scopes,
// within its budgets of hops, fuel, memory and time.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"time"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// ErrTimeout reports that a run outlasted its time.
var ErrTimeout = errors.New("the rules took too long")

// Status is how a run ended.
type Status uint8

// The statuses. Zero is for an event that was not run at all.
const (
	OK     Status = iota + 1
	Failed        // a rule failed, or the run panicked
	Denied
	TimedOut
	Exhausted
)

// String returns the word on a usage line.
func (s Status) String() string {
	return [...]string{"", "ok", "error", "denied", "timeout", "exhausted"}[s]
}

// Engine is what all runs share. Zero lifts a limit.
type Engine struct {
	MaxHops  int
	MaxFuel  int64
	MaxBytes int
	Ops      *ops.Ops
	Clock    func() time.Time // what rules see; nil is the real one

	idle sync.Pool // of Machines
}

// Stacks finds the active stacks that a run may jump to.
type Stacks interface {
	Stack(tenant, name string) *txcl.Stack
}

// Host is told, on the run's goroutine, of a run that is not over in a moment.
type Host interface {
	// Lengthy is called at most once for a run, and may move Env.Started.
	Lengthy()
	// Continue is called as the run goes on, with the memory that it needs by now. It may wait
	// for that, or for the run's next turn, and its error ends the run.
	Continue(bytes int) error
	// Waiting is called before each wait for ops, which may take more memory from the
	// Allowance. Continue follows the wait.
	Waiting(limit int) *ops.Allowance
}

// Request is where and how events are to run. It holds until it is changed.
type Request struct {
	Context context.Context
	Abort   context.Context // ends a run as Context does, with its cause; may be nil
	Stack   *txcl.Stack
	Stacks  Stacks
	Timeout time.Duration
	Host    Host        // may be nil
	Timed   bool        // whether even a quick run is held to Timeout, which costs a look at the clock
	Data    value.Value // what the envelope starts with, besides its facts
	Trace   *trace.Run  // observes the run, if it is not nil
}

// Outcome is what a run came to, apart from what is in the envelope.
type Outcome struct {
	Status Status
	Fuel   int64
	// Notable is false for a quick run whose Status is OK, and that has left nothing but
	// its Fuel and a short reply.
	Notable bool
	Err     error // set if the run has no reply: it timed out, was cancelled or panicked
	// ReplyBytes is about the size of a long reply, which the Host has been asked for.
	ReplyBytes int
	Problems   []Problem // the first few
	Redacts    bool      // whether the run visited a stack that redacts anything
}

// Problem is something that went wrong in a run, for its tenant to be told.
type Problem struct {
	Kind errlog.Kind
	Rule string // may be empty
	Err  error
}

// maxProblems bounds Outcome.Problems, since a rule may fail at every turn of a loop.
const maxProblems = 16

// Machine runs events one after another, in the same memory. Fill in Request and
// Env.Event, call Run, and read the outcome and the envelope's verdicts. Those last
// until the next Run, or Reset, which must come between if the outcome is Notable.
type Machine struct {
	Request
	Outcome
	Env envelope.Envelope

	engine *Engine
	meter
	running bool
	lengthy bool // whether Host has been told
	large   bool // whether it may refer to much memory

	maxHops, maxFuel int64 // the engine's, as the meter counts them

	visiting *txcl.Stack // whose layout the envelope has; nil after Reset
	entry    *txcl.Scope // where a run starts
	matcher  txcl.Matcher

	// The scope in hand.
	firings []*firing // of which the first fired are in use
	fired   int

	traceBudget value.Budget
	observed    time.Duration // spent on the trace
	poll        func() error  // m.check, bound once
}

// Machine returns a Machine, which the caller should Release.
func (e *Engine) Machine() *Machine {
	if m, ok := e.idle.Get().(*Machine); ok {
		return m
	}
	m := &Machine{engine: e, maxHops: int64(cmp.Or(max(e.MaxHops, 0), -1)), maxFuel: cmp.Or(max(e.MaxFuel, 0), math.MaxInt64)}
	m.poll, m.matcher.Env, m.matcher.Host = m.check, &m.Env, (*ruleHost)(m)
	m.Env.Arena.Budget, m.Env.Clock = value.NewBudget(e.MaxBytes, m.poll), e.Clock
	m.Env.Reset()
	return m
}

// Release ends the use of m.
func (m *Machine) Release() {
	if m.Clear() {
		m.engine.idle.Put(m)
	}
}

// Clear makes m as it was when new, and reports whether it is fit to be used again.
func (m *Machine) Clear() bool {
	if m.Notable {
		m.Reset()
	} else {
		m.Env.Rewind()
	}
	m.Request, m.Env.Event = Request{}, envelope.Event{}
	m.Env.Clock, m.Status, m.visiting = m.engine.Clock, 0, nil
	return !m.large
}

// largeBytes is the most that a Machine may have handled and still be used again. What
// it reuses is overwritten, not cleared, and so would keep that from the collector.
const largeBytes = 64 << 10

// Reset ends the life of the latest run's values.
func (m *Machine) Reset() {
	m.large = m.large || len(m.Env.Body)+len(m.Env.Message)+m.Env.Arena.Used() > largeBytes
	m.Env.Reset()
	m.Outcome, m.lengthy, m.tracking, m.visiting = Outcome{}, false, false, nil
}

// Deny stands in for Run when the event may not run.
func (m *Machine) Deny(fuel int64, why error) {
	m.Outcome = Outcome{Status: Denied, Fuel: fuel, Notable: true, Err: why}
}

// contain makes a panic the failure of one run.
func (m *Machine) contain(panicked any) {
	m.Status, m.Err = Failed, fmt.Errorf("the run panicked: %v\n%s", panicked, debug.Stack())
	m.Notable, m.running, m.large = true, false, true
	m.firings, m.fired, m.matcher.Frame = nil, 0, txcl.Frame{Env: &m.Env}
	if m.Trace != nil {
		*m.Trace = trace.Run{} // it may have missed what it must conceal
	}
}

func (m *Machine) timedOut() bool { return m.Timeout > 0 && m.Env.Started.Age() >= m.Timeout }

// check returns why the run must end, or nil.
func (m *Machine) check() error {
	if !m.running {
		return nil
	}
	m.announce()
	switch {
	case m.timedOut():
		return ErrTimeout
	case m.Abort != nil && m.Abort.Err() != nil:
		return context.Cause(m.Abort)
	case m.Context.Err() != nil || m.Host == nil:
		return m.Context.Err()
	}
	return m.Host.Continue(m.Env.Arena.Needs() + m.ReplyBytes)
}

func (m *Machine) announce() {
	if !m.lengthy && m.Host != nil {
		m.Host.Lengthy()
	}
	m.lengthy, m.Notable = true, true
}

// Payload returns what the rules wrote, less their private keys, or else the budget
// reply. Unlike the envelope's own values, it lasts for ever.
func (m *Machine) Payload() (payload value.Value) {
	if m.Err == nil {
		m.aside(value.NewBudget(0, nil), func() { payload = m.Env.Shared().Keep() })
	}
	return payload
}

// aside does work that is not the rules', under a budget of its own, and returns what
// is left of that. The run cannot tell that it was done.
func (m *Machine) aside(budget value.Budget, work func()) value.Budget {
	own, progress := m.Env.Arena.Budget, m.Env.Progress
	m.Env.Arena.Budget = budget
	work()
	budget, m.Env.Arena.Budget, m.Env.Progress = m.Env.Arena.Budget, own, progress
	return budget
}

// observe lets the trace look at the run. That is not counted as the run's time, unless it
// comes to as much as the run may have.
func (m *Machine) observe(look func(*trace.Run)) {
	if m.running {
		m.announce() // which may move Started
	}
	start := envelope.Now()
	defer func() {
		if took := start.Age(); m.running && (m.Timeout == 0 || m.observed < m.Timeout) {
			m.observed += took
			m.Env.Started += envelope.Instant(took)
		}
	}()
	m.traceBudget = m.aside(m.traceBudget, func() {
		look(m.Trace)
		if m.Env.Arena.Err() != nil {
			m.Trace.Blind()
		}
	})
}

// EndTrace leaves in the trace only what may be shown. Its values last until Reset.
func (m *Machine) EndTrace() {
	if m.Status != Denied {
		m.large, m.traceBudget = true, value.NewBudget(m.engine.MaxBytes, nil)
		m.observe(func(t *trace.Run) { t.Conceal(&m.Env, m.Stack, m.Err == nil) })
	}
}
