package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/ops"
	"github.com/txco/txco/route/internal/oracle/internal/trace"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// run is the working memory of one run. It is pooled, so reset must let go of
// everything that belongs to the event.
type run struct {
	// Fixed for the run.
	ctx     context.Context
	engine  *Engine
	stacks  Stacks
	timeout time.Duration
	onWait  func()
	trace   *trace.Run

	facts  envelope.Facts
	env    envelope.Envelope
	budget value.Budget
	line   *value.Document // nil once something outside the run may refer to it
	meter

	// Scratch for the scope in hand.
	fired   []*txcl.Rule
	firings []*firing

	// Method values, made once.
	interrupted func() error
	failed      func(*txcl.Rule, error)
}

// firing is one rule at work.
type firing struct {
	txcl.Frame
	err    error
	silent bool // err is the op's: the rule contributes nothing, not even .error

	// For an op that waits.
	task            ops.Task
	outcome         ops.Outcome
	timeout, waited time.Duration
}

func newRun() *run {
	r := &run{firings: []*firing{{}}}
	r.env.Facts = &r.facts
	r.interrupted, r.failed = r.checkTime, r.reportFailure
	return r
}

func (r *run) begin(ctx context.Context, e *Engine, req *Request) {
	r.ctx, r.engine, r.stacks, r.timeout = ctx, e, req.Stacks, req.Timeout
	r.onWait, r.trace = req.OnWait, req.Trace
	r.budget = value.NewBudget(e.MaxBytes, r.interrupted)
	if r.line == nil {
		r.line = new(value.Document)
	}
	r.facts.Event, r.facts.Budget, r.facts.Document = req.Event, &r.budget, r.line
	r.meter.begin(e.MaxHops, req.Fuel)
	if req.Data.Exists() {
		r.env.Data.Load(req.Data.Members())
	}
}

func (r *run) reset() {
	r.ctx, r.engine, r.stacks, r.onWait, r.trace = nil, nil, nil, nil, nil
	r.facts = envelope.Facts{}
	r.env.Data.Reset()
	r.meter.reset()
	if r.line != nil {
		r.line.Reset()
	}
}

func (r *run) checkTime() error {
	if r.timeout > 0 && r.facts.Started.Age() >= r.timeout {
		return ErrTimeout
	}
	return r.ctx.Err()
}

// visit runs scope after scope. It returns what the rules wrote, or the budget
// reply if it comes to that.
func (r *run) visit(stack *txcl.Stack) (data value.Value, exhausted bool) {
	for scope := r.land(stack, stack.Name, 0); scope != nil; scope = r.next(scope) {
		if reply := r.enter(scope); reply.Exists() {
			return reply, true
		}
		r.runScope(scope)
	}
	if data = r.env.Data.Shared(envelope.Reserved); data.OnTape() {
		r.line = nil
	}
	if !r.budget.Holds(data) && errors.Is(r.budget.Err(), value.ErrMemory) {
		return r.exhausted("txco_memory_exhausted", count("max_run_bytes", int64(r.engine.MaxBytes))), true
	}
	return data, false
}

// runScope fires the scope's matching rules, each on the envelope as it stood on
// entry, and only then merges what they gave.
func (r *run) runScope(scope *txcl.Scope) {
	r.fired = scope.Match(&r.firings[0].Frame, &r.env, r.fired[:0])
	if r.trace != nil {
		r.trace.Enter(scope, &r.env, r.fired)
	} else if len(r.fired) == 1 && r.fired[0].Direct() {
		rule := r.fired[0]
		r.fired[0] = nil
		if err := rule.Apply(&r.firings[0].Frame, &r.env); err != nil {
			r.reportFailure(rule, err)
		}
		return
	}
	for len(r.firings) < len(r.fired) {
		r.firings = append(r.firings, new(firing))
	}
	firings := r.firings[:len(r.fired)]
	var waiting []*firing
	for i, f := range firings {
		f.Begin(&r.env, r.fired[i])
		r.fired[i] = nil
		if r.fire(f); f.task != nil {
			waiting = append(waiting, f)
		}
	}
	if waiting != nil {
		r.await(waiting)
	}
	for _, f := range firings {
		r.merge(f)
	}
	for _, f := range firings {
		if f.Rule.Prepares {
			r.setAfter(f)
		}
		f.Reset()
		f.err, f.silent, f.waited = nil, false, 0
	}
	if r.trace != nil {
		r.trace.Leave(&r.env, r.fuel)
	}
}

// fire takes a rule as far as its output, or the task that it must wait for.
func (r *run) fire(f *firing) {
	if r.budget.Err() != nil {
		return
	}
	if f.Rule.Prepares {
		if f.err = f.Rule.Prepare(&f.Frame); f.err != nil {
			return
		}
		if f.err = r.exec(f); f.task != nil {
			return
		}
	}
	f.finish()
}

// finish builds the output of a rule whose op, if any, is done.
func (f *firing) finish() {
	if f.silent = f.err != nil; !f.silent {
		f.err = f.Rule.Finish(&f.Frame)
	}
}

func (r *run) exec(f *firing) (err error) {
	if f.timeout, err = ops.Timeout(&f.Frame); err != nil || f.Rule.Op == txcl.NoOp {
		return err
	}
	r.fuel += execFuel
	if !f.Rule.Op.Waits() {
		f.Result, err = ops.Call(&f.Frame)
		return err
	}
	task, fuel, err := r.engine.Ops.Start(&f.Frame)
	// Once the budget has failed, options may be junk: nothing must act on them.
	if err = cmp.Or(r.budget.Err(), err); err == nil {
		f.task, r.fuel = task, r.fuel+fuel
	}
	return err
}

func (r *run) setAfter(f *firing) {
	if f.Rule.SetAfter(&f.Frame, &r.env, r.failed); r.trace != nil {
		r.trace.Amended(f.Rule, f.Output.Value(), nil)
	}
}

func (r *run) merge(f *firing) {
	if r.trace != nil {
		r.trace.Fired(&f.Frame, f.err, f.waited)
	}
	switch {
	case f.silent:
		r.noteFailure(f.Rule.ID, f.err)
	case f.err != nil:
		r.reportFailure(f.Rule, f.err)
	default:
		r.env.Data.Merge(&r.budget, &f.Output)
		if f.TTL.Exists() {
			r.lowerHops(f.TTL)
		}
	}
}

var errorMessagePath = value.Path{"error", "message"}

// reportFailure shows a failure in the reply, as well as in @error.
func (r *run) reportFailure(rule *txcl.Rule, err error) {
	if r.report(rule.ID, err); r.trace != nil {
		r.trace.Amended(rule, value.Value{}, err)
	}
}

func (r *run) report(culprit string, err error) {
	r.noteFailure(culprit, err)
	r.env.Data.Set(&r.budget, errorMessagePath, value.NewString(err.Error()))
}

func (r *run) noteFailure(culprit string, err error) {
	r.facts.Error = value.NewObject(text("rule", culprit), text("message", err.Error()))
}

func text(key, s string) value.Member {
	return value.Member{Key: key, Value: value.NewString(s)}
}

func count(key string, n int64) value.Member {
	return value.Member{Key: key, Value: value.NewInt(n)}
}
