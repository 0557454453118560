package route

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/txco/txco/route/connfilter"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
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
	// Filter chooses the connections. With a Name, the first runs of unnamed connections are
	// traced too, and are queued if the connection comes to have that name.
	Filter connfilter.Filter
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
	early  earlyTraces // empty unless the Filter has a Name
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

// watch is a watcher's interest in one run or note.
type watch struct {
	*watcher
	seq uint64 // of the run; 0 for a note
	// tentative says that the watcher wants a name, and the connection had none before the run.
	tentative bool
}

// attach returns the watchers of a run, and gives the Machine a trace if there are any.
func (ws *watchers) attach(t Target, m *engine.Machine) []watch {
	found := ws.of(t, m.Env.Conn, m.Env.Name, m.Env.Seq)
	if found != nil {
		m.Trace = new(trace.Run)
	}
	return found
}

// watching returns the watchers of a note about the connection.
func (s *Session) watching() []watch {
	return s.router.watchers.of(s.route.Target, &s.facts, s.Name(), 0)
}

// of returns the watchers that want the trace of a connection's seq'th run, and have room for it.
func (ws *watchers) of(t Target, conn *envelope.Conn, name string, seq uint64) (found []watch) {
	list := ws.list.Load()
	if list == nil {
		return nil
	}
	for _, w := range *list {
		switch {
		case w.Filter.Matches(name, conn.ID, conn.Client):
			if w.covers(t) && w.hasRoom() {
				found = append(found, watch{watcher: w, seq: seq})
			}
		case name == "" && w.Filter.Name != "" && w.early.wants(conn.ID, seq):
			if t != table.Boot && w.covers(t) && w.Filter.Matches(w.Filter.Name, conn.ID, conn.Client) {
				found = append(found, watch{watcher: w, seq: seq, tentative: true})
			}
		}
	}
	return found
}

// forget drops what was kept of a connection that has closed.
func (ws *watchers) forget(conn string) {
	if list := ws.list.Load(); list != nil {
		for _, w := range *list {
			w.early.take(conn)
		}
	}
}

// covers reports whether the watcher wants a stack's traces.
func (w *watcher) covers(t Target) bool {
	if owner := table.Owner(w.Tenant, w.Stack); owner != "" && owner != t.Tenant {
		return false
	}
	return w.Stack == "" || w.Stack == t.Stack || strings.HasPrefix(t.Stack, w.Stack+"/")
}

// hasRoom counts a run as missed if the queue is full.
func (w *watcher) hasRoom() bool {
	full := len(w.traces) == cap(w.traces)
	if full {
		w.missed.Add(1)
	}
	return !full
}

func deliver(watching []watch, whole Trace) {
	for _, w := range watching {
		switch t, wanted := w.shown(whole); {
		case !wanted:
		case !w.tentative || t.Name == w.Filter.Name:
			w.catchUp(t.Conn)
			w.send(t)
		case t.Name == "":
			w.early.keep(t, w.seq)
		default: // it is another device
			w.early.take(t.Conn)
		}
	}
}

// catchUp sends the traces of a connection from before it had its name.
func (w watch) catchUp(conn string) {
	if w.Filter.Name == "" {
		return
	}
	early := w.early.take(conn)
	if early == nil && !w.tentative {
		return
	}
	early = cmp.Or(early, new(earlyConn))
	for _, t := range early.traces {
		t.Name = w.Filter.Name
		w.send(t)
	}
	w.missed.Add(early.runsBefore(w.seq))
}

func (w *watcher) send(t Trace) {
	t.Missed += w.missed.Swap(0)
	select {
	case w.traces <- t:
	default:
		w.missed.Add(t.Missed + 1)
	}
}
