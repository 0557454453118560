package route

import (
	"cmp"
	"errors"
	"time"

	"github.com/txco/txco/route/framing"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
)

var (
	errNoStartTLS = errors.New(`@tcp.res.action = "starttls" was refused, and the reply with it: the connection has TLS already, or its listener lacks ;starttls; test @tcp.tls.enabled, or add ;tls;starttls to the listener`)
	errUnanswered = errors.New("a rule failed and no later one answered for it, which closes a raw connection; reply from a rule that tests @error")
)

// Settings are what a stack has chosen for a connection. The zero value is lines that are answered
// in JSON.
type Settings struct {
	// Framing cuts the messages. Nil is lines.
	Framing *framing.Framing
	// Raw forbids writing anything but what the rules send.
	Raw bool
	// Idle, if not zero, is the idle timeout that the stack asks for.
	Idle time.Duration
	// MessageEvents and CloseEvent say that the stack wants runs of those phases.
	MessageEvents, CloseEvent bool
	// Name is what operators find the connection by, or "".
	Name string

	frame string // what Framing was made from, as JSON
}

// defaultSettings are those of a connection whose rules have set none.
var defaultSettings = new(Settings)

// Settings returns what the rules have chosen for the connection. It must not be changed.
func (s *Session) Settings() *Settings { return s.settings.Load() }

// Secured records the handshake of a connection that began plain.
func (s *Session) Secured(observed TLS) {
	s.mu.Lock()
	defer s.mu.Unlock()
	observed.describe(&s.facts)
}

// nextSettings returns the connection's settings with a run's verdicts applied.
func (s *Session) nextSettings(m *engine.Machine) (*Settings, error) {
	if m.Action() == engine.StartTLS && (!s.mayStartTLS || s.facts.TLS) {
		return nil, errNoStartTLS
	}
	current := s.Settings()
	frame, raw, idle := m.Env.Slot(envelope.Frame), m.Env.Slot(envelope.Raw), m.Env.Slot(envelope.Idle)
	events := m.Env.Slot(envelope.Events)
	if frame.IsNull() && raw.IsNull() && idle.IsNull() && events.IsNull() {
		return current, nil
	}
	next := *current
	var frameErr, rawErr, idleErr, eventsErr error
	if !frame.IsNull() {
		next.Framing, frameErr = envelope.ParseFrame(frame)
	}
	if !frame.IsNull() && frameErr == nil {
		next.frame = string(storedJSON(frame))
	}
	if !raw.IsNull() {
		next.Raw, rawErr = envelope.ParseRaw(raw)
	}
	if !idle.IsNull() {
		next.Idle, idleErr = envelope.ParseIdle(idle)
	}
	if !events.IsNull() {
		next.MessageEvents, next.CloseEvent, eventsErr = envelope.ParseEvents(events)
	}
	next.Raw = next.Raw || next.Framing.Raw()
	return &next, cmp.Or(frameErr, rawErr, idleErr, eventsErr)
}

// unanswerable returns why a raw connection must close after a run that did not go
// well, since its client would wait for a reply or misread the next. Otherwise it is nil.
func unanswerable(m *engine.Machine) error {
	switch {
	case m.Env.Phase == envelope.PhaseClose: // it has closed already
	case m.Status == engine.Exhausted:
		return ErrExhausted
	case m.Rejected, m.Status == engine.Failed && m.Env.Phase == envelope.PhaseLine && !m.Replied():
		return errUnanswered
	}
	return nil
}
