package lint

import (
	"slices"
	"strconv"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// maxAssigns bounds the assignments of a clause that are compared with each other.
const maxAssigns = 256

// assignments warns of those that do something other than replace their target.
func (l *linter) assignments() {
	sets := l.Set[:min(len(l.Set), maxAssigns)]
	for i, a := range sets {
		isSet := slices.ContainsFunc(sets[:i], func(earlier resolve.Assign) bool { return earlier.Target.Keys.HasPrefix(a.Target.Keys) })
		if isSet || isArithmeticOn(a.Value, a.Target.Keys) {
			l.Warnf(a.Target.Pos, "SET only fills a missing path, so this does not change %.60s; give the new value another name", envelope.FormatPath(a.Target.Keys))
		}
	}
	if len(l.Errors) > 0 { // a setting has been refused, which says enough
		return
	}
	emits := l.Emit[:min(len(l.Emit), maxAssigns)]
	for i, a := range emits {
		if l.isInView(a.Target.Keys) {
			continue
		}
		if isListFrom(a.Value.Unwrap(), a.Target.Keys) {
			l.Warnf(a.Target.Pos, appendsWarning, envelope.FormatPath(a.Target.Keys))
		}
		l.position(emits, i)
	}
}

func isPath(e *resolve.Expr, path value.Path) bool {
	e = e.Unwrap()
	return e.Is(resolve.Path) && slices.Equal(e.Keys, path)
}

func isArithmeticOn(e *resolve.Expr, path value.Path) bool {
	e = e.Unwrap()
	return e.Is(resolve.Call) && e.Func.Operator != "" && e.Func.Operator != builtin.Format &&
		slices.ContainsFunc(e.Args, func(arg *resolve.Expr) bool { return isPath(arg, path) })
}

const appendsWarning = "lists are joined when they merge, so this appends to %.60s; EMIT the new list under another name"

// makesList reports whether e is a comprehension that gives a list, and not an object.
func makesList(e *resolve.Expr) bool { return e.Is(resolve.For) && len(e.Args) == 3 }

// isListFrom reports whether e makes a list from the list at a path. With a key, it may go through an object.
func isListFrom(e *resolve.Expr, path value.Path) bool {
	return makesList(e) && len(e.Names) == 1 && isPath(e.Args[0], path)
}

// appends warns of the other ways to rework a list in its place, where the stack shows that it is one.
func (l *stackLinter) appends(r *Source, a resolve.Assign) {
	e, path := a.Value.Unwrap(), a.Target.Keys
	reworks := makesList(e) && len(e.Names) > 1 || e.Is(resolve.Call) && e.Func.Reworks && len(e.Args) > 0
	if reworks && isPath(e.Args[0], path) && all(l.shapesAt(path, site{rule: r}, 0), func(s shape) bool { return s.Element != nil && s.lacks == "" }) {
		r.warnUnless(path[0], a.Target.Pos, appendsWarning, envelope.FormatPath(path))
	}
}

// isInView reports whether the rule's SET or its op may be what puts a value at a path, or above it.
func (l *linter) isInView(path value.Path) bool {
	if path[0] != envelope.Reserved && slices.Contains(l.Views, path[0]) {
		return true
	}
	results, computed := resultsOf(l.Rule)
	mergesResponse := l.Op != nil && l.Op.Requests && !l.Gives("into")
	return computed || mergesResponse || path.Related(results)
}

// position warns of a number in a target that makes a list with a gap.
func (l *linter) position(emits []resolve.Assign, index int) {
	target, earlier := emits[index].Target, emits[:index]
	for i, key := range target.Keys {
		n, err := strconv.Atoi(key)
		if i == 0 || err != nil || n <= 0 || !value.IsPosition(key) {
			continue
		}
		list := target.Keys[:i]
		inList := func(a resolve.Assign) bool { return a.Target.Keys.HasPrefix(list) }
		isList := func(a resolve.Assign) bool { return list.HasPrefix(a.Target.Keys) }
		if slices.ContainsFunc(earlier, inList) || slices.ContainsFunc(earlier, isList) || slices.ContainsFunc(emits, startsList(list)) {
			continue
		}
		l.Warnf(target.Pos, `a number in a path is a position, so this makes %.60s a list of %d; for a key, write %.60[1]s = {"%[3]d": …}`, envelope.FormatPath(list), n+1, n)
		return
	}
}

// startsList returns a test for an assignment to the first element of a list.
func startsList(list value.Path) func(resolve.Assign) bool {
	first := append(slices.Clone(list), "0")
	return func(a resolve.Assign) bool { return a.Target.Keys.HasPrefix(first) }
}

// resultsOf returns where a rule's op puts its results, and whether a further path is known only at run time.
func resultsOf(r *resolve.Rule) (paths []value.Path, computed bool) {
	if r.Op == nil {
		return nil, false
	}
	for _, option := range r.Op.Options {
		given := r.Option(option.Name)
		switch path := envelope.ParsePath(stringOf(given)); {
		case option.Type != builtin.TargetPath:
		case path != nil:
			paths = append(paths, path)
		case given != nil:
			computed = true
		case option.Default != nil:
			paths = append(paths, option.Default)
		}
	}
	return paths, computed
}
