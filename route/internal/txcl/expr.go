package txcl

import (
	"slices"
	"sync"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// operand is a compiled value.
type operand struct {
	eval  expression
	known value.Value // what eval always gives, or missing
	// closed reports whether it reads no path and no variable.
	closed bool
}

func constant(v value.Value) operand { return operand{func(*Frame) value.Value { return v }, v, true} }

func (c *compiler) operands(nodes []*resolve.Expr) []operand {
	compiled := make([]operand, len(nodes))
	for i, node := range nodes {
		compiled[i] = c.operand(node)
	}
	return compiled
}

// combine returns an expression that depends on nothing but parts, and folds it if it can.
func (c *compiler) combine(node *resolve.Expr, eval expression, parts ...operand) operand {
	if areKnown(parts) {
		return c.fold(node, eval)
	}
	return operand{eval: eval, closed: areClosed(parts)}
}

func areKnown(parts []operand) bool {
	return !slices.ContainsFunc(parts, func(a operand) bool { return !a.known.Exists() })
}

func areClosed(parts []operand) bool {
	return !slices.ContainsFunc(parts, func(a operand) bool { return !a.closed })
}

func (c *compiler) operand(node *resolve.Expr) operand {
	switch node.Kind {
	case resolve.Literal:
		return constant(node.Value)
	case resolve.Path:
		c.notePath(node)
		if node.View == 0 && !c.afterOp {
			return operand{eval: load(&node.Ref)}
		}
		read := c.read(node.Place)
		return operand{eval: func(f *Frame) value.Value { return read(f).OrNull() }}
	case resolve.Variable:
		slot := node.Slot
		return operand{eval: func(f *Frame) value.Value { return f.variables[slot] }}
	case resolve.Paren:
		return c.operand(node.Args[0])
	case resolve.Call:
		return c.call(node, c.operands(node.Args))
	case resolve.DefCall:
		return c.defCall(node, false)
	case resolve.Member, resolve.Index:
		find, parts := c.selector(node)
		return c.combine(node, func(f *Frame) value.Value {
			v, ok := find(f)
			if !ok {
				return value.Value{}
			}
			return v.OrNull()
		}, parts...)
	case resolve.List:
		return c.list(node)
	case resolve.Object:
		return c.object(node)
	case resolve.For:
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
	case fact != nil && len(inFact) == 1 && inFact[0].IsIndex():
		step := &inFact[0]
		return func(f *Frame) value.Value {
			list := fact(f.Env).OrNull()
			if item := list.Element(step); item != nil {
				return *item
			}
			return f.Env.Arena.Follow(list, step).OrNull()
		}
	case fact != nil && len(inFact) == 1:
		step := &inFact[0]
		return func(f *Frame) value.Value { return f.Env.Arena.Follow(fact(f.Env), step).OrNull() }
	}
	return func(f *Frame) value.Value { return f.Env.Read(ref).OrNull() }
}

func (c *compiler) read(p *resolve.Place) reader {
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

// fold evaluates an expression of constants now, once.
func (c *compiler) fold(node *resolve.Expr, eval expression) operand {
	f := folders.Get().(*Frame)
	defer folders.Put(f)
	f.Env.Reset(&foldBudget)
	var v value.Value
	tooLarge := value.Try(func() {
		v = eval(f)
		f.Env.Arena.Limit(v)
	})
	switch {
	case tooLarge != nil:
		*f = Frame{Env: f.Env} // it stopped in the middle of its calls
	case v.Exists():
		return constant(v.Keep())
	default:
		c.Warnf(node.Pos, "this always fails: %v", f.err)
	}
	return operand{eval: eval, closed: true}
}

// foldBudget keeps a short rule from compiling into a large constant, or taking long to compile.
var foldBudget = value.NewBudget(2<<10, func() error { return value.ErrMemory })

var folders = sync.Pool{New: func() any { return &Frame{Env: new(envelope.Envelope)} }}
