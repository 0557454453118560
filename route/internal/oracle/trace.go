package route

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/route/internal/oracle/internal/engine"
	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/trace"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// Trace is what one run did. It leaves out what rules name in redact and omit,
// shortens long values, and shows @tcp.res.write decoded.
type Trace struct {
	Time   time.Time `json:"time"`
	RunID  string    `json:"rid"`
	Conn   string    `json:"conn"`
	Client string    `json:"client"`
	Target
	Source  string `json:"src"`
	Connect bool   `json:"connect,omitempty"`
	// Line has its terminator. It is left out, and LineHidden set, if it may hold
	// something that is redacted.
	Line       string `json:"line,omitempty"`
	LineHidden bool   `json:"line_hidden,omitempty"`

	Scopes []TraceScope `json:"scopes"`
	// Truncated reports that the run tested more rules than a Trace holds.
	Truncated bool `json:"truncated,omitempty"`

	// Result is what the rules wrote, less their private keys, or the budget reply.
	Result     json.RawMessage `json:"result,omitempty"`
	Status     string          `json:"status"`
	Error      string          `json:"error,omitempty"`
	Fuel       int64           `json:"fuel"`
	DurationUS int64           `json:"duration_us"`
	// Missed counts the runs since the last Trace that the watcher had no room for.
	Missed int64 `json:"missed,omitempty"`
}

// TraceScope is one visit to a scope.
type TraceScope struct {
	Stage string `json:"stage"`
	// Fuel is what the run had used when it left the scope.
	Fuel  int64       `json:"fuel"`
	Rules []TraceRule `json:"rules"`
}

// TraceRule is what became of one rule.
type TraceRule struct {
	Name  string `json:"name"`
	Fired bool   `json:"fired"`
	// Why says, in words, why the rule did not fire.
	Why      string          `json:"why,omitempty"`
	Op       string          `json:"op,omitempty"`
	WaitedUS int64           `json:"waited_us,omitempty"`
	Wrote    json.RawMessage `json:"wrote,omitempty"`
	Error    string          `json:"error,omitempty"`
}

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
	if list = edit(list); len(list) == 0 {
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
	return w.traces, func() {
		r.watchers.change(func(list []*watcher) []*watcher {
			return slices.DeleteFunc(list, func(other *watcher) bool { return other == w })
		})
	}
}

// audience returns the watchers that want a run and have room for it, and readies
// the request if there are any.
func (ws *watchers) audience(t Target, req *engine.Request) (found []*watcher) {
	list := ws.list.Load()
	if list == nil {
		return nil
	}
	for _, w := range *list {
		switch owner := (Target{w.Tenant, w.Stack}).owned().Tenant; {
		case owner != "" && owner != t.Tenant:
		case w.Stack != "" && w.Stack != t.Stack && !strings.HasPrefix(t.Stack, w.Stack+"/"):
		case len(w.traces) == cap(w.traces):
			w.missed.Add(1)
		default:
			found, req.Trace = append(found, w), new(trace.Run)
		}
	}
	return found
}

func publish(audience []*watcher, target Target, req *engine.Request, out *engine.Outcome) {
	run := req.Trace
	t := Trace{
		Time: req.Started.Time().UTC(), RunID: string(envelope.AppendRunID(nil, req.Conn.ID, req.Seq)),
		Conn: req.Conn.ID, Client: req.Conn.Client.String(), Target: target, Source: req.Source, Connect: req.Connect,
		Line: strings.Clone(run.Line), LineHidden: run.Hidden, Truncated: run.Truncated, Result: rawJSON(run.Reply),
		Status: string(out.Status), Fuel: out.Fuel, DurationUS: out.Duration.Microseconds(),
		Scopes: mapped(run.Scopes, func(s trace.Scope) TraceScope { return TraceScope{s.Stage, s.Fuel, mapped(s.Rules, traceRule)} }),
	}
	if out.Err != nil {
		t.Error, _, _ = strings.Cut(out.Err.Error(), "\n")
	}
	for _, w := range audience {
		t.Missed = w.missed.Swap(0)
		select {
		case w.traces <- t:
		default:
			w.missed.Add(t.Missed + 1)
		}
	}
}

func traceRule(r trace.Rule) TraceRule {
	if r.Fired {
		return TraceRule{Name: r.Rule.Name, Fired: true, Op: r.Rule.Target, WaitedUS: r.Waited.Microseconds(), Wrote: rawJSON(r.Wrote), Error: r.Err}
	}
	why := fmt.Sprintf("a rule above its priority of %d fired", r.Rule.Priority)
	if r.Miss.Test != "" {
		why = fmt.Sprintf("%.300s is false", r.Miss.Test)
	}
	for i, m := range r.Miss.Found {
		held := "missing"
		if m.Value.Exists() {
			held = string(m.Value.AppendJSON(nil))
		}
		why += fmt.Sprintf("%s %s is %s", [...]string{":", ","}[min(i, 1)], m.Key, held)
	}
	return TraceRule{Name: r.Rule.Name, Why: why}
}

func rawJSON(v value.Value) json.RawMessage {
	if !v.Exists() {
		return nil
	}
	return v.AppendJSON(nil)
}
