package txcl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// maxFoldedBytes keeps a short rule from compiling into a large constant.
const maxFoldedBytes = 1024

// operand is a compiled value.
type operand struct {
	eval  expression
	known value.Value // what eval always gives, or missing
	// closed reports whether it reads no path and no variable.
	closed bool
}

func constant(v value.Value) operand { return operand{func(*Frame) value.Value { return v }, v, true} }

func (c *compiler) operands(nodes []syntax.Expr) []operand {
	compiled := make([]operand, len(nodes))
	for i, node := range nodes {
		compiled[i] = c.operand(node)
	}
	return compiled
}

// combine returns an expression that depends on nothing but parts, and folds it if it can.
func (c *compiler) combine(node syntax.Expr, eval expression, parts ...operand) operand {
	if !slices.ContainsFunc(parts, func(a operand) bool { return !a.known.Exists() }) {
		return c.fold(node, eval)
	}
	return operand{eval: eval, closed: areClosed(parts)}
}

func areClosed(parts []operand) bool {
	return !slices.ContainsFunc(parts, func(a operand) bool { return !a.closed })
}

func (c *compiler) operand(node syntax.Expr) operand {
	switch node := node.(type) {
	case *syntax.Literal:
		return constant(node.Value)
	case *syntax.Path:
		c.notePath(node)
		if node.View == 0 && !c.afterOp {
			return operand{eval: load(&node.Ref)}
		}
		read := c.read(node)
		return operand{eval: func(f *Frame) value.Value { return read(f).OrNull() }}
	case *syntax.Variable:
		return operand{eval: func(f *Frame) value.Value { return f.variables[node.Slot] }}
	case *syntax.Paren:
		return c.operand(node.Inner)
	case *syntax.Call:
		return c.call(node)
	case *syntax.Member, *syntax.Index:
		find, parts := c.selector(node)
		return c.combine(node, func(f *Frame) value.Value {
			v, ok := find(f)
			if !ok {
				return value.Value{}
			}
			return v.OrNull()
		}, parts...)
	case *syntax.List:
		items := c.operands(node.Items)
		return c.combine(node, (&function{label: "a list", call: array}).invoke(items), items...)
	case *syntax.Object:
		return c.object(node)
	case *syntax.For:
		return c.comprehension(node)
	}
	return operand{eval: asValue(c.condition(node))}
}

// load reads a path of the envelope, with a closure of its own for each usual shape.
func load(ref *envelope.Ref) expression {
	key, inKey := ref.InSlot()
	fact, inFact := ref.InFact()
	switch {
	case key != nil && len(inKey) == 0:
		return func(f *Frame) value.Value { return f.Env.Slot(key).OrNull() }
	case key != nil && len(inKey) == 1 && !inKey[0].IsIndex():
		step := &inKey[0]
		return func(f *Frame) value.Value { return f.Env.Arena.Follow(f.Env.Slot(key), step).OrNull() }
	case key != nil && len(inKey) == 1:
		step := &inKey[0]
		return func(f *Frame) value.Value {
			if item := f.Env.Element(key, step); item != nil {
				return *item
			}
			return f.Env.Arena.Follow(f.Env.Slot(key), step).OrNull()
		}
	case fact != nil && len(inFact) == 0:
		return func(f *Frame) value.Value { return fact(f.Env).OrNull() }
	case fact != nil && len(inFact) == 1:
		step := &inFact[0]
		return func(f *Frame) value.Value { return f.Env.Arena.Follow(fact(f.Env), step).OrNull() }
	}
	return func(f *Frame) value.Value { return f.Env.Read(ref).OrNull() }
}

func (c *compiler) read(p *syntax.Path) reader {
	afterOp := c.afterOp
	return func(f *Frame) value.Value {
		if afterOp {
			if v := f.Env.Arena.Find(f.Result, p.Keys); v.Exists() {
				return v
			}
		}
		return f.readView(p)
	}
}

func (c *compiler) call(node *syntax.Call) operand {
	args := c.operands(node.Args)
	fn, known := functions[node.Name]
	if !known { // which the resolver has reported
		return constant(value.NewNull())
	}
	fn.label = cmp.Or(node.Operator, "&"+node.Name)
	if err := fn.checkCount(len(args)); err != nil {
		report := c.Warnf
		if fn.bind != nil && node.Name != "match" { // which has always been let through
			report = c.Errorf
		}
		report(node.Pos, "%s: %v", fn.label, err)
		return operand{eval: fn.failing(err).invoke(args), closed: areClosed(args)}
	}
	if node.Name == "if" {
		return operand{eval: choose(args[0].eval, args[1].eval, args[2].eval), closed: areClosed(args)}
	}
	if strings.TrimPrefix(node.Name, "try_") == "json" && c.isLine(node.Args[0]) {
		fn.shortcut = parseLine
	}
	if fn.bind != nil {
		fn = *fn.bind(c, &fn, node)
	}
	if fn.varies {
		c.checkConstants(&fn, node, args)
		return operand{eval: fn.invoke(args), closed: areClosed(args)}
	}
	result := c.combine(node, fn.invoke(args), args...)
	if slices.ContainsFunc(args, func(a operand) bool { return !a.known.Exists() }) {
		c.checkConstants(&fn, node, args)
	}
	return result
}

func (c *compiler) checkConstants(fn *function, node *syntax.Call, args []operand) {
	for i, arg := range args {
		if err := fn.checkArg(i, arg.known); err != nil && arg.known.Exists() {
			c.Warnf(node.Args[i].Position(), "%s: %v", fn.label, err)
		}
	}
}

// fold evaluates an expression of constants now, once.
func (c *compiler) fold(node syntax.Expr, eval expression) operand {
	f := folders.Get().(*Frame)
	defer folders.Put(f)
	f.Env.Reset()
	f.Env.Arena.Budget = value.NewBudget(maxFoldedBytes, func() error { return value.ErrMemory })
	v := eval(f)
	switch {
	case !f.Env.Arena.Holds(v) || f.Env.Arena.Err() != nil:
	case v.Exists():
		return constant(v.Keep())
	default:
		c.Warnf(node.Position(), "this always fails: %v", f.err)
	}
	return operand{eval: eval, closed: true}
}

var folders = sync.Pool{New: func() any { return &Frame{Env: new(envelope.Envelope)} }}

func choose(cond, then, otherwise expression) expression {
	return func(f *Frame) value.Value {
		switch v := cond(f); {
		case !v.Exists():
			return v
		case v.Truth():
			return then(f)
		}
		return otherwise(f)
	}
}

func (c *compiler) bindPattern(fn *function, call *syntax.Call) *function {
	node := call.Args[1]
	pattern, ok := node.(*syntax.Literal)
	if !ok || !pattern.Value.IsString() {
		err := errors.New("the pattern must be a literal string")
		c.Warnf(node.Position(), "&match: %v", err)
		return fn.failing(err)
	}
	re := c.regex(pattern)
	if re == nil {
		return fn.failing(fmt.Errorf("bad regex %q", pattern.Value.Text()))
	}
	fn.binary = func(f *Frame, s, _ value.Value) value.Value { return re.groups(&f.Env.Arena, s.Bytes()) }
	return fn
}
