package txtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

// FromTraces returns a transcript of traces that were watched with record=true. It has the
// connections of the first stack that they show, one after another. What other connections did
// to each, through kv and topics, is set up where it saw that.
func FromTraces(traces []route.Trace) ([]byte, error) {
	var ids []string
	var first route.Trace
	byConn, missed := map[string][]route.Trace{}, int64(0)
	for _, t := range traces {
		missed += t.Missed
		if t.Source != "tcp" || t.Stack == bootStack {
			continue
		}
		if isRun(t) && t.Saw == nil {
			return nil, errors.New("these runs were not recorded; trace them with --txtest, or with record=true")
		}
		if isRun(t) && first.Saw == nil {
			first = t
		}
		if byConn[t.Conn] == nil {
			ids = append(ids, t.Conn)
		}
		byConn[t.Conn] = append(byConn[t.Conn], t)
	}
	if first.Saw == nil {
		return nil, errors.New("there is no run to make a transcript of; keep tracing until a client connects or sends a message")
	}

	s := newScript(first)
	s.comment("Recorded from %s. Keep it in OPS/%[1]s, where txco test plays it.", first.Stack)
	if missed > 0 {
		s.comment("The trace missed %s.", plain.Count(int(missed), "run"))
	}
	s.line("clock " + s.now.Format(time.RFC3339Nano))
	for _, id := range ids {
		s.line("")
		if head := byConn[id][0]; head.Target != first.Target {
			s.comment("Connection %s is left out, since it went to %s of the tenant %s.", id, head.Stack, head.Tenant)
			continue
		}
		s.add(byConn[id])
	}
	return s.render(), nil
}

const bootStack = "_sys/boot"

func isRun(t route.Trace) bool { return t.Status != "note" }

// talk is one recorded connection, as far as it has been written.
type talk struct {
	*script
	eol       string
	open      bool   // whether the transcript has it open
	runs      int    // the number of its latest run
	last      *entry // its latest action
	closing   bool   // whether that action gave the node cause to close it
	waiting   []byte // a message that had yet to end
	timers    map[string]timer
	timersSet int
	own       []ownMessage
	posted    *entry // the latest message from elsewhere, unless it has been answered
}

// ownMessage is one that a connection has sent to itself, and so will get again with no line that delivers it.
type ownMessage struct {
	data  string
	cause *entry
}

// add writes the traces of one connection.
func (s *script) add(traces []route.Trace) {
	s.dropCurrent()
	k := &talk{script: s, eol: "\n"}
	for _, t := range traces {
		if len(t.Data) > 0 && isRun(t) {
			if strings.HasSuffix(string(t.Data), "\r\n") && !isBinary(string(t.Data)) {
				k.eol = "\r\n"
			}
			break
		}
	}
	s.current = k
	for _, t := range traces {
		if isRun(t) {
			k.addRun(t)
		} else {
			k.addNote(t)
		}
	}
	k.addWaiting()
}

// dropCurrent ends a connection whose own end is not to be played.
func (s *script) dropCurrent() {
	if k := s.current; k != nil && k.open {
		s.line("drop")
		k.open, k.own, k.waiting = false, nil, nil
		s.kv, s.kvKnown = map[string]route.SawEntry{}, false // its close event may write anything
	}
}

func (k *talk) addNote(t route.Trace) {
	switch {
	case t.Saw != nil && t.Saw.Ended != "":
		k.end(t.Saw.Ended, t)
	case t.NoteKind == "" || !k.open:
		k.comment("%s", t.Note)
	case t.LineHidden || t.SentHidden:
		k.comment("Bytes are left out here, since they may hold what is redacted: %s", t.Note)
	case t.Size > int64(len(t.Data)) || t.SentSize > len(t.Sent):
		k.comment("Bytes are left out here, since a trace holds only their start: %s", t.Note)
	case t.NoteKind == route.NoteWaiting:
		k.waiting = t.Data
	case t.NoteKind == route.NoteSkipped && len(t.Data) > 0:
		k.waiting = nil
		k.comment("%s", t.Note)
		k.do(k.input(string(t.Data)))
	case t.NoteKind == route.NoteSent:
		k.addPassed(string(t.Sent))
	}
}

func (k *talk) addWaiting() {
	if k.open && len(k.waiting) > 0 {
		k.comment("This message never ended.")
		k.do(k.input(string(k.waiting)))
	}
	k.waiting = nil
}

// addPassed writes messages that went to the client with no run.
func (k *talk) addPassed(data string) {
	for len(k.own) > 0 && data != "" {
		own := k.own[0]
		k.own = k.own[1:]
		if before, after, found := strings.Cut(data, own.data); found {
			own.cause.received += own.data
			data = before + after
		}
	}
	if data != "" {
		k.post("deliver " + messageText(data, false)).received = data
	}
}

func (k *talk) addRun(t route.Trace) {
	var number int
	_, _ = fmt.Sscanf(strings.TrimPrefix(t.RunID, t.Conn), "-%d", &number) // 0 reads as no gap
	if gap := number - k.runs - 1; gap > 0 && k.runs > 0 {
		k.comment("The trace missed %s here.", plain.Count(gap, "run"))
		k.dropCurrent()
	}
	k.runs = number
	if t.Phase == "" {
		k.waiting = nil
	}
	if why := unplayable(t); why != "" {
		k.comment("A run is left out here, since %s.", why)
		k.dropCurrent()
		return
	}
	if (t.Saw.Hidden || t.Masked) && !k.hidden {
		k.hidden = true
		k.comment("The rules redact data, so state, kv values and HTTP bodies are left out, and * stands for")
		k.comment("each byte that is redacted. Put stand-ins where a step needs them.")
	}
	if !k.open {
		k.begin(t)
	}
	switch {
	case t.Connect:
		k.expect(k.last, t)
	case t.Phase == "close":
		k.end(t.Subject, t)
	case t.Phase == "timer":
		k.ring(t)
	case t.Phase == "message":
		k.expect(k.deliver(t), t)
	default:
		k.expect(k.send(t), t)
	}
}

// unplayable returns why a run cannot be played, or "".
func unplayable(t route.Trace) string {
	switch {
	case t.Status == "denied" || t.Status == "timeout":
		return "it ended as " + t.Status
	case t.LineHidden || t.SentHidden || t.Phase == "message" && t.Saw.Hidden:
		return "its message or its reply may hold what is redacted"
	case t.Phase == "" && t.Size > int64(len(t.Data)) || t.SentSize > len(t.Sent):
		return "a trace holds only the start of its message or its reply"
	case t.Saw.Truncated:
		return "it read or wrote more than a trace holds"
	}
	return ""
}

// begin opens the connection, as it was before a run.
func (k *talk) begin(t route.Trace) {
	if t.Saw.Facts.Certificate {
		k.comment("The client showed a certificate, which a transcript cannot.")
	}
	options := connectOptions(t)
	if k.eol == "\r\n" {
		options += " crlf"
	}
	if at := timeOf(t); !at.Equal(k.now) {
		k.now, options = at, options+" at="+at.Format(time.RFC3339Nano)
	}
	k.open, k.timers, k.posted = true, map[string]timer{}, nil
	if t.Connect {
		k.do("connect " + options)
		return
	}
	if t.Phase == "timer" && !t.Saw.Hidden {
		k.do("resume " + options + " " + withTimer(t.Saw.Before, t.Subject, time.Millisecond))
		k.timers[t.Subject] = timer{due: k.now.Add(time.Millisecond)}
	} else {
		k.do("resume " + options + " " + printableJSON(t.Saw.Before))
	}
	k.setTimers(t.Saw.Running)
}

func timeOf(t route.Trace) time.Time {
	if isRun(t) {
		return t.Saw.Clock.Truncate(time.Millisecond)
	}
	return t.Time.Truncate(time.Millisecond)
}

func (k *talk) setTimers(timers map[string]time.Duration) {
	for _, name := range slices.Sorted(maps.Keys(timers)) {
		delete(k.timers, name)
		if after := timers[name]; after > 0 {
			k.timersSet++
			k.timers[name] = timer{due: k.now.Add(after), number: k.timersSet}
		}
	}
}

// catchUp moves the clock towards a run's time, less early. It stops short of any timer, since none had rung by then.
func (k *talk) catchUp(t route.Trace, early time.Duration) {
	until := timeOf(t).Add(-early)
	for _, running := range k.timers {
		if !until.Before(running.due) {
			until = running.due.Add(-time.Millisecond)
		}
	}
	// A short pause is worth a line only where it may change what happens.
	const short = time.Second
	saw := t.Saw
	matters := saw.ReadClock || saw.Hidden || len(saw.Timers) > 0 || saw.Idle > 0 && saw.Idle < 10*short
	if d := until.Sub(k.now); d >= short || d > 0 && matters {
		k.wait(d)
	}
}

func (k *talk) wait(d time.Duration) {
	k.now = k.now.Add(d)
	k.do("wait " + d.String())
}

func (k *talk) do(action string) *entry {
	k.last = k.line(action)
	k.last.eol, k.closing = k.eol, false
	return k.last
}

// send writes the client's message, and returns the action that has it run.
func (k *talk) send(t route.Trace) *entry {
	k.catchUp(t, t.Saw.Quiet)
	k.do(k.input(string(t.Data)))
	switch {
	case t.Saw.Quiet > 0:
		k.wait(t.Saw.Quiet)
	case t.Saw.AtEOF:
		k.do("eof")
	}
	return k.last
}

// ring waits for a timer, unless the latest wait has passed it too.
func (k *talk) ring(t route.Trace) {
	rung, known := k.timers[t.Subject]
	if !known {
		rung.due = timeOf(t).Add(time.Millisecond)
	}
	delete(k.timers, t.Subject)
	if d := rung.due.Sub(k.now); d > 0 {
		k.wait(d)
	}
	rung.sent, t.Sent = string(t.Sent), nil
	k.last.rung = append(k.last.rung, rung)
	k.expect(k.last, t)
}

// deliver returns the action that makes a message event run.
func (k *talk) deliver(t route.Trace) *entry {
	data := string(t.Saw.Message)
	for i, own := range k.own {
		if own.data == data {
			k.own = k.own[i+1:]
			return own.cause
		}
	}
	k.catchUp(t, 0)
	if t.Subject == "" {
		return k.post("deliver " + messageText(data, t.Saw.MessageIsJSON))
	}
	return k.post("send " + nameText(t.Subject) + " " + messageText(data, t.Saw.MessageIsJSON))
}

func (k *talk) post(action string) *entry {
	k.posted = k.do(action)
	return k.posted
}

// expectAnswer makes a call of the latest message, and has an action answer it. A trace does not
// say which message was the call, and the rules cannot tell either.
func (k *talk) expectAnswer(e *entry, answer string) {
	if k.posted == nil {
		k.comment("An answer is left out here, since its call is not in the transcript.")
		return
	}
	k.posted.text += " --wait " + control.MaxWait.String()
	k.posted = nil
	e.effects = append(e.effects, "answer "+printableJSON(answer))
}

// end writes the end of the connection, given its close event or else the note of its end.
func (k *talk) end(reason string, t route.Trace) {
	if !k.open {
		return
	}
	switch {
	case reason == "eof" && k.last.text == "eof":
	case reason == "eof":
		k.addWaiting()
		if isRun(t) {
			k.catchUp(t, 0)
		}
		k.do("eof")
	case reason == "idle" && t.Saw.Idle > 0 && len(k.timers) == 0:
		k.addWaiting()
		k.wait(max(t.Saw.Idle, timeOf(t).Sub(k.now)))
	case k.closing && (reason == "closed" || reason == "error" || reason == "exhausted"):
	default:
		k.addWaiting()
		k.comment("The connection closed here as %q, which a transcript cannot bring about.", reason)
		k.dropCurrent()
		return
	}
	if isRun(t) {
		k.expect(k.last, t)
	}
	k.last.closed, k.open = true, false
}

// expect gives an action all that a run needs, and all that came of it.
func (k *talk) expect(e *entry, t route.Trace) {
	saw := t.Saw
	k.seedKV(e, saw.KV)
	k.addExchanges(e, saw.HTTP)
	for _, record := range saw.Records {
		e.effects = append(e.effects, strings.TrimSpace("append "+record.Stream+" "+printableJSON(record.Value)))
	}
	if saw.Answer != "" {
		k.expectAnswer(e, saw.Answer)
	}
	e.effects = append(e.effects, noticeLines(t.Notices)...)
	e.received += string(t.Sent)
	k.closing = k.closing || saw.Closes || t.Status != "ok"
	for _, post := range saw.Posts {
		to := "receivers " + nameText(string(post.To))
		k.setUp(e, to, fmt.Sprintf("%s %d", to, post.Receivers))
		k.closing = k.closing || post.Close
		if post.Own && !post.Close {
			k.own = append(k.own, ownMessage{string(post.Data), e})
		}
	}
	k.setTimers(saw.Timers)
}
