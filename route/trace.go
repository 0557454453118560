package route

import (
	"bytes"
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
	// Name is the connection's, as the run left it.
	Name string `json:"name,omitempty"`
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
	// Data is the first 64 KiB of the message as it was cut, unless LineHidden. Size counts it all.
	Data []byte `json:"data,omitempty"`
	Size int64  `json:"size,omitempty"`
	// Sent is the first 64 KiB of what was written to the client, unless SentHidden. SentSize counts it all.
	Sent       []byte `json:"sent,omitempty"`
	SentSize   int    `json:"sent_size,omitempty"`
	SentHidden bool   `json:"sent_hidden,omitempty"`
	// Masked reports that Data or Sent has a * in the place of each byte that is concealed.
	Masked bool `json:"masked,omitempty"`
	// Unmatched reports that no rule did anything with the message.
	Unmatched bool `json:"unmatched,omitempty"`
	// Framing is what cut the message, as a rule would write it, unless that was "line".
	Framing string `json:"framing,omitempty"`
	// Note, with the Status "note", tells of something that raised no run. NoteKind is set if that is Data or Sent.
	Note     string   `json:"note,omitempty"`
	NoteKind NoteKind `json:"note_kind,omitempty"`

	Scopes []TraceScope `json:"scopes"`
	// Truncated reports that rules are missing: the run was stopped within a scope, or did more than a Trace holds.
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
			Time: t.Time, Conn: t.Conn, Name: t.Name, Client: t.Client, Target: t.Target, Source: t.Source, Missed: t.Missed,
			Note: "a run is not shown, since " + Unsaved(err).Error(), Status: "note", Scopes: []TraceScope{},
		}
	}
	return t
}

// TraceScope is one visit to a scope.
type TraceScope struct {
	Stage string `json:"stage"`
	Stack string `json:"stack"`
	// Version is that of the Stack, or 0 for one that is built in.
	Version int `json:"version"`
	// Fuel is what the run had used when it left the scope.
	Fuel  int64       `json:"fuel"`
	Rules []TraceRule `json:"rules"`
}

// TraceRule is what became of one rule.
type TraceRule struct {
	Name string `json:"name"`
	// File is the rule's path within its stack. Line and EndLine count from 1, and are both the rule's.
	File    string `json:"file"`
	Line    int    `json:"line"`
	EndLine int    `json:"end_line"`
	Fired   bool   `json:"fired"`
	// Why says, in words, why the rule did not fire.
	Why      string          `json:"why,omitempty"`
	Op       string          `json:"op,omitempty"`
	WaitedUS int64           `json:"waited_us,omitempty"`
	Wrote    json.RawMessage `json:"wrote,omitempty"`
	Error    string          `json:"error,omitempty"`
	// Calls are the first few that it made of its stack's functions, and those that failed, each
	// as `&name(arguments) = result` or `&name(arguments) failed`.
	Calls []string `json:"calls,omitempty"`
	// Decoded has its calls of &unpack and &match, less those whose input is concealed.
	Decoded []TraceDecoding `json:"decoded,omitempty"`
	// DecodedTruncated reports that it made more calls, or they had more fields, than a Trace holds.
	DecodedTruncated bool `json:"decoded_truncated,omitempty"`
}

// TraceDecoding is what one call made of its input. A call that failed has the fields that it got to.
type TraceDecoding struct {
	Call   string       `json:"call"` // "&unpack" or "&match"
	Fields []TraceField `json:"fields"`
	// Data is the input, if that is no part of the message. The Fields then lie in it, and not in the Trace's Data.
	Data []byte `json:"data,omitempty"`
}

// TraceField is a field of a layout or a group of a pattern, and the bytes from Start up to End that made it.
type TraceField struct {
	Name  string `json:"name"`
	Start int    `json:"start"`
	End   int    `json:"end"`
	// Bits are a bit field's, such as "3-5" or "7", where 0 is the highest of its first byte.
	Bits  string          `json:"bits,omitempty"`
	Value json.RawMessage `json:"value"`
}

// publish takes the trace of a run from its Machine.
func publish(watching []watch, target Target, m *engine.Machine, notices []Notice) {
	notices = endTrace(m, notices)
	run, event := m.Trace, &m.Env.Event
	m.Trace = nil
	t := Trace{
		Time: event.Started.Time().UTC(), RunID: string(envelope.AppendRunID(nil, event.Conn.ID, event.Seq)),
		Conn: event.Conn.ID, Client: event.Conn.Client.String(), Target: target, Source: event.Source, Connect: event.Phase == envelope.PhaseConnect,
		Line: strings.Clone(run.Line), LineHex: run.LineHex, LineHidden: run.Hidden, Truncated: run.Truncated, Result: rawJSON(run.Reply),
		Status: m.Status.String(), Error: run.Refusal, Unhandled: m.Unhandled, Fuel: m.Fuel, DurationUS: m.Took.Microseconds(),
		Scopes: make([]TraceScope, len(run.Scopes)), Notices: notices, pending: m.Ops.Watermark.Pending(),
		Data: run.Message.Data, Size: int64(run.Message.Size), Sent: run.Sent.Data, SentSize: run.Sent.Size, SentHidden: run.Sent.Hidden,
		Masked: run.Message.Masked() || run.Sent.Masked(), Unmatched: run.Unmatched,
	}
	t.Name = event.Name
	for i, s := range run.Scopes {
		t.Scopes[i] = TraceScope{Stage: s.Stage, Stack: s.Stack, Version: m.Stacks.Version(target.Tenant, s.Stack), Fuel: s.Fuel, Rules: make([]TraceRule, len(s.Rules))}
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
	if event.Phase == envelope.PhaseMessage && m.Redacts() {
		t.Subject = ""
	}
	if event.Framing != nil && event.Phase == envelope.PhaseLine {
		t.Framing = event.Framing.String()
	}
	deliver(watching, t)
}

// traceOutcome tells the latest run's trace what is to be written to the client.
func (b *Batch) traceOutcome(reply []byte) {
	m, t := b.machine, b.machine.Trace
	raw, phase := b.session.Settings().Raw, m.Env.Phase
	switch {
	case m.Status == engine.Denied:
		t.Deny(&m.Env, b.session.keepsSecrets())
		if !raw && b.replies != nil {
			t.Sent = trace.Plain([]byte(m.Err.Error() + "\n"))
		}
	case phase == envelope.PhaseConnect:
		traceGreeting(m)
	case len(reply) > 0:
		t.Written = bytes.Clone(reply)
		t.WrittenAsJSON = !m.Replied()
		t.Unmatched = m.Ignored() && string(reply) == "{}\n"
	case b.replies != nil: // or else a handler writes what it likes
		t.Unmatched = m.Ignored() && (phase == envelope.PhaseLine || phase == envelope.PhaseMessage)
	}
}

// traceGreeting tells a connect run's trace what is to be written to the client.
func traceGreeting(m *engine.Machine) {
	if m.Err == nil && refusedByFailure(m) == nil {
		_, _ = m.AppendWritten(&m.Trace.Written) // what is not base64 is not sent
	}
}

func traceRule(r trace.Rule) TraceRule {
	shown := TraceRule{Name: r.Rule.Name, File: r.Rule.File, Line: r.Rule.Line, EndLine: r.Rule.EndLine, Fired: r.Fired, Calls: traceCalls(r)}
	shown.Decoded, shown.DecodedTruncated = traceDecodings(r), r.DecodedTruncated
	if r.Fired {
		shown.Op, shown.WaitedUS, shown.Wrote, shown.Error = r.Rule.Target, r.Waited.Microseconds(), rawJSON(r.Wrote), r.Err
	} else {
		shown.Why = whyNotFired(r)
	}
	return shown
}

func whyNotFired(r trace.Rule) string {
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
	return why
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

func traceDecodings(r trace.Rule) (decoded []TraceDecoding) {
	for _, d := range r.Decoded {
		fields := make([]TraceField, len(d.Fields))
		for i, f := range d.Fields {
			fields[i] = TraceField{f.Name, f.Start, f.End, f.Bits, rawJSON(f.Value)}
		}
		decoded = append(decoded, TraceDecoding{d.Call, fields, d.Data})
	}
	return decoded
}

func rawJSON(v value.Value) json.RawMessage {
	if !v.Exists() {
		return nil
	}
	return v.AppendJSON(nil)
}
