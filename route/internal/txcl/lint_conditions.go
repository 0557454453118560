package txcl

import (
	"regexp"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// condition warns of a value that is used as a condition and can never be true.
func (l *linter) condition(e syntax.Expr) {
	switch e := syntax.Unwrap(e).(type) {
	case *syntax.Literal:
		if e.Value.Kind() != value.Bool {
			l.warnf(e, "only true holds as a condition; compare this with something, or write x in [a, b]")
		}
	case *syntax.Call:
		switch fn := builtin.Lookup(e.Name); {
		case fn.Gives.MayBe(value.Bool):
		case fn.Param(1).Type == builtin.Pattern:
			l.warnf(e, "&%s gives a list, and only true holds as a condition; use =~, or add != null", e.Name)
		default:
			l.warnf(e, "only true holds as a condition; compare this with something, as in > 0")
		}
	}
}

// isTuple reports whether e is written as (a, b), in which the comma means "and".
func isTuple(e syntax.Expr) bool {
	_, parenthesized := e.(*syntax.Paren)
	_, joined := syntax.Unwrap(e).(*syntax.Logic)
	return parenthesized && joined
}

var endsInMinus = regexp.MustCompile(`-\d+$`)

// member warns of "r.n-1", which reads a key.
func (l *linter) member(m *syntax.Member) {
	if endsInMinus.MatchString(m.Text) {
		l.warnf(m, `this reads the key %.40q; to subtract, put spaces around the minus, and otherwise quote the key`, m.Key)
	}
}
