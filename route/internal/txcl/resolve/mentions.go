package resolve

import (
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

func (r *Rule) mentions() (paths []value.Path) {
	for _, e := range append([]*Expr{r.When}, r.Values()...) {
		paths = append(paths, e.Paths()...)
	}
	addNamed := func(e *Expr) {
		for _, outcome := range e.Outcomes() {
			paths = append(paths, PathsIn(outcome.Value)...)
		}
	}
	for _, a := range r.Emit {
		if a.Target.Keys.HasPrefix(envelope.Delete.Path) {
			addNamed(a.Value)
		} else if a.Target.Keys[0] == "error" && !a.Value.IsNull() {
			paths = append(paths, a.Target.Keys)
		}
	}
	for _, a := range r.With {
		if a.Option != nil && a.Option.Type == builtin.SourcePath {
			addNamed(a.Value)
		}
	}
	return paths
}

// MaxListedPaths bounds the paths that PathsIn takes from one string.
const MaxListedPaths = 256

// PathsIn returns the paths that a value names: one, several separated by commas, or an array of them.
func PathsIn(v value.Value) (paths []value.Path) {
	for item := range v.Items() {
		paths = append(paths, PathsIn(item)...)
	}
	if v.IsString() {
		for text := range strings.SplitSeq(v.Text(), ",") {
			if path := envelope.ParsePath(strings.TrimSpace(text)); path != nil && len(paths) < MaxListedPaths {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
