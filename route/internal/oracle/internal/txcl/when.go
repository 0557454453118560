package txcl

import (
	"math"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// relation is the set of orderings under which a comparison holds.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater

	unequal = less | greater
)

var relations = map[string]relation{
	"==": equal, "!=": unequal, "<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

// ordered takes the -1, 0 or 1 of a comparison.
func (r relation) ordered(c int) bool { return r&(1<<(c+1)) != 0 }

// unordered is for bools and null, which only == and != can test.
func (r relation) unordered(same bool) bool { return r == equal && same || r == unequal && !same }

// holds converts left to the type of right, and compares.
func (r relation) holds(b *value.Budget, left, right value.Value) bool {
	switch right.Kind() {
	case value.Int, value.Float:
		return (left.IsNumber() || b.Work(left.Size())) && r.ordered(value.CompareNumbers(left.Numeric(), right))
	case value.String:
		return b.Work(left.Size()) && r.ordered(strings.Compare(left.Text(), right.Text()))
	case value.Bool:
		return r.unordered(left.Truth() == right.Truth())
	}
	return false
}

func (c *compiler) condition(node syntax.Cond) condition {
	switch node := node.(type) {
	case syntax.Or:
		return junction(c.conditions(node), true)
	case syntax.And:
		return junction(c.conditions(node), false)
	case syntax.Not:
		inner := c.condition(node.Cond)
		return func(f *Frame) bool { return !inner(f) }
	}
	return c.test(node.(*syntax.Test))
}

func (c *compiler) conditions(nodes []syntax.Cond) (terms []condition) {
	for _, node := range nodes {
		terms = append(terms, c.condition(node))
	}
	return terms
}

// junction stops at the first term that gives decisive.
func junction(terms []condition, decisive bool) condition {
	if len(terms) == 1 {
		return terms[0]
	}
	return func(f *Frame) bool {
		for _, term := range terms {
			if term(f) == decisive {
				return decisive
			}
		}
		return !decisive
	}
}

func (c *compiler) test(t *syntax.Test) condition {
	left := c.tested(t.Left)
	rel, compares := relations[t.Op]
	literal, _ := t.Right.(*syntax.Literal)
	switch {
	case !compares:
		re, want := c.regex(literal), t.Op == "=~"
		return func(f *Frame) bool {
			v := f.test(left)
			return f.budget().Work(v.Size()) && re.matches(f.budget(), v.Text()) == want
		}
	case literal == nil:
		c.refusePaths(t.Right)
		right := c.operand(t.Right).eval
		return func(f *Frame) bool {
			v, err := right(f)
			return err == nil && rel.holds(f.budget(), f.test(left), v)
		}
	case literal.Value.IsNull():
		return func(f *Frame) bool { return rel.unordered(f.test(left).IsNull()) }
	case slices.Equal(t.Left.Keys, bodyPath) && value.Equal(literal.Value, value.NewString("")):
		// Telling the connect run from a line needs no base64.
		return func(f *Frame) bool { return rel.ordered(min(len(f.Facts().Body), 1)) }
	}
	right := literal.Value
	if n := right.Float(); right.IsNumber() && math.Abs(n) < 1<<53 {
		// Rounding the left side to a float64 cannot carry it past such a number.
		return func(f *Frame) bool {
			v := f.test(left)
			if !v.IsNumber() {
				return rel.holds(f.budget(), v, right)
			}
			x := v.Float()
			return x < n && rel&less != 0 || x == n && rel&equal != 0 || x > n && rel&greater != 0
		}
	}
	return func(f *Frame) bool { return rel.holds(f.budget(), f.test(left), right) }
}

// tested returns the scope's one Ref for a path that is tested.
func (c *compiler) tested(p *syntax.Path) *envelope.Ref {
	ref, shared := c.ref(p), c.rule.Scope.tested
	if key := pathKey(p.Keys); shared[key] == nil {
		shared[key] = &ref
	}
	return shared[pathKey(p.Keys)]
}

func (c *compiler) refusePaths(node syntax.Expr) {
	switch node := node.(type) {
	case *syntax.Path:
		c.errorf(node.Pos, "a function in WHEN cannot read a path: EMIT its result in an earlier scope, and test that")
	case *syntax.Call:
		for _, arg := range node.Args {
			c.refusePaths(arg)
		}
	}
}
