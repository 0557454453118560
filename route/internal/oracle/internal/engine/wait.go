package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/route/internal/oracle/internal/ops"
)

// maxOverlap bounds the ops of one scope that wait at the same time.
const maxOverlap = 128

// await lets the waiting ops of a scope overlap, and then finishes their rules.
// The last one uses the run's own goroutine, so a single op starts none.
func (r *run) await(waiting []*firing) {
	r.line = nil // a task that times out may leave work behind
	if r.onWait != nil {
		r.onWait()
	}
	ctx := r.ctx
	if r.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.timeout-r.facts.Started.Age())
		defer cancel()
	}
	room := ops.NewAllowance(r.budget.Left())
	var others errgroup.Group
	others.SetLimit(maxOverlap - 1)
	for _, f := range waiting[:len(waiting)-1] {
		others.Go(func() error { return f.wait(ctx, room) })
	}
	last := waiting[len(waiting)-1].wait(ctx, room)
	if panicked := errors.Join(others.Wait(), last); panicked != nil {
		panic(panicked)
	}

	r.budget.Take(room.Used())
	r.budget.Poll()
	for _, f := range waiting {
		if f.err == nil {
			f.Result, f.err = f.outcome()
		}
		f.task, f.outcome = nil, nil
		f.finish()
	}
}

// wait runs the rule's task. It returns only a panic, for the run to raise again.
func (f *firing) wait(ctx context.Context, room *ops.Allowance) (panicked error) {
	defer func() {
		if cause := recover(); cause != nil {
			panicked = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	start := time.Now()
	if f.outcome, f.err = f.task(ctx, room); f.err != nil && ctx.Err() != nil {
		f.err = fmt.Errorf("the op did not finish within its timeout of %v", f.timeout)
	}
	f.waited = time.Since(start)
	return nil
}
