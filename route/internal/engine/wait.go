package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/ops"
)

// maxOverlap bounds the ops of one scope that wait at the same time.
const maxOverlap = 128

// await lets the waiting ops of a scope overlap, and then finishes their rules.
// The last one uses the run's own goroutine, so a single op starts none.
func (m *Machine) await(firings []*firing) {
	var waiting []*firing
	for _, f := range firings {
		if f.task != nil {
			waiting = append(waiting, f)
		}
	}
	if waiting == nil {
		return
	}
	m.Env.Arena.Reserve(min(len(waiting), maxOverlap) * taskBytes)
	room := ops.NewAllowance(m.Env.Arena.Left(), nil)
	if m.Host != nil {
		room = m.Host.Waiting(m.Env.Arena.Left(), !slices.ContainsFunc(waiting, func(f *firing) bool { return !f.brief }))
	}
	ctx, cancel := m.WaitContext()
	defer cancel()
	var others errgroup.Group
	others.SetLimit(maxOverlap - 1)
	for _, f := range waiting[:len(waiting)-1] {
		others.Go(func() error { return f.wait(ctx, room) })
	}
	last := waiting[len(waiting)-1].wait(ctx, room)
	if panicked := errors.Join(others.Wait(), last); panicked != nil {
		panic(panicked)
	}

	m.Env.Arena.Charge(room.Used())
	m.Env.Arena.Poll()
	if i := slices.IndexFunc(waiting, func(f *firing) bool { return f.outcome.Queued != nil }); i >= 0 {
		m.Note(Problem{Kind: errlog.Queue, Err: waiting[i].outcome.Queued})
	}
	for _, f := range waiting {
		if f.err == nil {
			f.Result, f.err = f.outcome.Result()
		}
		if f.outcome.Ignored != nil {
			m.Note(Problem{errlog.Op, f.Rule.ID, f.outcome.Ignored})
		}
		f.task, f.outcome = nil, ops.Outcome{Status: f.outcome.Status}
		f.finish()
	}
}

// taskBytes is what a goroutine that waits for an op takes.
const taskBytes = 16 << 10

// WaitContext returns a context that ends when the run must.
func (m *Machine) WaitContext() (ctx context.Context, cancel func()) {
	var stop context.CancelFunc
	if m.Timeout > 0 {
		ctx, stop = context.WithTimeout(m.Context, m.Timeout+m.excused-m.Env.Started.Age())
	} else {
		ctx, stop = context.WithCancel(m.Context)
	}
	if m.Abort == nil {
		return ctx, stop
	}
	release := context.AfterFunc(m.Abort, stop)
	return ctx, func() {
		release()
		stop()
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
	f.outcome, f.err = f.task(ctx, room)
	if f.err != nil && ctx.Err() != nil {
		f.err = fmt.Errorf("the op did not finish within its timeout of %v", f.timeout)
	}
	f.waited = time.Since(start)
	return nil
}
