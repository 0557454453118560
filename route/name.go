package route

import (
	"fmt"
	"strings"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
)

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
	if err != nil {
		m.Note(engine.Problem{Kind: errlog.Verdict, Err: fmt.Errorf("a name was ignored: %w", err)})
		return
	}
	if name == s.Name() {
		return
	}
	next := *s.Settings()
	next.Name = strings.Clone(name)
	s.settings.Store(&next)
	m.Env.Name = next.Name
	s.router.options.Errors.Name(s.route.Tenant, s.facts.ID, next.Name)
}
