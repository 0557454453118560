package txcl

import (
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/lint"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

var (
	statePath    = envelope.At("tcp.state")
	newStatePath = envelope.State.Path
)

// followKeys adds to the stack's Hints each path that a cipher's key is made from, through any
// assignments. A run that only stores such a value must conceal it too.
func (b *builder) followKeys(rules []*lint.Source) error {
	hints := &b.stack.Hints
	if len(hints.Keys) == 0 {
		return nil
	}
	var assigns []resolve.Assign
	for _, rule := range rules {
		assigns = append(append(assigns, rule.Set...), rule.Writes()...)
		for _, pick := range rule.Picks {
			assigns = append(assigns, resolve.Assign{Target: pick.Target, Value: pick.Source})
		}
	}
	for i := 0; i < len(hints.Keys); i++ { // which grows, up to maxHints
		if err := b.options.pause(); err != nil {
			return err
		}
		key := hints.Keys[i]
		if key.HasPrefix(statePath) { // the run that stores a key writes it under another path
			hints.Join(Hints{Keys: []value.Path{slices.Concat(newStatePath, key[len(statePath):])}})
		}
		for _, a := range assigns {
			if key.HasPrefix(a.Target.Keys) {
				sources := keySources(a.Value, key[len(a.Target.Keys):])
				hints.Join(Hints{Keys: slices.DeleteFunc(sources, isEventFact)})
			}
		}
	}
	return nil
}

// keySources returns the paths that a key is made from, if it lies at inner in the value of e.
// A stack's function that takes one argument is taken to convert it.
func keySources(e *resolve.Expr, inner value.Path) []value.Path {
	paths := sourcesOf(e, inner)
	for call := range e.Find(resolve.DefCall) {
		if len(call.Args) == 1 {
			paths = append(paths, sourcesOf(call.Args[0], nil)...)
		}
		paths = append(paths, slices.DeleteFunc(call.Paths(), isEventFact)...)
	}
	return paths
}

// sourcesOf is keySources, less what only the body of a stack's function could tell.
func sourcesOf(e *resolve.Expr, inner value.Path) (paths []value.Path) {
	for _, outcome := range e.Outcomes() {
		switch outcome = outcome.Unwrap(); outcome.Kind {
		case resolve.Path:
			paths = append(paths, slices.Concat(outcome.Keys, inner))
		case resolve.Member, resolve.Index:
			paths = append(paths, sourcesOf(outcome.Args[0], nil)...)
		case resolve.Object:
			for i, name := range outcome.Names {
				if len(inner) > 0 && name.Value.Is(inner[0]) {
					paths = append(paths, sourcesOf(outcome.Args[i], inner[1:])...)
				}
			}
		case resolve.For, resolve.List:
			paths = append(paths, slices.DeleteFunc(outcome.Paths(), isEventFact)...)
		case resolve.Call:
			paths = append(paths, argumentSources(outcome)...)
		}
	}
	return paths
}

// argumentSources returns the paths that a function makes a key from. One that takes a single
// argument converts it, as &unhex does. Any other may take just a part, and the rest of a client's
// message is still worth showing.
func argumentSources(call *resolve.Expr) (paths []value.Path) {
	for _, arg := range call.Args {
		paths = append(paths, sourcesOf(arg, nil)...)
	}
	if len(call.Args) > 1 {
		return slices.DeleteFunc(paths, isEventFact)
	}
	return paths
}

// isEventFact reports whether a path is under @, and no part of the connection's state.
func isEventFact(path value.Path) bool {
	return path.HasPrefix(value.Path{envelope.Reserved}) && !path.HasPrefix(statePath) && !path.HasPrefix(newStatePath)
}
