// Package engine owns the run: it takes one event through a stack's scopes,
// within its budgets of hops, fuel, memory and time.
package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/ops"
	"github.com/txco/txco/route/internal/oracle/internal/trace"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// ErrTimeout reports that a run outlasted its time.
var ErrTimeout = errors.New("the rules took too long")

// Status is how a run ended, as its usage line gives it.
type Status string

// The statuses.
const (
	OK        Status = "ok"
	Failed    Status = "error" // a rule failed, or the run panicked
	Denied    Status = "denied"
	TimedOut  Status = "timeout"
	Exhausted Status = "exhausted"
)

// Engine runs events. Zero lifts a limit.
type Engine struct {
	MaxHops  int
	MaxFuel  int64
	MaxBytes int
	Ops      *ops.Ops
}

// Stacks finds the active stacks that a run may jump to.
type Stacks interface {
	Stack(tenant, name string) *txcl.Stack
}

// Request is one event and where it is to run.
type Request struct {
	envelope.Event
	Stack   *txcl.Stack
	Stacks  Stacks
	Data    value.Value // what the envelope starts with, besides its facts
	Fuel    int64       // what the run starts out having used
	Timeout time.Duration
	OnWait  func()     // called before the run waits, if it is not nil
	Trace   *trace.Run // filled in, if it is not nil
}

// Outcome is what a run came to.
type Outcome struct {
	Data     value.Value // what the rules wrote, less their private keys; or the budget reply
	Status   Status
	Fuel     int64
	Duration time.Duration
	Failure  value.Value // @error, as the run left it
	Err      error       // set if the run has no reply: it timed out, was cancelled or panicked
}

var runs = sync.Pool{New: func() any { return newRun() }}

// Run runs one event on the caller's goroutine, and fills in the empty out, where
// nothing refers to memory that another run will use.
func (e *Engine) Run(ctx context.Context, req *Request, out *Outcome) {
	r := runs.Get().(*run)
	defer func() {
		if cause := recover(); cause != nil {
			*out = Outcome{Status: Failed, Fuel: r.fuel, Err: fmt.Errorf("the run panicked: %v\n%s", cause, debug.Stack())}
			if req.Trace != nil {
				*req.Trace = trace.Run{} // it was never concealed
			}
			return // and r, in whatever state, is not used again
		}
		r.reset()
		runs.Put(r)
	}()
	r.begin(ctx, e, req)
	data, exhausted := r.visit(req.Stack)

	out.Status, out.Fuel, out.Duration = OK, r.fuel, req.Started.Age()
	switch err := r.budget.Err(); {
	case req.Timeout > 0 && out.Duration >= req.Timeout:
		out.Status, out.Err = TimedOut, ErrTimeout
	case exhausted:
		out.Status, out.Data = Exhausted, data
	case err != nil:
		out.Status, out.Err = TimedOut, err
	case r.facts.Error.Exists():
		out.Status, out.Data, out.Failure = Failed, data, r.facts.Error
	default:
		out.Data = data
	}
	if req.Trace != nil {
		r.budget, r.line = value.NewBudget(e.MaxBytes, nil), nil
		req.Trace.Conceal(&r.env, req.Stack, out.Data)
	}
}
