package route

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/value"
)

// Trace is what one run did. It leaves out what rules name in redact and omit,
// shortens long values, and shows @tcp.res.write decoded. A binary value is the text x"…".
type Trace struct {
	Time   time.Time `json:"time"`
	RunID  string    `json:"rid"`
	Conn   string    `json:"conn"`
	Client string    `json:"client"`
	Target
	Source  string `json:"src"`
	Connect bool   `json:"connect,omitempty"`
	// Phase is "message", "timer" or "close" for such a run, and Subject is then its topic,
	// its timer or its reason. A topic is left out if the stack redacts anything.
	Phase   string `json:"phase,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Line, which may be a message, has its terminator. It is left out, and LineHidden set, if it may hold
	// something that is redacted.
	Line string `json:"line,omitempty"`
	// LineHex has its bytes in hex too, if they are not text.
	LineHex    string `json:"line_hex,omitempty"`
	LineHidden bool   `json:"line_hidden,omitempty"`
	// Framing is what cut the message, as a rule would write it, unless that was "line".
	Framing string `json:"framing,omitempty"`
	// Note, with the Status "note", tells of bytes that are waiting or were skipped. Nothing ran.
	Note string `json:"note,omitempty"`

	Scopes []TraceScope `json:"scopes"`
	// Truncated reports that the run tested more rules than a Trace holds.
	Truncated bool `json:"truncated,omitempty"`

	// Notices are the errors of the run that failed nothing.
	Notices []Notice `json:"notices,omitempty"`

	// Result is what the rules wrote, less their private keys, or the budget reply.
	Result json.RawMessage `json:"result,omitempty"`
	Status string          `json:"status"`
	Error  string          `json:"error,omitempty"`
	// Unhandled reports that Error is a failure that no rule handled.
	Unhandled  bool  `json:"unhandled,omitempty"`
	Fuel       int64 `json:"fuel"`
	DurationUS int64 `json:"duration_us"`
	// Missed counts the runs since the last Trace that the watcher had no room for.
	Missed int64 `json:"missed,omitempty"`
	// Saw is for a watcher that records.
	Saw *Saw `json:"saw,omitempty"`

	pending *Commit // of the writes that it may tell of, or nil
}

// Durable waits until the writes that the run has made or read are on disk, as a Trace must before
// it leaves the node. If they are not saved, it returns a note in the Trace's place.
func (t Trace) Durable(ctx context.Context) Trace {
	if err := t.pending.Wait(ctx); err != nil {
		return Trace{
			Time: t.Time, Conn: t.Conn, Client: t.Client, Target: t.Target, Source: t.Source, Missed: t.Missed,
			Note: "a run is not shown, since " + Unsaved(err).Error(), Status: "note", Scopes: []TraceScope{},
		}
	}
	return t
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
	// Calls are the first few that it made of its stack's functions, and those that failed, each
	// as `&name(arguments) = result` or `&name(arguments) failed`.
	Calls []string `json:"calls,omitempty"`
}

// publish takes the trace of a run from its Machine.
func publish(watching []*watcher, target Target, m *engine.Machine, notices []Notice) {
	notices = endTrace(m, notices)
	run, event := m.Trace, &m.Env.Event
	m.Trace = nil
	t := Trace{
		Time: event.Started.Time().UTC(), RunID: string(envelope.AppendRunID(nil, event.Conn.ID, event.Seq)),
		Conn: event.Conn.ID, Client: event.Conn.Client.String(), Target: target, Source: event.Source, Connect: event.Phase == envelope.PhaseConnect,
		Line: strings.Clone(run.Line), LineHex: run.LineHex, LineHidden: run.Hidden, Truncated: run.Truncated, Result: rawJSON(run.Reply),
		Status: m.Status.String(), Error: run.Refusal, Unhandled: m.Unhandled, Fuel: m.Fuel, DurationUS: m.Took.Microseconds(),
		Scopes: make([]TraceScope, len(run.Scopes)), Notices: notices, pending: m.Ops.Watermark.Pending(),
	}
	for i, s := range run.Scopes {
		t.Scopes[i] = TraceScope{s.Stage, s.Fuel, make([]TraceRule, len(s.Rules))}
		for j, rule := range s.Rules {
			t.Scopes[i].Rules[j] = traceRule(rule)
		}
	}
	t.Saw = endRecording(m, run)
	if m.Err != nil {
		t.Error, _, _ = strings.Cut(m.Err.Error(), "\n")
	}
	if event.Phase > envelope.PhaseConnect {
		t.Phase, t.Subject = event.Phase.String(), event.Subject
	}
	if event.Phase == envelope.PhaseMessage && m.Redacts {
		t.Subject = ""
	}
	if event.Framing != nil && event.Phase == envelope.PhaseLine {
		t.Framing = event.Framing.String()
	}
	deliver(watching, t)
}

// traceNote shows the connection's watchers something that raised no run.
func (s *Session) traceNote(note string) {
	deliver(s.router.watchers.of(s.route.Target), Trace{
		Time: time.Now().UTC(), Conn: s.facts.ID, Client: s.facts.Client.String(), Target: s.route.Target,
		Source: "tcp", Note: note, Status: "note", Scopes: []TraceScope{},
	})
}

func traceRule(r trace.Rule) TraceRule {
	if r.Fired {
		return TraceRule{Name: r.Rule.Name, Fired: true, Op: r.Rule.Target, WaitedUS: r.Waited.Microseconds(), Wrote: rawJSON(r.Wrote), Error: r.Err, Calls: traceCalls(r)}
	}
	why := fmt.Sprintf("a rule above its priority of %d fired", r.Rule.Priority)
	if r.Miss.Test != "" {
		why = fmt.Sprintf("%.300s is false", r.Miss.Test)
	}
	for i, m := range r.Miss.Found {
		came := "is missing"
		if m.Err != nil {
			came = "failed (" + m.Err.Error() + ")"
		} else if m.Value.Exists() {
			came = "is " + string(m.Value.AppendJSON(nil))
		}
		why += fmt.Sprintf("%s %.100s %s", [...]string{":", ","}[min(i, 1)], m.Text, came)
	}
	return TraceRule{Name: r.Rule.Name, Why: why, Calls: traceCalls(r)}
}

func traceCalls(r trace.Rule) (calls []string) {
	brief := func(v value.Value) string {
		const most = 100
		text := string(v.AppendJSON(nil))
		if len(text) > most {
			return strings.ToValidUTF8(text[:most], "") + "…"
		}
		return text
	}
	for _, call := range r.Calls {
		args, outcome := make([]string, len(call.Args)), "failed"
		for i, arg := range call.Args {
			args[i] = brief(arg)
		}
		if call.Result.Exists() {
			outcome = "= " + brief(call.Result)
		}
		calls = append(calls, fmt.Sprintf("%s(%s) %s", call.Name, strings.Join(args, ", "), outcome))
	}
	return calls
}

func rawJSON(v value.Value) json.RawMessage {
	if !v.Exists() {
		return nil
	}
	return v.AppendJSON(nil)
}
