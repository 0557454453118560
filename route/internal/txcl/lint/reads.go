package lint

import (
	"maps"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/builtin/pack"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// reads warns of what a rule reads in vain, or takes for something else.
func (l *stackLinter) reads(r *Source) {
	clear(l.warnedOf)
	l.condition(r.When, site{rule: r})
	l.read(r.When, site{rule: r})
	for i, a := range r.Set {
		l.read(a.Value, site{rule: r, sets: r.Set[:i]})
	}
	for i, a := range r.Emit {
		l.readsOwnOutput(r, a.Value, r.Emit[:i])
		l.appends(r, a)
	}
	for _, e := range r.Values()[len(r.Set):] {
		l.read(e, site{rule: r, sets: r.Set})
	}
}

// read checks an expression, which may be nil, and all that is in it.
func (l *stackLinter) read(e *resolve.Expr, at site) {
	if e == nil || l.spent() {
		return
	}
	switch e.Kind {
	case resolve.Path:
		l.unwritten(e, at)
		l.lacking(e, at)
	case resolve.Member:
		if l.lacking(e, at) {
			return
		}
	case resolve.Exists:
		l.existence(e, at)
	case resolve.And, resolve.Or, resolve.Not:
		for _, term := range e.Args {
			l.condition(term, at)
		}
	case resolve.For:
		l.read(e.Args[0], at)
		at = at.within(e)
		l.condition(e.Args[1], at)
		for _, arg := range e.Args[1:] {
			l.read(arg, at)
		}
		return
	}
	for _, arg := range e.Args {
		l.read(arg, at)
	}
}

// warnOf warns of something that an expression reads, which holds only if no other stack writes that.
func (r *Source) warnOf(e *resolve.Expr, format string, args ...any) {
	var key string
	if paths := e.Paths(); len(paths) > 0 {
		key = paths[0][0]
	}
	r.warnUnless(key, e.Pos, format, args...)
}

// condition warns of a layout's number that is used as a condition.
func (l *stackLinter) condition(e *resolve.Expr, at site) {
	e = e.Unwrap()
	if e.Is(resolve.Path, resolve.Member, resolve.Index, resolve.Variable) && all(l.shapesOf(e, at, 0), func(s shape) bool { return s.Number }) {
		at.rule.warnOf(e, "%.60s is a number, and only true holds as a condition; write %.60[1]s != 0", e.Text)
	}
}

// existence warns of a test that takes a function's null for a find.
func (l *stackLinter) existence(test *resolve.Expr, at site) {
	e := test.Args[0]
	shapes := l.shapesOf(e, at, 0)
	if all(shapes, func(s shape) bool { return s.nullFrom != "" }) && !l.comparesWithNull(at.rule.When, e) {
		at.rule.warnOf(test, "%.60s exists even when %s has given null; write %.60[1]s != null", e.Text, shapes[0].nullFrom)
	}
}

func (l *stackLinter) comparesWithNull(when, e *resolve.Expr) bool {
	l.spendOn(when)
	for test := range when.Find(resolve.Test) {
		if test.Args[0].Text == e.Text && test.Args[1].IsNull() {
			return true
		}
	}
	return false
}

// lacking warns of a field that no layout gives, and reports whether it has.
func (l *stackLinter) lacking(e *resolve.Expr, at site) bool {
	shapes := l.shapesOf(e, at, 0)
	if !all(shapes, func(s shape) bool { return s.lacks != "" }) {
		return false
	}
	fields := map[string]pack.Shape{}
	for _, s := range shapes {
		maps.Copy(fields, s.Fields)
	}
	names := slices.Sorted(maps.Keys(fields))
	hint := syntax.Suggest("", shapes[0].lacks, names).Or("; add it, or read " + builtin.Either(names))
	hint.Fix.From = e.Pos + syntax.Pos(strings.LastIndex(e.Text, shapes[0].lacks))
	at.rule.warnOf(e, "%.60s is always missing, since its layout has no field %.40s%.200s", e.Text, shapes[0].lacks, hint)
	return true
}

// shortKey is the length up to which two keys may well differ in one letter on purpose.
const shortKey = 3

// unwritten warns of a key that nothing gives a value. Where a run may come from another stack,
// which need not be in sight, it takes a likely misspelling.
func (l *stackLinter) unwritten(e *resolve.Expr, at site) {
	key, r := e.Keys[0], at.rule
	set := slices.ContainsFunc(at.sets, func(a resolve.Assign) bool { return a.Target.Keys[0] == key })
	if set || l.writesTo[key] != nil || l.comesUnwritten(key) || l.mergesResponses || l.warnedOf[key] {
		return
	}
	l.warnedOf[key] = true
	l.steps += (len(l.keys)+len(at.sets))*min(len(key), maxKeyBytes) + len(l.rules)
	near := syntax.Closest(key[:min(len(key), maxKeyBytes)], l.keysSeenFrom(at))
	setsIt := func(other *Source) bool { return slices.Contains(other.Views, key) }
	switch name := envelope.FormatPath(e.Keys[:1]); {
	case near != "" && len(key) > shortKey:
		r.warnOf(e, "no rule writes %.60s%s", name, syntax.DidYouMean(name, envelope.FormatPath([]string{near})))
	case !l.alone:
	case slices.ContainsFunc(l.rules, setsIt):
		r.warnOf(e, "no rule writes %.60s, and only the clauses that follow a SET in its own rule see it; EMIT it in an earlier scope", name)
	default:
		r.warnOf(e, "no rule writes %.60s; EMIT it in an earlier scope, or read the message, as in @client.json%.60[1]s", name)
	}
}

// keysSeenFrom returns the top-level keys that may have a value at a site.
func (l *stackLinter) keysSeenFrom(at site) (keys []string) {
	for _, key := range l.keys {
		if l.precedes(l.writesTo[key][0], at.rule) {
			keys = append(keys, key)
		}
	}
	for _, set := range at.sets {
		keys = append(keys, set.Target.Keys[0])
	}
	return keys
}

// maxKeyBytes bounds a key that is compared for its spelling.
const maxKeyBytes = 64

// readsOwnOutput warns of a value that reads what only the earlier assignments of its EMIT write.
func (l *stackLinter) readsOwnOutput(r *Source, e *resolve.Expr, earlier []resolve.Assign) {
	for read := range e.Find(resolve.Path) {
		l.steps += len(earlier)
		if l.spent() {
			return
		}
		i := slices.IndexFunc(earlier, func(a resolve.Assign) bool { return read.Keys.HasPrefix(a.Target.Keys) })
		if i < 0 || l.isThere(read.Keys, r) {
			continue
		}
		// An EMIT that swaps or updates shows that its author expects the old value.
		l.spendOn(earlier[i].Value)
		if !l.alone && earlier[i].Value.Is(resolve.Path, resolve.Call) && slices.ContainsFunc(earlier[i].Value.Paths(), r.emits) {
			continue
		}
		r.warnOf(read, "EMIT does not see its own assignments, so %.60s is null here; give the value a name with SET first, and EMIT that", read.Text)
		return
	}
}

func (r *Source) emits(path value.Path) bool { return path.Related(r.writes) }

// isThere reports whether a path may have a value when a rule's EMIT reads it.
func (l *stackLinter) isThere(path value.Path, r *Source) bool {
	if path.HasPrefix(verdictsPath) {
		return l.writesAnything || l.isWritten(path, r)
	}
	return l.comesUnwritten(path[0]) || l.isWritten(path, r)
}

var verdictsPath = envelope.At("tcp.res")

func (l *stackLinter) isWritten(path value.Path, r *Source) bool {
	l.steps += len(l.writesTo[path[0]]) + len(r.Set)
	related := func(other value.Path) bool { return path.HasPrefix(other) || other.HasPrefix(path) }
	return slices.ContainsFunc(r.Set, func(a resolve.Assign) bool { return related(a.Target.Keys) }) ||
		slices.ContainsFunc(l.writesTo[path[0]], func(w write) bool { return related(w.path) && l.precedes(w, r) })
}
