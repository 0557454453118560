// Package engine owns the run: it takes one event through a stack's scopes,
// within its budgets of hops, fuel, memory and time.
package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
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
	// Version returns the number of an active stack's version, or 0.
	Version(tenant, name string) int
}

// Host is told, on the run's goroutine, of a run that is not over in a moment.
type Host interface {
	// Continue is called as the run goes on, with the memory that it needs by now. It may wait
	// for that, or for the run's next turn, and its error ends the run.
	Continue(bytes int) error
	// Waiting is called before each wait for ops, which may take more memory from the
	// Allowance. Brief is as in ops.Call, for all of them. Continue follows the wait.
	Waiting(limit int, brief bool) *ops.Allowance
}

// Request is where and how events are to run. It holds until it is changed.
type Request struct {
	Context context.Context
	Abort   context.Context // ends a run as Context does, with its cause; may be nil
	Stack   *txcl.Stack
	Stacks  Stacks
	Timeout time.Duration
	Host    Host        // may be nil
	Data    value.Value // what the envelope starts with, besides its facts
	Trace   *trace.Run  // observes the run, if it is not nil
}

// Outcome is what a run came to, apart from what is in the envelope.
type Outcome struct {
	Status Status
	Fuel   int64
	// Took is the time since Env.Started, waits included. It is zero for a run that was too quick to
	// be polled, beside which a reading of the clock would be costly.
	Took time.Duration
	Err  error // set if the run has no reply: it timed out, was cancelled or panicked
	// ReplyBytes is about the size of a long reply, which the Host has been asked for.
	ReplyBytes int
	Problems   []Problem // the first few
	// Rejected says that the reply and the verdicts do not stand, and Unhandled that this is
	// because no rule dealt with a failure.
	Rejected, Unhandled bool

	redacting  []*txcl.Stack // the stacks that the run visited and that redact anything
	secretName bool          // whether a rule has named the connection by what is redacted
	ranOp      bool          // other than a jump
	notices    uint8         // how many of the Problems are Notices
}

// Redacts reports whether the run visited a stack that redacts anything.
func (o *Outcome) Redacts() bool { return len(o.redacting) > 0 }

// Problem is something that went wrong in a run, for its tenant to be told.
type Problem struct {
	Kind errlog.Kind
	Rule string // may be empty
	Err  error
}

// maxProblems bounds the Notices in Outcome.Problems, and apart from them the rest, since a rule
// may fail at every turn of a loop.
const maxProblems = 16

// Machine runs events one after another, in the same memory. Fill in Request and
// Env.Event, call Run, and read the Outcome and the envelope's verdicts. Those last
// until the next Run.
type Machine struct {
	Request
	Outcome
	Env envelope.Envelope
	Ops ops.Caller

	// Fixed.
	engine           *Engine
	budget           value.Budget // what each run starts with
	maxHops, maxFuel int64        // the engine's, as the meter counts them

	large bool // whether it may refer to much memory, and so is not to be used again

	// Of the run in hand.
	meter
	polled   bool
	excused  time.Duration // does not count toward Timeout
	visiting *txcl.Stack   // whose layout the envelope has
	matcher  txcl.Matcher
	failures []failure // that no rule has handled yet
	failed   int       // the number of the latest failure; it counts on from run to run
	firings  []*firing // of the scope in hand; the first fired are in use
	fired    int

	// Of its trace.
	traceBudget value.Budget
	observed    time.Duration // spent on it
}

// Machine returns a Machine, which the caller should Release.
func (e *Engine) Machine() *Machine {
	if m, ok := e.idle.Get().(*Machine); ok {
		return m
	}
	m := &Machine{engine: e, maxHops: int64(cmp.Or(max(e.MaxHops, 0), -1)), maxFuel: cmp.Or(max(e.MaxFuel, 0), math.MaxInt64)}
	m.budget = value.NewBudget(e.MaxBytes, m.check)
	m.matcher.Frame, m.matcher.Host = m.newFrame(), (*ruleHost)(m)
	m.Env.Clock, m.Ops.Ops = e.Clock, e.Ops
	return m
}

// largeBytes is the most that a Machine may have handled and still be used again. What
// it reuses is overwritten, not cleared, and so would keep that from the collector.
const largeBytes = 64 << 10

// Release ends the use of m, and the life of its latest run's values.
func (m *Machine) Release() {
	m.Env.Reset(&m.budget)
	m.Ops.Watermark, m.Ops.Recorder = nil, nil
	m.Request, m.Env.Event, m.visiting = Request{}, envelope.Event{Clock: m.engine.Clock}, nil
	if !m.large {
		m.engine.idle.Put(m)
	}
}

// Deny stands in for Run when the event may not run.
func (m *Machine) Deny(fuel int64, why error) {
	m.Env.Reset(&unlimited)
	m.Outcome = Outcome{Status: Denied, Fuel: fuel, Err: why}
}

// unlimited is the budget for reading what a run has left.
var unlimited = value.NewBudget(0, nil)

// Excuse adds to the Timeout of the run in hand, for time that its host has spent on something else.
func (m *Machine) Excuse(d time.Duration) { m.excused += d }

func (m *Machine) timedOut() bool { return m.Timeout > 0 && m.Env.Started.Age()-m.excused >= m.Timeout }

// check is the budget's poll. It returns why the run must end, or nil.
func (m *Machine) check() error {
	m.polled = true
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

// Payload returns what the rules wrote, less their private keys, or else the budget
// reply. Unlike the envelope's own values, it lasts for ever.
func (m *Machine) Payload() value.Value {
	if m.Err != nil {
		return value.Value{}
	}
	return m.Env.Shared().Keep()
}
