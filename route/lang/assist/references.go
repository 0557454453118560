package assist

import "github.com/txco/txco/route/internal/txcl/syntax"

// Reference is a place where a function or a key is named.
type Reference struct {
	File int // its index among the stack's texts
	Span
	// Defines says that this is the function's DEF, or that it writes the key, what holds it, or a part of it.
	Defines bool
}

// References returns each place in the stack that names the function or the key at an offset.
func (s *Stack) References(offset int) (found []Reference) {
	t := s.asked.at(offset)
	if t.is(syntax.FunctionClass) {
		for _, name := range s.calls(t.Value) {
			found = append(found, Reference{name.decl.file.index, name.span(), name == name.decl.name})
		}
		return found
	}
	path := t.path()
	if len(path) == 0 {
		return nil
	}
	path = asRead(t.upTo(path, offset))
	for _, m := range s.mentions()[path[0]] {
		if m.seenFrom(t.decl) && (m.path.HasPrefix(path) || m.writes && path.HasPrefix(m.path)) {
			found = append(found, Reference{m.decl.file.index, m.span(), m.writes})
		}
	}
	return found
}
