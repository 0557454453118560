package lint

import (
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/builtin/pack"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// shape is what is known of one value that an expression may give. The zero shape may be anything.
type shape struct {
	pack.Shape
	nullFrom string // the function that gives null in its place when it finds nothing, or ""
	// lacks is the name that was looked up in vain, if the value is missing because a layout has only Fields.
	lacks string
}

var (
	anything = []shape{{}}
	anyList  = pack.Shape{Element: new(pack.Shape)}
)

// member returns the shape of what a key or a position leads to.
func (s shape) member(key string) shape {
	field, found := s.Fields[key]
	switch {
	case s.lacks != "":
		return s
	case found:
		return shape{Shape: field}
	case s.Fields != nil:
		return shape{Shape: s.Shape, lacks: key}
	case value.IsPosition(key):
		return s.element()
	}
	return shape{}
}

func (s shape) element() shape {
	if s.Element == nil || s.lacks != "" {
		return shape{}
	}
	return shape{Shape: *s.Element}
}

func mapShapes(shapes []shape, step func(shape) shape) []shape {
	next := make([]shape, len(shapes))
	for i, s := range shapes {
		next[i] = step(s)
	}
	return next
}

// all reports whether there are shapes, and each passes a test.
func all(shapes []shape, test func(shape) bool) bool {
	return len(shapes) > 0 && !slices.ContainsFunc(shapes, func(s shape) bool { return !test(s) })
}

// site is where an expression stands.
type site struct {
	rule      *Source
	sets      []resolve.Assign // those of the rule's SET that it sees
	variables *variable        // the innermost
}

// variable is the item of a FOR.
type variable struct {
	name  string
	list  *resolve.Expr // nil if it stands for a key
	outer *variable
}

// within returns the site of a FOR's filter and result.
func (at site) within(loop *resolve.Expr) site {
	for _, name := range loop.Names {
		at.variables = &variable{name: name.Text, outer: at.variables}
	}
	at.variables.list = loop.Args[0] // the item comes last
	return at
}

// write is an assignment that reaches the envelope. Its value is nil if that is not written out, as
// for an op's result.
type write struct {
	rule  *Source
	path  value.Path
	value *resolve.Expr
}

// maxShapeDepth bounds the search for the shapes of one value.
const maxShapeDepth = 12

// shapesOf returns a shape for each value other than null that e may give.
func (l *stackLinter) shapesOf(e *resolve.Expr, at site, depth int) (shapes []shape) {
	if e == nil || depth > maxShapeDepth {
		return anything
	}
	for _, outcome := range e.Outcomes() {
		l.steps++
		if l.spent() {
			return anything
		}
		shapes = append(shapes, l.shapesOfOutcome(outcome.Unwrap(), at, depth+1)...)
	}
	return shapes
}

func (l *stackLinter) shapesOfOutcome(e *resolve.Expr, at site, depth int) []shape {
	switch {
	case e.IsNull():
		return nil
	case makesList(e), e.Is(resolve.List), e.Value.Kind() == value.Array:
		return []shape{{Shape: anyList}}
	case e.Is(resolve.Path):
		return l.shapesAt(e.Keys, at, depth)
	case e.Is(resolve.Member):
		return mapShapes(l.shapesOf(e.Args[0], at, depth), func(s shape) shape { return s.member(e.Names[0].Value.Text()) })
	case e.Is(resolve.Index):
		return mapShapes(l.shapesOf(e.Args[0], at, depth), shape.element)
	case e.Is(resolve.Variable):
		for v := at.variables; v != nil; v = v.outer {
			if v.name == e.Text {
				at.variables = v.outer
				return mapShapes(l.shapesOf(v.list, at, depth), shape.element)
			}
		}
	case e.Is(resolve.Call) && e.Func != nil:
		return []shape{l.shapeOfCall(e, at)}
	}
	return anything
}

func (l *stackLinter) shapeOfCall(call *resolve.Expr, at site) (s shape) {
	l.spendOn(call)
	if pattern := call.Pattern(); call.Func.Lenient || pattern != nil && call.Func.MayGiveNull && !l.testsPattern(at.rule.When, pattern) {
		s.nullFrom = call.Op
	}
	if call.Func.Gives == builtin.List {
		s.Shape = anyList
	}
	if call.Func.Gives != builtin.Object || call.Func.Param(0).Type != builtin.Layout || len(call.Args) == 0 {
		return s
	}
	text := stringOf(call.Args[0])
	known, found := l.layouts[text]
	if !found {
		if layout, err := pack.Compile(text, pack.ToUnpack); err == nil && text != "" {
			known = layout.Shape()
		}
		l.layouts[text] = known
	}
	s.Shape = known
	return s
}

var groupMarks = strings.NewReplacer("(?:", "", "(", "", ")", "")

// testsPattern reports whether a condition matches against a pattern, its groups aside.
func (l *stackLinter) testsPattern(when, pattern *resolve.Expr) bool {
	l.spendOn(when)
	wanted := groupMarks.Replace(pattern.Value.Text())
	for test := range when.Find(resolve.Test, resolve.Call) {
		if other := test.Pattern(); other != nil && groupMarks.Replace(other.Value.Text()) == wanted {
			return true
		}
	}
	return false
}

// shapesAt returns the shapes of all that the stack may put at a path.
func (l *stackLinter) shapesAt(path value.Path, at site, depth int) (shapes []shape) {
	if l.comesUnwritten(path[0]) {
		return anything
	}
	add := func(target value.Path, e *resolve.Expr, from site) {
		l.steps++
		switch {
		case path.HasPrefix(target):
			found := l.shapesOf(e, from, depth)
			l.steps += len(found) * len(path)
			for _, key := range path[len(target):] {
				found = mapShapes(found, func(s shape) shape { return s.member(key) })
			}
			shapes = append(shapes, found...)
		case target.HasPrefix(path):
			shapes = append(shapes, shape{})
		}
	}
	if l.spent() {
		return anything
	}
	for i, set := range at.sets {
		add(set.Target.Keys, set.Value, site{rule: at.rule, sets: at.sets[:i]})
	}
	for _, w := range l.writesTo[path[0]] {
		if l.precedes(w, at.rule) {
			add(w.path, w.value, site{rule: w.rule, sets: w.rule.Set})
		}
	}
	return shapes
}

// precedes reports whether a rule may see a write.
func (l *stackLinter) precedes(w write, r *Source) bool {
	return w.rule.Scope < r.Scope || l.returns || w.rule == r && (w.value == nil || len(r.SetAfter) > 0)
}

// comesUnwritten reports whether a top-level key may get a value from anything but the stack's known writes.
func (l *stackLinter) comesUnwritten(key string) bool {
	return key == envelope.Reserved || key == envelope.Timestamp || key == "error" || l.writesAnything || l.mergesResponses && !value.IsPrivate(key)
}
