package txcl

import (
	"bytes"
	"math"

	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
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
func (r relation) holds(a *value.Arena, left, right value.Value) bool {
	switch right.Kind() {
	case value.Int, value.Float:
		return a.Work(left.Size()) && r.ordered(value.CompareNumbers(left.Numeric(), right))
	case value.String:
		return a.Work(left.Size()) && r.ordered(bytes.Compare(a.TextOf(left), right.Bytes()))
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
			v, a := f.test(left), &f.Env.Arena
			return a.Work(v.Size()) && re.matches(a, a.TextOf(v)) == want
		}
	case literal == nil:
		c.refusePaths(t.Right)
		right := c.operand(t.Right).eval
		return func(f *Frame) bool {
			v := right(f)
			return rel.holds(&f.Env.Arena, f.test(left), v)
		}
	}
	return rel.against(left, literal.Value)
}

// constantTest compares a path with a constant.
type constantTest struct {
	left  *probe
	rel   relation
	right value.Value
	text  string  // of right, if that is a string
	n     float64 // or its number
}

func (t *constantTest) convert(f *Frame) bool { return t.rel.holds(&f.Env.Arena, f.found, t.right) }

// against compiles holds for a constant on the right, with a short way for a left side
// that is of its type already.
func (r relation) against(left *probe, right value.Value) condition {
	t := &constantTest{left: left, rel: r, right: right}
	switch {
	case right.IsNull():
		return func(f *Frame) bool { return t.rel.unordered(f.test(t.left).IsNull()) }
	case right.IsString() && (r == equal || r == unequal):
		t.text = right.Text()
		return func(f *Frame) bool {
			v := f.test(t.left)
			if !v.IsString() {
				return t.convert(f)
			}
			return v.Is(t.text) == (t.rel == equal)
		}
	case right.IsNumber() && math.Abs(right.Float()) < 1<<53:
		// Rounding the left side to a float64 cannot carry it past such a number.
		t.n = right.Float()
		return func(f *Frame) bool {
			v := f.test(t.left)
			if !v.IsNumber() {
				return t.convert(f)
			}
			x := v.Float()
			return x < t.n && t.rel&less != 0 || x == t.n && t.rel&equal != 0 || x > t.n && t.rel&greater != 0
		}
	}
	return func(f *Frame) bool {
		f.test(t.left)
		return t.convert(f)
	}
}

// tested returns the scope's one probe for a path that is tested.
func (c *compiler) tested(p *syntax.Path) *probe {
	shared, key := c.rule.Scope.tested, pathKey(p.Keys)
	if shared[key] == nil {
		shared[key] = &probe{load(&p.Ref)}
	}
	return shared[key]
}

func (c *compiler) refusePaths(node syntax.Expr) {
	switch node := node.(type) {
	case *syntax.Path:
		c.Errorf(node.Pos, "a function in WHEN cannot read a path: EMIT its result in an earlier scope, and test that")
	case *syntax.Call:
		for _, arg := range node.Args {
			c.refusePaths(arg)
		}
	}
}
