package route

import (
	"sync"
	"time"

	"github.com/txco/txco/route/internal/trace"
)

// NoteKind says what became of bytes that raised no run.
type NoteKind string

// The kinds of note.
const (
	NoteSkipped NoteKind = "skipped" // the client's bytes will never be a message
	NoteWaiting NoteKind = "waiting" // the client's bytes are a message that has yet to end
	NoteSent    NoteKind = "sent"    // a topic's message went to the client
)

// NoteInput shows the connection's watchers size bytes of the client's, which begin with data. It
// calls explain only if there is a watcher. That text may quote values, as in Report.
func (s *Session) NoteInput(kind NoteKind, size int64, data []byte, explain func() string) {
	s.traceNote(func(t *Trace) {
		t.NoteKind, t.Note = kind, explain()
		t.Size, t.LineHidden = size, s.keepsSecrets()
		if t.LineHidden {
			t.Note = conceal(t.Note)
		} else {
			t.Data = trace.Plain(data).Data
		}
	})
}

// noteSent shows the connection's watchers messages that go to the client with no run.
func (s *Session) noteSent(data []byte) {
	if len(data) == 0 || s.router.watchers.list.Load() == nil {
		return
	}
	s.traceNote(func(t *Trace) {
		t.NoteKind, t.Note = NoteSent, "passed on from a topic"
		t.SentSize, t.SentHidden = len(data), s.keepsSecrets()
		if !t.SentHidden {
			t.Sent = trace.Plain(data).Data
		}
	})
}

// keepsSecrets reports whether the connection's bytes may hold what is redacted, or a cipher's key.
// Only a run can tell which bytes those are.
func (s *Session) keepsSecrets() bool {
	stack := s.pinTo(s.router.table.Load()).stack
	return stack == nil || stack.Hints.Keyed || s.redacts.Load()
}

// traceNote shows the connection's watchers, if it has any, a note that fill completes.
func (s *Session) traceNote(fill func(*Trace)) { s.noteTo(s.watching(), fill) }

func (s *Session) noteTo(watching []watch, fill func(*Trace)) {
	if len(watching) == 0 || s.tenantDeleted() {
		return
	}
	t := Trace{
		Time: time.Now().UTC(), Conn: s.facts.ID, Name: s.Name(), Client: s.facts.Client.String(), Target: s.route.Target,
		Source: "tcp", Status: "note", Scopes: []TraceScope{}, pending: s.Pending(),
	}
	fill(&t)
	deliver(watching, t)
}

// stalls are the connections whose unfinished message has been shown to the present watchers.
type stalls struct {
	mu    sync.Mutex
	wakes map[*Session]func()
}

// Stall records that a message is unfinished, until EndStall. It reports whether the message has yet to
// be noted. That becomes true again whenever a watcher comes, and wake is then called.
func (s *Session) Stall(wake func()) (unnoted bool) {
	all := &s.router.stalls
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.wakes == nil {
		all.wakes = map[*Session]func(){}
	}
	unnoted = all.wakes[s] == nil
	all.wakes[s] = wake
	return unnoted
}

// EndStall undoes Stall.
func (s *Session) EndStall() {
	all := &s.router.stalls
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.wakes, s)
}

// wake has each stalled connection note its message again, for a new watcher.
func (all *stalls) wake() {
	all.mu.Lock()
	wakes := all.wakes
	all.wakes = nil
	all.mu.Unlock()
	for _, wake := range wakes {
		wake()
	}
}
