package route

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/txco/txco/route/framing"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/value"
)

// Saw is what a run met and did besides its message and its reply. A Trace has it if its watcher records.
type Saw = trace.Saw

// SawEntry is a key of kv in a Saw.
type SawEntry = trace.Entry

// SawExchange is an HTTP op in a Saw.
type SawExchange = trace.Exchange

func records(w watch) bool { return w.Record }

// startRecording has the coming run recorded, if any of its watchers asks for that.
func (b *Batch) startRecording(watching []watch) {
	if !slices.ContainsFunc(watching, records) {
		return
	}
	s, env, recorder := b.session, &b.machine.Env, new(trace.Recorder)
	b.machine.Ops.Recorder, env.OnNow = recorder, recorder.NoteClock
	recorder.Add(0, func(saw *Saw) {
		saw.Clock, saw.Idle, saw.Hidden = time.Now().UTC(), s.Settings().Idle, s.keepsSecrets()
		saw.Facts = trace.Facts{
			Local: s.facts.Local, TLS: s.facts.Version, SNI: s.facts.SNI, ALPN: s.facts.ALPN,
			Verified: s.facts.HostnameVerified, Certificate: s.facts.Certificate != nil,
		}
		saw.Before, saw.Running = s.standing()
		if env.Phase == envelope.PhaseLine && env.Source == "tcp" {
			saw.Quiet, saw.AtEOF = endOf(env.Body, env.Framing)
		}
	})
	if env.Phase == envelope.PhaseMessage {
		recorder.Add(len(env.Message), func(saw *Saw) { saw.Message, saw.MessageIsJSON = []byte(env.Message), env.JSON })
	}
}

// endRecording returns what the latest run saw, or nil if it was not recorded. Its trace must have been concealed.
func endRecording(m *engine.Machine, run *trace.Run) *Saw {
	recorder := m.Ops.Recorder
	if recorder == nil {
		return nil
	}
	m.Ops.Recorder, m.Env.OnNow = nil, nil
	var none value.Value
	if changes, err := envelope.ParseChanges(none, none, m.Env.Slot(envelope.Timer)); err == nil && m.Err == nil {
		recorder.Add(0, func(saw *Saw) { saw.Timers, saw.Closes = changes.Timers, m.Action() == Close })
	}
	return recorder.End(run)
}

// endOf says what has ended a message that is not whole by its bytes alone: a pause, or the end of the stream.
func endOf(message []byte, f *framing.Framing) (quiet time.Duration, atEOF bool) {
	cutter := framing.Cutter{Limit: len(message) + 1, Framing: f}
	cutter.Feed(message)
	if cutter.Next().Kind != framing.Wait {
		return 0, false
	}
	if rule := cutter.Pending(); rule != nil && rule.Quiet > 0 {
		return rule.Quiet, false
	}
	return 0, cutter.EndsAtEOF()
}

// standing returns the value of @tcp.res that would make a new connection as this one is, and the timers in it.
func (s *Session) standing() (string, map[string]time.Duration) {
	var verdicts []value.Member
	add := func(given bool, key string, v value.Value) {
		if given {
			verdicts = append(verdicts, value.Member{Key: key, Value: v})
		}
	}
	settings := s.Settings()
	frame, _ := value.Heap.ParseStored(settings.frame) // missing if none was set
	add(settings.Name != "", "name", value.NewString(settings.Name))
	add(len(s.state.Members()) > 0, "state", s.state)
	add(frame.Exists(), "frame", frame)
	add(settings.Raw && !settings.Framing.Raw(), "raw", value.NewBool(true))
	add(settings.Idle > 0, "idle", value.NewString(settings.Idle.String()))
	var events []string
	if settings.MessageEvents {
		events = append(events, "message")
	}
	if settings.CloseEvent {
		events = append(events, "close")
	}
	add(events != nil, "events", textList(events))

	var topics []string
	var running map[string]time.Duration
	if box := s.mailbox.Load(); box != nil {
		topics, running = box.Standing()
	}
	var timers []value.Member
	for _, name := range slices.Sorted(maps.Keys(running)) {
		timers = append(timers, value.Member{Key: name, Value: value.NewString(running[name].String())})
	}
	add(topics != nil, "join", textList(topics))
	add(timers != nil, "timer", value.NewObject(timers...))
	return string(storedJSON(value.NewObject(verdicts...))), running
}

func textList(texts []string) value.Value {
	var items []value.Value
	for _, text := range texts {
		items = append(items, value.NewString(text))
	}
	return value.NewArray(items...)
}

// recordEnd tells the watchers that record why the connection has closed.
func (s *Session) recordEnd(reason string) {
	s.traceNote(func(t *Trace) {
		t.Note, t.Saw = "the connection has closed: "+reason, &Saw{Ended: reason, Idle: s.Settings().Idle}
	})
}

// shown returns a Trace as a watcher is to have it, and whether it is to have it at all.
func (w *watcher) shown(t Trace) (Trace, bool) {
	if w.Record || t.Saw == nil {
		return t, true
	}
	isEnd := t.Saw.Ended != ""
	t.Saw = nil
	return t, !isEnd
}

var verdictsPath = envelope.At("tcp.res")

// assume takes the place of the connect run for a connection that has a Standing.
func (b *Batch) assume(standing json.RawMessage) error {
	verdicts, err := value.Heap.ParseStored(string(standing))
	if err != nil {
		return err
	}
	for _, m := range verdicts.Members() {
		if !slices.Contains(standingKeys, m.Key) {
			return fmt.Errorf("a connection has no %.40q to resume; it has %s", m.Key, strings.Join(standingKeys, ", "))
		}
	}
	if err := b.prepare(); err != nil {
		return err
	}
	m := b.machine
	m.Assume(value.Heap.With(value.Value{}, verdictsPath, verdicts))
	b.keep()
	for _, p := range m.Problems {
		err = errors.Join(err, p.Err)
	}
	return err
}

var standingKeys = []string{"name", "state", "frame", "raw", "idle", "events", "join", "timer"}
