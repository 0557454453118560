package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

var (
	errStateNotObject = errors.New("@tcp.res.state was refused, and the reply with it: it must be an object; write to a key under it, such as @tcp.res.state.user")
	errUnknownAction  = errors.New(`@tcp.res.action was ignored, because it is neither "close" nor "starttls"`)
)

// conclude keeps the state and settings that a run has written, and reports what went wrong in it.
func (b *Batch) conclude() {
	s, m := b.session, b.machine
	if m.Env.Decided() && m.Err == nil {
		b.keep()
	}
	if m.Redacts() {
		s.redacts.Store(true)
	}
	if (m.Problems != nil || m.Env.NotJSON() != nil) && !s.tenantDeleted() {
		s.router.reportRun(m, s.redacts.Load())
	}
}

// keep takes the state, the settings, the name, the topics, the timers and the answer, or none of them.
func (b *Batch) keep() {
	s, m := b.session, b.machine
	if m.Action() == engine.Unknown {
		m.Note(engine.Problem{Kind: errlog.Verdict, Err: errUnknownAction})
	}
	settings, settingsErr := s.nextSettings(m)
	changes, changesErr := s.changesOf(m)
	err := cmp.Or(settingsErr, changesErr)
	if state := m.Env.Slot(envelope.State); err == nil && !state.IsNull() {
		err = s.remember(state)
	}
	if err != nil {
		m.Note(engine.Problem{Kind: kindOfRefusal(err), Err: err})
		m.Withdraw(err, cmp.Or(settings, s.Settings()).Raw)
		return
	}
	s.settings.Store(settings)
	s.rename(m)
	if changes != nil {
		if heard := s.mailbox.Load().Apply(*changes); heard != nil {
			b.pause()
			awaitFleet(m.Context, heard)
		}
	}
	b.answerCall()
}

func kindOfRefusal(err error) errlog.Kind {
	if errors.Is(err, held.ErrNoRoom) {
		return errlog.Memory
	}
	return errlog.Verdict
}

// remember merges a run's changes into the connection's state, by top-level key.
// It takes them all, or returns why it took none.
func (s *Session) remember(changes value.Value) error {
	if changes.Kind() != value.Object {
		return errStateNotObject
	}
	limit := s.router.options.MaxStateBytes
	// Size is an estimate, so it only screens out what is not worth encoding.
	if changes.Size()/16 <= limit {
		members := slices.Clone(s.state.Members())
		for _, m := range changes.Keep().Members() {
			if m.Value.IsNull() {
				m.Value = value.Value{}
			}
			members = append(members, m)
		}
		if next := value.NewObject(members...); next.FitsJSON(limit) {
			return s.keepState(next)
		}
	}
	return fmt.Errorf("@tcp.res.state was refused, and the reply with it: a connection's state may be %d bytes of JSON; keep less, or raise --tcp-max-state-bytes", limit)
}

var errStateNoRoom = fmt.Errorf("@tcp.res.state was refused, and the reply with it: %w", held.ErrNoRoom)

// keepState makes state the connection's, if the node has room for it.
func (s *Session) keepState(state value.Value) error {
	bytes := footprintOf(state)
	if bytes > s.stateBytes && !s.hold.TryGrow(bytes-s.stateBytes) {
		return errStateNoRoom
	}
	s.hold.Shrink(s.stateBytes - bytes)
	s.state = state
	s.stateBytes = bytes
	return nil
}

func footprintOf(state value.Value) int {
	const grain = 1 << 10 // so that a small state costs no look at the Hold
	return state.Footprint() / grain * grain
}
