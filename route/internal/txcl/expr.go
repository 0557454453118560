package txcl

import (
	"errors"
	"fmt"
	"slices"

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
}

func constant(v value.Value) operand { return operand{func(*Frame) value.Value { return v }, v} }

func (c *compiler) operand(node syntax.Expr) operand {
	switch node := node.(type) {
	case *syntax.Literal:
		return constant(node.Value)
	case *syntax.Path:
		if node.View == 0 && !c.afterOp {
			return operand{eval: load(&node.Ref)}
		}
		read := c.read(node)
		return operand{eval: func(f *Frame) value.Value { return read(f).OrNull() }}
	}
	return c.call(node.(*syntax.Call))
}

// load reads a path of the envelope, with a closure of its own for each usual shape.
func load(ref *envelope.Ref) expression {
	key, inKey := ref.InSlot()
	fact, inFact := ref.InFact()
	switch {
	case key != nil && len(inKey) == 0:
		return func(f *Frame) value.Value { return f.Env.Slot(key).OrNull() }
	case key != nil && len(inKey) == 1:
		step := &inKey[0]
		return func(f *Frame) value.Value { return f.Env.Arena.Follow(f.Env.Slot(key), step).OrNull() }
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
	args := make([]operand, len(node.Args))
	for i, arg := range node.Args {
		args[i] = c.operand(arg)
	}
	fn, known := functions[node.Name]
	if !known { // which the resolver has reported
		return constant(value.NewNull())
	}
	fn.name = node.Name
	if err := fn.checkCount(len(args)); err != nil {
		c.Warnf(node.Pos, "&%s: %v", node.Name, err)
		return operand{eval: fn.failing(err).invoke(args)}
	}
	switch node.Name {
	case "if":
		return operand{eval: choose(args[0].eval, args[1].eval, args[2].eval)}
	case "match":
		fn = *c.bindPattern(&fn, node.Args[1])
	}
	eval := fn.invoke(args)
	if !fn.varies && !slices.ContainsFunc(args, func(a operand) bool { return !a.known.Exists() }) {
		return c.fold(node, eval)
	}
	for i, arg := range args {
		if err := fn.checkArg(i, arg.known); err != nil && arg.known.Exists() {
			c.Warnf(node.Args[i].Position(), "&%s: %v", node.Name, err)
		}
	}
	return operand{eval: eval}
}

// fold evaluates a call of constants now, once.
func (c *compiler) fold(node *syntax.Call, eval expression) operand {
	f := &Frame{Env: new(envelope.Envelope)}
	f.Env.Reset()
	f.Env.Arena.Budget = value.NewBudget(maxFoldedBytes, nil)
	v := eval(f)
	switch {
	case !f.Env.Arena.Holds(v) || f.Env.Arena.Err() != nil:
	case v.Exists():
		return constant(v.Keep())
	default:
		c.Warnf(node.Pos, "this always fails: %v", f.err)
	}
	return operand{eval: eval}
}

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

func (c *compiler) bindPattern(fn *function, node syntax.Expr) *function {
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
