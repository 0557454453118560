package route

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/trace"
)

// WatchOptions chooses the runs to trace.
type WatchOptions struct {
	// Tenant is whose runs, or everyone's if empty. The boot stack's are traced
	// only then, or if Stack names it.
	Tenant string
	// Stack, if not empty, is the stack that connections were routed to, or a parent.
	Stack string
	// Queue is how many traces may wait to be received, 256 if zero. With the queue
	// full, runs go untraced.
	Queue int
	// Record gives each Trace its Saw, and adds a note when a connection closes.
	Record bool
}

type watcher struct {
	WatchOptions
	traces chan Trace
	missed atomic.Int64
}

// watchers is a list that runs read without a lock.
type watchers struct {
	list atomic.Pointer[[]*watcher] // nil while there are none
	mu   sync.Mutex
}

func (ws *watchers) change(edit func([]*watcher) []*watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	var list []*watcher
	if old := ws.list.Load(); old != nil {
		list = slices.Clone(*old)
	}
	list = edit(list)
	if len(list) == 0 {
		ws.list.Store(nil)
	} else {
		ws.list.Store(&list)
	}
}

// Watch traces runs until stop is called. A run's Trace is queued before its
// result is returned. The channel is never closed.
func (r *Router) Watch(options WatchOptions) (traces <-chan Trace, stop func()) {
	if options.Queue <= 0 {
		options.Queue = 256
	}
	w := &watcher{WatchOptions: options, traces: make(chan Trace, options.Queue)}
	r.watchers.change(func(list []*watcher) []*watcher { return append(list, w) })
	r.stalls.wake()
	return w.traces, func() {
		r.watchers.change(func(list []*watcher) []*watcher {
			return slices.DeleteFunc(list, func(other *watcher) bool { return other == w })
		})
	}
}

// attach returns the watchers of a run, and gives the Machine a trace if there are any.
func (ws *watchers) attach(t Target, m *engine.Machine) []*watcher {
	found := ws.of(t)
	if found != nil {
		m.Trace = new(trace.Run)
	}
	return found
}

// of returns the watchers that want a stack's traces and have room for one.
func (ws *watchers) of(t Target) (found []*watcher) {
	list := ws.list.Load()
	if list == nil {
		return nil
	}
	for _, w := range *list {
		switch owner := table.Owner(w.Tenant, w.Stack); {
		case owner != "" && owner != t.Tenant:
		case w.Stack != "" && w.Stack != t.Stack && !strings.HasPrefix(t.Stack, w.Stack+"/"):
		case len(w.traces) == cap(w.traces):
			w.missed.Add(1)
		default:
			found = append(found, w)
		}
	}
	return found
}

func deliver(watching []*watcher, t Trace) {
	for _, w := range watching {
		t, wanted := w.shown(t)
		if !wanted {
			continue
		}
		t.Missed = w.missed.Swap(0)
		select {
		case w.traces <- t:
		default:
			w.missed.Add(t.Missed + 1)
		}
	}
}
