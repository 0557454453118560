package route

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
)

var errRedactedName = errors.New("@tcp.res.name holds what the stack redacts or omits, and every name is shown; name the connection by something else, such as a hash of that")

// Name returns what the rules have named the connection, or "". It may hold control characters.
func (s *Session) Name() string { return s.Settings().Name }

// Messages returns how many of the client's events have been run, as of the latest Batch to end.
func (s *Session) Messages() int64 { return s.messages.Load() }

// rename gives the connection the name that a run has written. A name serves only to find the
// connection, so a bad one is reported and costs the client nothing.
func (s *Session) rename(m *engine.Machine) {
	written := m.Env.Slot(envelope.Name)
	if written.IsNull() {
		return
	}
	name, err := envelope.ParseName(written)
	if err == nil && name != "" && name != s.Name() && m.NameIsRedacted(name) {
		err = errRedactedName
	}
	if err != nil {
		m.Note(engine.Problem{Kind: errlog.Verdict, Err: fmt.Errorf("a name was ignored: %w", err)})
		return
	}
	former := s.Name()
	if name == former {
		return
	}
	next := *s.Settings()
	next.Name = strings.Clone(name)
	s.settings.Store(&next)
	m.Env.Name = next.Name
	s.router.options.Errors.Name(s.route.Tenant, s.facts.ID, next.Name)
	if former != "" {
		s.noteRename(former)
	}
}

// noteRename tells the watchers of the connection's new name why its trace begins here. They
// have not traced the run, since the connection was another device when that began.
func (s *Session) noteRename(former string) {
	watching := slices.DeleteFunc(s.watching(), func(w watch) bool { return w.Filter.Name == "" || w.tentative })
	s.noteTo(watching, func(t *Trace) {
		t.Note = fmt.Sprintf("the connection was named %q until this moment; trace that name to see the run that renamed it", former)
	})
}
