package txcl

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/resolve"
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
		a.Work(left.Size())
		n, isNumber := left.Numeric()
		if !isNumber {
			return r == unequal
		}
		return r.ordered(value.CompareNumbers(n, right))
	case value.String:
		a.Work(left.Size())
		return r.ordered(bytes.Compare(a.TextOf(left), right.Bytes()))
	case value.Bool:
		return r.unordered(left.Truth() == right.Truth())
	}
	return false
}

// mirrored returns the relation with its sides swapped.
func (r relation) mirrored() relation { return r&equal | r&less<<2 | r&greater>>2 }

// strictly compares with no conversion.
func (r relation) strictly(a *value.Arena, left, right value.Value) bool {
	switch {
	case left.IsNull() || right.IsNull():
		return r == unequal
	case left.IsNumber() && right.IsNumber():
		a.Work(left.Weight() + right.Weight())
		return r.ordered(value.CompareNumbers(left, right))
	case left.IsString() && right.IsString():
		a.Work(left.Weight() + right.Weight())
		return r.ordered(bytes.Compare(left.Bytes(), right.Bytes()))
	}
	a.Work(left.Size() + right.Size())
	return (r == equal || r == unequal) && r.unordered(a.Equal(left, right))
}

func isIn(a *value.Arena, v, list value.Value) bool { return !v.IsNull() && a.Position(list, v) >= 0 }

// condition compiles a node that is to hold or not. A failure makes its own comparison
// false, and outside WHEN leaves Frame.broken for asValue to find.
func (c *compiler) condition(node *resolve.Expr) condition {
	switch node.Kind {
	case resolve.Paren:
		return c.condition(node.Args[0])
	case resolve.And, resolve.Or:
		var terms []condition
		for _, term := range node.Args {
			terms = append(terms, c.condition(term))
		}
		return junction(terms, node.Is(resolve.Or))
	case resolve.Not:
		inner := c.condition(node.Args[0])
		return func(f *Frame) bool { return !inner(f) }
	case resolve.Exists:
		return c.exists(node.Args[0])
	case resolve.Test:
		return c.test(node)
	}
	return c.judge(c.side(node), constant(value.NewNull()), func(_ *value.Arena, v, _ value.Value) bool { return v.IsTrue() })
}

// asValue gives a condition as a bool, or its failure.
func asValue(holds condition) expression {
	return func(f *Frame) value.Value {
		outer := f.broken
		f.broken = nil
		v := holds(f)
		err := f.broken
		f.broken = outer
		if err != nil {
			return f.fail(err)
		}
		return value.NewBool(v)
	}
}

// failure returns what a comparison does when one of its sides has failed.
func (c *compiler) failure() condition {
	if c.term != nil {
		return func(*Frame) bool { return false }
	}
	return func(f *Frame) bool {
		f.broken = cmp.Or(f.broken, f.err)
		return false
	}
}

// judge evaluates two sides, and then has holds decide.
func (c *compiler) judge(left, right operand, holds func(a *value.Arena, left, right value.Value) bool) condition {
	first, second, failed := left.eval, right.eval, c.failure()
	return func(f *Frame) bool {
		x := first(f)
		if !x.Exists() {
			return failed(f)
		}
		y := second(f)
		if !y.Exists() {
			return failed(f)
		}
		return holds(&f.Env.Arena, x, y)
	}
}

func (c *compiler) exists(node *resolve.Expr) condition {
	switch node.Kind {
	case resolve.Path:
		c.notePath(node)
		read := c.read(node.Place)
		return func(f *Frame) bool { return read(f).Exists() }
	case resolve.Variable:
		return func(*Frame) bool { return true }
	}
	find, _ := c.selector(node)
	failed := c.failure()
	return func(f *Frame) bool {
		v, ok := find(f)
		if !ok {
			return failed(f)
		}
		return v.Exists()
	}
}

// junction stops at the first term that gives decisive.
func junction(terms []condition, decisive bool) condition {
	if len(terms) == 1 {
		return terms[0]
	}
	half := len(terms) / 2
	first, second := junction(terms[:half], decisive), junction(terms[half:], decisive)
	if decisive {
		return func(f *Frame) bool { return first(f) || second(f) }
	}
	return func(f *Frame) bool { return first(f) && second(f) }
}

func (c *compiler) test(t *resolve.Expr) condition {
	a, b := t.Args[0], t.Args[1]
	left := c.side(a)
	if t.Pattern() != nil {
		return c.match(t, left)
	}
	right, rel := c.side(b), relations[t.Op]
	switch {
	case t.Op == "in":
		return c.judge(left, right, isIn)
	case converts(a, b, right):
		return c.converting(a.Place, left, rel, b, right)
	case converts(b, a, left):
		return c.converting(b.Place, right, rel.mirrored(), a, left)
	case a.IsNull() || b.IsNull():
		return c.judge(left, right, func(_ *value.Arena, x, y value.Value) bool { return rel.unordered(x.IsNull() && y.IsNull()) })
	case right.known.Exists():
		return c.strictlyAgainst(left, rel, right.known)
	}
	return c.judge(left, right, rel.strictly)
}

// strictlyAgainst compares with a constant, which is mostly an integer or a word.
func (c *compiler) strictlyAgainst(left operand, rel relation, right value.Value) condition {
	t := &strictTest{left: left.eval, failed: c.failure(), rel: rel, right: right}
	t.n, t.isInt = right.Int()
	t.word, t.isWord = right.Text(), right.IsString() && right.Len() <= maxWordBytes && (rel == equal || rel == unequal)
	return func(f *Frame) bool {
		v := t.left(f)
		switch n, isInt := v.Int(); {
		case t.isInt && isInt:
			return t.rel.ordered(cmp.Compare(n, t.n))
		case t.isWord && v.IsString():
			return v.Is(t.word) == (t.rel == equal)
		case !v.Exists():
			return t.failed(f)
		}
		return t.rel.strictly(&f.Env.Arena, v, t.right)
	}
}

// maxWordBytes is how long a string may be for comparing it to count as no work.
const maxWordBytes = 64

// strictTest is what strictlyAgainst keeps. A closure would copy each variable at every call.
type strictTest struct {
	left          expression
	failed        condition
	rel           relation
	right         value.Value
	n             int64
	word          string
	isInt, isWord bool
}

// converts reports whether a comparison is of a bare path with a constant. A list or an
// object that is written out is compared deeply instead, since nothing converts to one.
func converts(path, other *resolve.Expr, compiled operand) bool {
	other = other.Unwrap()
	writtenOut := other.Is(resolve.List, resolve.Object) || other.Value.Kind() >= value.Array
	return path.Is(resolve.Path) && compiled.closed && !writtenOut
}

func (c *compiler) converting(path *resolve.Place, left operand, rel relation, other *resolve.Expr, right operand) condition {
	switch null := other.Unwrap().IsNull(); {
	case c.term != nil && right.known.Exists() && (null || !right.known.IsNull()):
		if holds := rel.ofEvent(path.Keys, right.known); holds != nil {
			return holds
		}
		return rel.against(c.rule.Scope.probe(path), right.known)
	case null:
		return c.judge(left, right, func(_ *value.Arena, x, _ value.Value) bool { return rel.unordered(x.IsNull()) })
	}
	return c.judge(left, right, rel.holds)
}

// match converts a bare path to text. Anything else must be a string.
func (c *compiler) match(t *resolve.Expr, left operand) condition {
	pattern, want := t.Pattern(), t.Op == "=~"
	re, err := c.regexes.Compile(pattern.Value.Text())
	if err != nil {
		c.Errorf(pattern.Pos, "%v", err)
	}
	bare := t.Args[0].Is(resolve.Path)
	return c.judge(left, constant(value.NewNull()), func(a *value.Arena, v, _ value.Value) bool {
		if !bare && !v.IsString() {
			return !want && !v.IsNull()
		}
		return re.Matches(a, a.TextOf(v)) == want
	})
}

var phasePath, bodyPath = envelope.At("tcp.phase"), envelope.At("client.body")

// ofEvent compiles the tests that most rules begin with, which need not make a value of
// their fact. It returns nil for any other.
func (r relation) ofEvent(path value.Path, right value.Value) condition {
	if r != equal && r != unequal || !right.IsString() {
		return nil
	}
	want := r == equal
	switch phase, named := envelope.PhaseNamed(right.Text()); {
	case named && slices.Equal(path, phasePath):
		return func(f *Frame) bool { return f.Env.InPhase(phase) == want }
	case right.Is("") && slices.Equal(path, bodyPath):
		return func(f *Frame) bool { return (len(f.Env.Body) == 0) == want }
	}
	return nil
}

// constantTest compares a path with a constant.
type constantTest struct {
	left  probe
	rel   relation
	right value.Value
	text  string  // of right, if that is a string
	n     float64 // or its number
}

func (t *constantTest) convert(f *Frame) bool { return t.rel.holds(&f.Env.Arena, f.found, t.right) }

// against compiles holds for a constant on the right, with a short way for a left side
// that is of its type already.
func (r relation) against(left probe, right value.Value) condition {
	t := &constantTest{left: left, rel: r, right: right}
	switch {
	case right.IsNull():
		return func(f *Frame) bool {
			f.test(&t.left)
			return t.rel.unordered(f.found.IsNull())
		}
	case right.IsString() && (r == equal || r == unequal):
		t.text = right.Text()
		return func(f *Frame) bool {
			f.test(&t.left)
			if !f.found.IsString() {
				return t.convert(f)
			}
			return f.found.Is(t.text) == (t.rel == equal)
		}
	case right.IsNumber() && math.Abs(right.Float()) < 1<<53:
		// Rounding the left side to a float64 cannot carry it past such a number.
		t.n = right.Float()
		return func(f *Frame) bool {
			f.test(&t.left)
			switch x, ok := f.found.AsFloat(); {
			case !ok:
				return t.convert(f)
			case x < t.n:
				return t.rel&less != 0
			case x > t.n:
				return t.rel&greater != 0
			}
			return t.rel&equal != 0
		}
	}
	return func(f *Frame) bool {
		f.test(&t.left)
		return t.convert(f)
	}
}
