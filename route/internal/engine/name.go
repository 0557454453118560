package engine

import (
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/txcl"
)

// screenName looks at a rule that names the connection, while what it has SET can still be read.
func (m *Machine) screenName(f *txcl.Frame) {
	m.secretName = m.secretName || m.reveals(func(hints *txcl.Hints) bool {
		name := f.Output().At(envelope.Name.Path)
		hints.Add(f.Option("redact"), f.Option("omit"))
		return name.Exists() && trace.Reveals(name.Text(), hints, f.Query)
	})
}

// NameIsRedacted reports whether a name that the latest run has written holds what its stacks redact or omit.
func (m *Machine) NameIsRedacted(name string) bool {
	return m.secretName || m.Redacts() && m.reveals(func(hints *txcl.Hints) bool {
		return trace.Reveals(name, hints, m.Env.Query)
	})
}

// reveals runs test under a budget of its own. A test that runs out of that counts as true.
func (m *Machine) reveals(test func(*txcl.Hints) bool) (found bool) {
	var hints txcl.Hints
	for _, stack := range m.redacting {
		hints.Join(stack.Hints)
	}
	budget, progress := m.budget, m.Env.Progress
	err := m.Env.Arena.Aside(&budget, func() { found = test(&hints) })
	m.Env.Progress, m.large = progress, true
	return found || err != nil
}
