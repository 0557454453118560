package route

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/value"
)

// Snapshot is all that a Session has between two runs, besides its Conn. It is a stored format.
type Snapshot struct {
	Tenant string `json:"tenant"`
	Stack  string `json:"stack"`
	// These say how the route was chosen.
	Exposed     bool   `json:"exposed,omitempty"`
	ByHost      bool   `json:"by_host,omitempty"`
	Watched     bool   `json:"watched,omitempty"`
	BoundTenant string `json:"bound_tenant,omitempty"`
	BoundStack  string `json:"bound_stack,omitempty"`

	Runs     uint64          `json:"runs"`
	Messages int64           `json:"messages,omitempty"`
	Spoken   bool            `json:"spoken,omitempty"`
	Redacts  bool            `json:"redacts,omitempty"`
	State    json.RawMessage `json:"state,omitempty"`

	// Frame is as the rules wrote it.
	Frame         json.RawMessage `json:"frame,omitempty"`
	Name          string          `json:"name,omitempty"`
	Raw           bool            `json:"raw,omitempty"`
	Idle          time.Duration   `json:"idle,omitempty"`
	MessageEvents bool            `json:"message_events,omitempty"`
	CloseEvent    bool            `json:"close_event,omitempty"`

	Mailbox topics.Snapshot `json:"mailbox,omitzero"`
}

// Rest tells those who send to the connection not to wait for it, until its next run.
func (s *Session) Rest() { s.setBusy(true) }

// Leave closes a Session that no run is using, and returns what another needs to go on.
func (s *Session) Leave() Snapshot {
	route, settings := s.route, s.Settings()
	saved := Snapshot{
		Tenant: s.Owner(), Stack: route.Stack, Exposed: route.exposed, ByHost: route.byHost, Watched: route.watched,
		BoundTenant: route.binding.Tenant, BoundStack: route.binding.Stack,
		Runs: s.seq, Spoken: s.spoken, Redacts: s.redacts.Load(), State: storedJSON(s.state), Frame: json.RawMessage(settings.frame),
		Raw: settings.Raw, Idle: settings.Idle, MessageEvents: settings.MessageEvents, CloseEvent: settings.CloseEvent,
		Name: settings.Name, Messages: s.Messages(),
	}
	if s.pinTo(s.router.table.Load()).stack == nil {
		saved.Stack = "" // so that a route which has fallen stays so
	}
	if box := s.mailbox.Load(); box != nil {
		saved.Mailbox = box.Save()
	}
	s.release()
	s.account.Submit()
	return saved
}

func storedJSON(v value.Value) json.RawMessage {
	if !v.Exists() {
		return nil
	}
	return v.AppendStored(nil)
}

// Resume returns a Session that goes on from a Snapshot, with no event. It waits up to timeout for a
// stack that is being compiled. The caller must Close the Session.
func (r *Router) Resume(ctx context.Context, c Conn, saved Snapshot, timeout time.Duration) (*Session, error) {
	settings, err := saved.settings()
	if err != nil {
		return nil, err
	}
	var state value.Value
	if len(saved.State) > 0 {
		state, err = value.Heap.ParseStored(string(saved.State))
		if err != nil || state.Kind() != value.Object {
			return nil, errors.New("the connection's state is not an object")
		}
	}
	route := choice{
		Target: Target{Tenant: saved.Tenant, Stack: saved.Stack}, exposed: saved.Exposed && saved.Stack != "", byHost: saved.ByHost,
		watched: saved.Watched, binding: Target{Tenant: saved.BoundTenant, Stack: saved.BoundStack},
	}
	t, err := r.awaitStack(ctx, r.table.Load(), route.Target, timeout)
	if err != nil {
		return nil, err
	}
	if t.Tenants.Get(route.Tenant) == nil {
		return nil, ErrRerouted
	}

	s := r.newSession(t, &c, route)
	if !s.pin.counted { // It has been admitted, even if the cap is lower now.
		s.shares.Conns.Add(1)
		s.pin.counted = true
	}
	s.seq, s.spoken, s.state = saved.Runs, saved.Spoken, state.Keep()
	s.stateBytes = footprintOf(s.state)
	s.hold.Add(s.stateBytes)
	s.settings.Store(settings)
	s.messages.Store(saved.Messages)
	if saved.Redacts {
		s.redacts.Store(true)
	}
	if box := s.mailbox.Load(); box != nil {
		box.Restore(saved.Mailbox)
	}
	return s, nil
}

func (saved *Snapshot) settings() (*Settings, error) {
	settings := &Settings{frame: string(saved.Frame), Raw: saved.Raw, Idle: saved.Idle, MessageEvents: saved.MessageEvents, CloseEvent: saved.CloseEvent}
	settings.Name = saved.Name
	if *settings == *defaultSettings {
		return defaultSettings, nil
	}
	if settings.frame == "" {
		return settings, nil
	}
	frame, err := value.Heap.ParseStored(settings.frame)
	if err != nil {
		return nil, fmt.Errorf("the connection's framing: %w", err)
	}
	settings.Framing, err = envelope.ParseFrame(frame)
	return settings, err
}
