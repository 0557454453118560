package envelope

import (
	"bytes"
	"slices"
	"time"

	"github.com/txco/txco/route/framing"
	"github.com/txco/txco/route/internal/value"
)

// Event is what a run starts from.
type Event struct {
	Conn     *Conn
	Started  Instant
	Seq      uint64 // numbers the run among its connection's
	Source   string // "tcp", or a handler's name
	Phase    Phase
	First    bool             // whether Body is the start of the client's stream
	Body     []byte           // borrowed for the run
	Framing  *framing.Framing // what cut Body; nil for a line
	Handler  value.Value      // the handler's own facts, under Source
	State    value.Value
	Name     string           // the connection's, or ""
	Proposal value.Value      // the route that detection found, for the boot stack
	Clock    func() time.Time // nil is the real one
	OnNow    func(time.Time)  // if not nil, is told what Now returns

	// Of the phases that no client raises.
	Subject string // a message's topic, a timer's name, or the reason for a close
	Message string
	JSON    bool // whether Message is a value's JSON
}

// Phase is what raised an event.
type Phase uint8

// The phases. A handler's own events count as PhaseLine.
const (
	PhaseLine Phase = iota
	PhaseConnect
	PhaseMessage
	PhaseTimer
	PhaseClose
)

var phaseNames = []string{"line", "connect", "message", "timer", "close"}

// String returns @tcp.phase.
func (p Phase) String() string { return phaseNames[p] }

// PhaseNamed is the reverse of String.
func PhaseNamed(name string) (_ Phase, ok bool) {
	i := slices.Index(phaseNames, name)
	return Phase(i), i >= 0
}

// InPhase reports whether @tcp.phase is p.
func (e *Event) InPhase(p Phase) bool { return e.Phase == p && e.Source == "tcp" }

// Now returns the time that rules are to see.
func (e *Event) Now() time.Time {
	clock := e.Clock
	if clock == nil {
		clock = time.Now
	}
	now := clock()
	if e.OnNow != nil {
		e.OnNow(now)
	}
	return now
}

// Progress is what a run learns as it goes.
type Progress struct {
	// The engine keeps these up to date.
	TTL  int64 // negative for no limit
	Fuel int64

	// The facts that take work are computed once, and are missing until then.
	encoded, words value.Value
	parsed         value.Value // the line or the message, as JSON
	parseErr       error
	readAsJSON     bool // whether a rule has read @client.json

	failure   value.Value
	unstamped bool // whether a rule has deleted ._ts
}

// Failure returns @error.
func (p *Progress) Failure() value.Value { return p.failure }

// Fail sets @error.
func (p *Progress) Fail(failure value.Value) { p.failure = failure }

// NotJSON returns why a rule that read @client.json found none, or nil.
func (p *Progress) NotJSON() error {
	if p.readAsJSON {
		return p.parseErr
	}
	return nil
}

const byteOrderMark = "\ufeff"

func trimMark(line []byte) []byte {
	if len(line) >= len(byteOrderMark) && string(line[:len(byteOrderMark)]) == byteOrderMark {
		return line[len(byteOrderMark):]
	}
	return line
}

func trimLineEnd(line []byte) []byte {
	if n := len(line); n > 0 && line[n-1] == '\n' {
		if n > 1 && line[n-2] == '\r' {
			return line[:n-2]
		}
		return line[:n-1]
	}
	return line
}

// JSONText returns what @client.json is parsed from. Any line may begin with a
// byte-order mark, as one does where two files were joined.
func (e *Event) JSONText() []byte {
	if e.Framing != nil {
		return trimMark(e.Framing.Content(e.Body))
	}
	return trimMark(e.Body)
}

// ParseJSON parses text, remembering the result if that is the line, so that the line
// is parsed once however many rules ask.
func (e *Envelope) ParseJSON(text []byte) (value.Value, error) {
	line := e.JSONText()
	if len(text) < len(line) {
		line = trimLineEnd(line)
	}
	if len(text) == 0 || !bytes.Equal(text, line) {
		return e.Arena.Parse(text)
	}
	v := e.parseLine(line)
	return v, e.parseErr
}

// parseLine parses the JSONText, once for a run. It gives a missing value if that is not JSON.
func (e *Envelope) parseLine(line []byte) value.Value {
	if !e.parsed.Exists() && e.parseErr == nil {
		e.parsed, e.parseErr = e.Arena.Parse(line)
	}
	return e.parsed
}

func (e *Envelope) json() value.Value {
	if len(e.Body) == 0 {
		return value.Value{}
	}
	e.readAsJSON = true
	return e.parseLine(e.JSONText())
}

func (e *Envelope) body() value.Value {
	if len(e.Body) > 0 && !e.encoded.Exists() {
		e.encoded = e.Arena.Base64(e.Body)
	}
	return e.encoded
}

func (e *Envelope) bytes() value.Value {
	if len(e.Body) == 0 {
		return value.Value{}
	}
	return e.Arena.Borrow(e.Body)
}

// args makes the list of a command's words once, however many rules read it.
func (e *Envelope) args() value.Value {
	if e.words.Exists() || !e.Framing.IsCommand(e.Body) {
		return e.words
	}
	count, scratch := framing.WordsRoom(e.Body)
	if scratch > 0 {
		e.Arena.Charge(scratch)
	}
	items := e.Arena.List(count)
	for word := range framing.Words(e.Body) {
		items = e.Arena.Append(items, e.Arena.Borrow(word))
	}
	e.words = e.Arena.Words(items)
	return e.words
}

func (e *Envelope) text() value.Value {
	if len(e.Body) == 0 {
		return value.Value{}
	}
	if e.Framing != nil {
		return e.Arena.Borrow(e.Framing.Content(e.Body))
	}
	text := trimLineEnd(e.Body)
	if e.First {
		text = trimMark(text)
	}
	return e.Arena.Borrow(text)
}

func (e *Envelope) phase() value.Value {
	if e.Source != "tcp" {
		return value.Value{}
	}
	return value.NewString(e.Phase.String())
}

// subjectOf makes a fact of the Subject of one phase.
func subjectOf(phase Phase) fact {
	return func(e *Envelope) value.Value {
		if e.Phase != phase {
			return value.Value{}
		}
		return observed(e.Subject)
	}
}

// message parses a value once, in the place of the line that this run does not have.
func (e *Envelope) message() value.Value {
	switch {
	case e.Phase != PhaseMessage:
		return value.Value{}
	case !e.JSON:
		return value.NewString(e.Message)
	case !e.parsed.Exists() && e.parseErr == nil:
		e.parsed, e.parseErr = e.Arena.ParseStored(e.Message) // what is not JSON is missing
	}
	return e.parsed
}

func (e *Envelope) ttl() value.Value {
	if e.TTL < 0 {
		return value.Value{}
	}
	return value.NewInt(e.TTL)
}

func (e *Envelope) timestamp() value.Value {
	if e.unstamped {
		return value.Value{}
	}
	started := e.Started.Time()
	if e.Clock != nil {
		started = e.Clock()
	}
	return e.Arena.String(started.UTC().AppendFormat(e.Arena.Buffer(32), time.RFC3339))
}

func (e *Envelope) runID() value.Value {
	return e.Arena.String(AppendRunID(e.Arena.Buffer(64), e.Conn.ID, e.Seq))
}
