package txcl

import (
	"iter"
	"slices"
	"strconv"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// linter finds what is valid but cannot do what its author meant. It reads only
// the syntax tree, and judges only what is written out there.
type linter struct {
	rule     *syntax.Rule
	op       *builtin.Op // nil for none
	handlers []string
	stored   bool
	set      map[string]bool // the "@" fields that the rule sets in its own view
	read     map[string]bool // the "@" fields that its values read
	*syntax.Findings
}

// lint adds the warnings for a rule that has no error, whose regexes are
// therefore known to be small enough to compile.
func lint(rule *syntax.Rule, op *builtin.Op, options *Options, findings *syntax.Findings) {
	l := &linter{rule, op, options.Handlers, options.Stored, map[string]bool{}, map[string]bool{}, findings}
	l.condition(rule.When)
	l.expr(rule.When)
	clear(l.read) // a WHEN does not see what SET gives
	for _, a := range rule.Set {
		l.set[fieldName(a.Target)] = true
	}
	written := slices.Concat(rule.Emit, slices.Concat(rule.SetAfter...))
	for _, a := range slices.Concat(rule.Set, rule.With, written) {
		l.expr(a.Value)
	}
	for _, pick := range rule.Picks() {
		l.expr(pick.Source)
		l.expr(pick.Default)
		if pick.Target != pick.Source {
			written = append(written, syntax.Assign{Target: pick.Target, Value: pick.Source}, syntax.Assign{Target: pick.Target, Value: pick.Default})
		}
	}
	for _, a := range written {
		l.write(a.Target.Pos, fieldName(a.Target), a.Value)
	}
	l.privateVerdicts()
	l.options()
}

func (l *linter) warnf(at syntax.Expr, format string, args ...any) {
	l.Warnf(at.Position(), format, args...)
}

// test checks a comparison, and returns the sides that are still to be checked as values.
func (l *linter) test(t *syntax.Test) []syntax.Expr {
	switch t.Op {
	case "=~", "!~":
		pattern := t.Right.(*syntax.Literal)
		l.pattern(pattern)
		if path, ok := t.Left.(*syntax.Path); ok {
			l.matched(path, pattern)
		}
		return []syntax.Expr{t.Left}
	case "==", "!=":
		l.compared(t.Left, t.Right)
		l.compared(t.Right, t.Left)
	case "in":
		if isTuple(t.Right) {
			l.warnf(t.Right, "in takes a list in square brackets, such as [1, 2]")
			return []syntax.Expr{t.Left}
		}
		l.listed(t.Left, t.Right)
	}
	return syntax.Children(t)
}

func (l *linter) listed(left, right syntax.Expr) {
	list, ok := right.(*syntax.Literal)
	if !ok {
		return
	}
	if list.Value.Kind() != value.Array {
		l.warnf(list, "in takes a list, such as [1, 2]; to look in a string, use &index or =~")
	}
	for item := range list.Value.Items() {
		l.compared(left, &syntax.Literal{Span: list.Span, Value: item})
	}
}

// expr checks an expression, which may be nil, and all that is in it.
func (l *linter) expr(e syntax.Expr) {
	if l.Full() {
		return
	}
	children := syntax.Children(e)
	switch e := e.(type) {
	case *syntax.Literal:
		l.escapes(e)
	case *syntax.Path:
		l.read[fieldName(e)] = true
		l.fact(e)
	case *syntax.Logic:
		for _, term := range e.Terms {
			l.condition(term)
		}
	case *syntax.Not:
		l.condition(e.Operand)
	case *syntax.For:
		l.condition(e.Filter)
	case *syntax.Member:
		l.member(e)
	case *syntax.Test:
		children = l.test(e)
	case *syntax.Call:
		l.call(e)
		if fn := builtin.Lookup(e.Name); len(e.Args) == 2 && fn.Param(1).Type == builtin.Pattern {
			if pattern, ok := e.Args[1].(*syntax.Literal); ok {
				l.pattern(pattern)
				children = e.Args[:1]
			}
		}
	}
	for _, child := range children {
		l.expr(child)
	}
}

// outcomes yields e or, if e chooses among values, each that it may give.
func outcomes(e syntax.Expr) iter.Seq[syntax.Expr] {
	return func(yield func(syntax.Expr) bool) {
		for queue := []syntax.Expr{e}; len(queue) > 0; queue = queue[1:] {
			passed := passedBy(queue[0])
			if passed == nil && !yield(queue[0]) {
				return
			}
			queue = append(queue, passed...)
		}
	}
}

// passedBy returns the arguments of a call that may be its result.
func passedBy(e syntax.Expr) (passed []syntax.Expr) {
	call, ok := syntax.Unwrap(e).(*syntax.Call)
	if !ok || builtin.Lookup(call.Name) == nil {
		return nil
	}
	for i, arg := range call.Args {
		if builtin.Lookup(call.Name).Param(i).Passes {
			passed = append(passed, arg)
		}
	}
	return passed
}

// literals yields the outcomes of e that are written out, apart from null.
func literals(e syntax.Expr) iter.Seq[*syntax.Literal] {
	return func(yield func(*syntax.Literal) bool) {
		for outcome := range outcomes(e) {
			literal, ok := outcome.(*syntax.Literal)
			if ok && !literal.Value.IsNull() && !yield(literal) {
				return
			}
		}
	}
}

// stringOf returns the text of e if e is a string literal.
func stringOf(e syntax.Expr) (string, bool) {
	literal, ok := e.(*syntax.Literal)
	if !ok || literal.Value.Kind() != value.String {
		return "", false
	}
	return literal.Value.Text(), true
}

// choices words the fix for a word that is not among the allowed ones.
func choices(word string, allowed []string) string {
	// A longer word, such as "disconnect" beside "connect", is no slip of the hand.
	if near := syntax.Closest(word, allowed); near != "" && len(word) <= len(near)+2 {
		return "did you mean " + strconv.Quote(near) + "?"
	}
	return "use " + builtin.Either(builtin.Quoted(allowed))
}
