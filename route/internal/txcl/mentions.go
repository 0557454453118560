package txcl

import (
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// failurePaths are where a run's latest failure shows.
var failurePaths = []value.Path{envelope.At("error"), {"error"}}

// Handles reports whether a rule that fires after a failure has dealt with it: it mentions @error,
// .error, or the path at which the failed op would have put its status. That path may be nil.
func (r *Rule) Handles(status value.Path) bool {
	return slices.ContainsFunc(r.mentions, func(path value.Path) bool {
		return slices.ContainsFunc(failurePaths, path.HasPrefix) || status != nil && path.HasPrefix(status)
	})
}

// Mentions returns how many paths Handles looks at.
func (r *Rule) Mentions() int { return len(r.mentions) }

// mentionsOf returns the paths that a rule reads or deletes, and any part of .error that it writes.
func mentionsOf(tree *syntax.Rule, op *builtin.Op) (paths []value.Path) {
	read := func(e syntax.Expr) {
		for node := range syntax.All(e) {
			if path, ok := node.(*syntax.Path); ok {
				paths = append(paths, path.Keys)
			}
		}
	}
	read(tree.When)
	for _, a := range slices.Concat(tree.Set, tree.With, tree.Emit, slices.Concat(tree.SetAfter...)) {
		read(a.Value)
	}
	for _, pick := range tree.Picks() {
		read(pick.Source)
		read(pick.Default)
	}
	for _, a := range tree.Emit {
		if a.Target.Keys.HasPrefix(deletePath) {
			paths = append(paths, pathsNamedBy(a.Value)...)
		} else if a.Target.Keys[0] == "error" {
			paths = append(paths, a.Target.Keys)
		}
	}
	for _, a := range tree.With {
		if op != nil && op.Option(a.Target.Keys[0]) != nil && op.Option(a.Target.Keys[0]).Type == builtin.SourcePath {
			paths = append(paths, pathsNamedBy(a.Value)...)
		}
	}
	return paths
}

// pathsNamedBy returns the path strings that are written out in a value.
func pathsNamedBy(e syntax.Expr) (paths []value.Path) {
	for literal := range literals(e) {
		paths = append(paths, hinted(literal.Value)...)
	}
	return paths
}
