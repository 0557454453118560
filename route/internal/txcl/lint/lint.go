// Package lint finds what is valid but cannot do what its author meant. It reads resolved rules,
// judges only what is written out in them, and knows functions and ops by their properties in the table.
package lint

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

type linter struct {
	*resolve.Rule
	handlers []string
	stored   bool
	set      map[string]bool // the "@" fields that the rule sets in its own view
	read     map[string]bool // the "@" fields that its values read
}

// Rule adds to the findings of a rule that has compiled with no error, whose regexes are therefore
// known to be small enough. A stored rule, which a push has accepted already, gets only warnings.
func Rule(rule *resolve.Rule, handlers []string, stored bool) {
	l := &linter{rule, handlers, stored, map[string]bool{}, map[string]bool{}}
	l.condition(rule.When)
	l.expr(rule.When)
	clear(l.read) // a WHEN does not see what SET gives
	for _, a := range rule.Set {
		l.set[fieldName(a.Target.Keys)] = true
	}
	for _, e := range rule.Values() {
		l.expr(e)
	}
	for _, a := range rule.Writes() {
		l.write(a.Target.Pos, fieldName(a.Target.Keys), a.Value)
	}
	for _, pick := range rule.Picks {
		if pick.Target != pick.Source {
			l.write(pick.Target.Pos, fieldName(pick.Target.Keys), pick.Source)
			l.write(pick.Target.Pos, fieldName(pick.Target.Keys), pick.Default)
		}
	}
	l.assignments()
	l.privateVerdicts()
	l.options()
}

var endsInMinus = regexp.MustCompile(`-\d+$`)

// expr checks an expression, which may be nil, and all that is in it.
func (l *linter) expr(e *resolve.Expr) {
	if e == nil || l.Full() {
		return
	}
	switch e.Kind {
	case resolve.Literal:
		l.escapes(e)
	case resolve.Path:
		l.read[fieldName(e.Keys)] = true
		l.fact(e)
	case resolve.And, resolve.Or, resolve.Not:
		for _, term := range e.Args {
			l.condition(term)
		}
	case resolve.For:
		l.condition(e.Args[1])
	case resolve.Member:
		if endsInMinus.MatchString(e.Text) {
			l.Warnf(e.Pos, `this reads the key %.40q; to subtract, put spaces around the minus, and otherwise quote the key`, e.Names[0].Value.Text())
		}
	case resolve.Test:
		if e.Op == "in" && e.Args[1].Is(resolve.Paren) && e.Args[1].Unwrap().Is(resolve.And, resolve.Or) { // (a, b), whose comma means "and"
			l.Warnf(e.Args[1].Pos, "in takes a list in square brackets, such as [1, 2]")
			l.expr(e.Args[0])
			return
		}
		l.test(e.Op, e.Args[0], e.Args[1])
	case resolve.Call:
		l.call(e)
	}
	pattern := e.Pattern()
	if pattern != nil {
		l.pattern(e, pattern)
	}
	for _, arg := range e.Args {
		if arg != pattern {
			l.expr(arg)
		}
	}
}

// condition warns of a value that is used as a condition and can never be true.
func (l *linter) condition(e *resolve.Expr) {
	if e = e.Unwrap(); e.Is(resolve.DefCall) {
		if outcomes := e.Outcomes(); len(outcomes) == 1 {
			e = outcomes[0]
		}
	}
	switch {
	case e.Is(resolve.Literal) && e.Value.Kind() != value.Bool:
		l.Warnf(e.Pos, "only true holds as a condition; compare this with something, or write x in [a, b]")
	case !e.Is(resolve.Call) || e.Func.Gives.MayBe(value.Bool):
	case e.Func.Param(1).Type == builtin.Pattern:
		l.Warnf(e.Pos, "%s gives a list, and only true holds as a condition; use =~", e.Op)
	default:
		l.Warnf(e.Pos, "only true holds as a condition; compare this with something, as in > 0")
	}
}

func (l *linter) test(op string, left, right *resolve.Expr) {
	switch {
	case op == "==" || op == "!=":
		l.compared(left, right)
		l.compared(right, left)
	case op == "in" && right.Is(resolve.Literal):
		if right.Value.Kind() != value.Array {
			l.Warnf(right.Pos, "in takes a list, such as [1, 2]; to look in a string, use &index or =~")
		}
		for item := range right.Value.Items() {
			l.compared(left, partOf(right, item))
		}
	}
}

func (l *linter) call(c *resolve.Expr) {
	switch {
	case c.Func.Compares && len(c.Args) == 2:
		l.test("==", c.Args[0], c.Args[1])
	case c.Func.Chooses:
		for i, test := range c.Args {
			if !c.Func.Passes(i, len(c.Args)) && test.Is(resolve.Call) && test.Func.Gives == builtin.List {
				l.condition(test) // unlike a condition, a choice takes a number or a word for true
			}
		}
	case c.Op == "+" && slices.ContainsFunc(c.Args, isText):
		l.Warnf(c.Pos, `+ adds numbers; join text as in f"a{.b}"`)
	}
	for i, arg := range c.Args {
		param, text := c.Func.Param(i), stringOf(arg)
		switch t := param.Type; {
		case !arg.Value.IsString() || t.Literal: // which the compiler has checked
		case t.Words != nil && text != "" && !slices.Contains(t.Words, text):
			l.Warnf(arg.Pos, "%s has no %s %.40q; %s", c.Op, param.Name, text, choices(text, t.Words))
		case t.Vet != nil && t.Vet(text) != nil && !l.hasWarningAt(c.Pos):
			l.Warnf(arg.Pos, "%s: %v", c.Op, t.Vet(text))
		}
	}
}

// hasWarningAt reports whether the compiler has found that what begins at pos always fails.
func (l *linter) hasWarningAt(pos syntax.Pos) bool {
	return slices.ContainsFunc(l.Warnings, func(w syntax.Error) bool { return w.Pos == pos })
}

// isText reports whether e is a string that is sure not to be meant as a number.
func isText(e *resolve.Expr) bool {
	_, isNumber := e.Value.Number()
	return e.Op == builtin.Format || e.Value.IsString() && !isNumber
}

// stringOf returns the text of e if e is a string literal, or else "".
func stringOf(e *resolve.Expr) string {
	if e == nil || !e.Value.IsString() {
		return ""
	}
	return e.Value.Text()
}

// partOf returns an element or a member of a literal as a literal in the same place.
func partOf(literal *resolve.Expr, part value.Value) *resolve.Expr {
	return &resolve.Expr{Pos: literal.Pos, Text: literal.Text, Value: part}
}

// choices words the fix for a word that is not among the allowed ones.
func choices(word string, allowed []string) syntax.Hint {
	// A longer word, such as "disconnect" beside "connect", is no slip of the hand.
	if near := syntax.Closest(word, allowed); near != "" && len(word) <= len(near)+2 {
		return syntax.Hint{Text: "did you mean " + strconv.Quote(near) + "?", Fix: syntax.Fix{Old: word, New: near}}
	}
	return syntax.Hint{Text: "use " + builtin.Either(builtin.Quoted(allowed))}
}
