package txcl

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// call is one call of a function.
type call struct {
	fn      *builtin.Function
	label   string // how it is written: "&len", or an operator
	code    builtin.Func
	args    []expression
	checks  []check
	skims   bool             // as in fn
	decoder *builtin.Decoder // nil unless it takes bytes apart
}

// check is a test that an argument must pass at each call.
type check struct {
	arg  int
	want *builtin.Type
}

func (c *compiler) call(node *resolve.Expr, args []operand) operand {
	fn := node.Func
	if fn == nil { // which the resolver has reported
		return constant(value.NewNull())
	}
	site := &call{fn: fn, label: node.Op, code: fn.Call, skims: fn.Skims}
	mistake := c.bind(site, node)
	if mistake == nil && fn.Chooses {
		return operand{eval: choose(args), closed: areClosed(args)}
	}
	if mistake != nil {
		site.code = func(*envelope.Envelope, []value.Value) (value.Value, error) { return value.Value{}, mistake }
	}
	folds := mistake == nil && !fn.Varies && areKnown(args)
	for i, arg := range args {
		site.args = append(site.args, arg.eval)
		want, err := fn.Param(i).Type, fn.CheckArg(i, arg.known)
		if mistake != nil || want == builtin.Any || arg.known.Exists() && err == nil {
			continue
		}
		site.checks = append(site.checks, check{i, want})
		if arg.known.Exists() && !folds { // or else folding says so
			c.Warnf(node.Args[i].Pos, "%s: %v", site.label, err)
		}
	}
	if folds {
		return c.fold(node, site.expression())
	}
	if d := site.decoder; d != nil {
		site.args[d.Input] = c.traceInput(d, site.args[d.Input])
	}
	return operand{eval: site.expression(), closed: areClosed(args)}
}

// traceInput returns an argument that also tells the Tracer what a Decoder is given.
func (c *compiler) traceInput(d *builtin.Decoder, input expression) expression {
	rule := c.rule
	return func(f *Frame) value.Value {
		v := input(f)
		if f.Tracer != nil && v.IsString() {
			f.Tracer.Decoding(cmp.Or(rule, f.caller), d, v)
		}
		return v
	}
}

// bind checks the number of a call's arguments, and compiles the one that must be a literal. If it
// has reported a mistake, it returns what the call is to fail with.
func (c *compiler) bind(site *call, node *resolve.Expr) error {
	fn, report := site.fn, c.Warnf
	if fn.Strict {
		report = c.Errorf
	}
	if err := fn.CheckCount(len(node.Args)); err != nil {
		report(node.Pos, "%s: %v", site.label, err)
		return err
	}
	i := fn.LiteralParam()
	if i < 0 {
		return nil
	}
	literal := node.Args[i]
	if !literal.Value.IsString() {
		err := fmt.Errorf("argument %d must be %s, written out in quotes", i+1, fn.Param(i).Type.Want)
		if literal.Def != nil {
			err = fmt.Errorf("argument %d must be %s, and &%s is not a constant string with no parameters", i+1, fn.Param(i).Type.Want, literal.Def.Name)
		}
		report(literal.Pos, "%s: %v", site.label, err)
		return err
	}
	bound := &builtin.Site{Literal: literal.Value.Text(), Args: len(node.Args), Regexes: c.regexes}
	code, mistake := fn.Bind(bound)
	if mistake == nil {
		site.code, site.decoder = code, bound.Decoder
		return nil
	}
	at := node.Pos
	if mistake.Offset >= 0 {
		at = literal.Pos + syntax.Offset(literal.Text, mistake.Offset)
	}
	c.Errorf(at, "%s", mistake.Message)
	return errors.New(mistake.Message)
}

// expression evaluates the arguments left to right, and applies the function. One or two arguments
// wait in registers, which is quicker than the Frame's stack.
func (c *call) expression() expression {
	switch len(c.args) {
	case 1:
		return c.ofOne(c.args[0])
	case 2:
		first, second := c.args[0], c.args[1]
		return func(f *Frame) value.Value {
			x := first(f)
			if !x.Exists() {
				return x
			}
			y := second(f)
			if !y.Exists() {
				return y
			}
			f.pair[0], f.pair[1] = x, y
			return c.apply(f, f.pair[:])
		}
	}
	return func(f *Frame) value.Value {
		args := f.push(len(c.args))
		for i := range args {
			args[i] = c.args[i](f)
			if !args[i].Exists() {
				f.pop(len(args))
				return value.Value{}
			}
		}
		f.pop(len(args))
		return c.apply(f, args)
	}
}

// apply checks the arguments, counts the work of reading them, and calls the function.
func (c *call) apply(f *Frame, args []value.Value) value.Value {
	for _, check := range c.checks {
		if !check.want.Accepts(args[check.arg]) {
			return c.fail(f, c.fn.CheckArg(check.arg, args[check.arg]))
		}
	}
	if !c.skims {
		size := 0
		for i := range args {
			size += args[i].Size()
		}
		f.Env.Arena.Work(size)
	}
	v, err := c.code(f.Env, args)
	if err != nil {
		return c.fail(f, err)
	}
	return v
}

// ofOne is the expression of a call with one argument. It does what apply does without the loops.
func (c *call) ofOne(arg expression) expression {
	return func(f *Frame) value.Value {
		x := arg(f)
		if !x.Exists() {
			return x
		}
		if len(c.checks) > 0 && !c.checks[0].want.Accepts(x) {
			return c.fail(f, c.fn.CheckArg(0, x))
		}
		if !c.skims {
			f.Env.Arena.Work(x.Size())
		}
		f.pair[0] = x
		v, err := c.code(f.Env, f.pair[:1])
		if err != nil {
			return c.fail(f, err)
		}
		return v
	}
}

// failureWork is what wording a failure counts as.
const failureWork = 512

func (c *call) fail(f *Frame, err error) value.Value {
	f.Env.Arena.Work(failureWork)
	if c.fn.Lenient {
		return value.NewNull()
	}
	return f.fail(fmt.Errorf("%s: %w", c.label, err))
}

// push returns room for the arguments of a call. They may be read after pop, until
// another expression is evaluated.
func (f *Frame) push(n int) []value.Value {
	f.top += n
	if f.top > len(f.stack) {
		f.stack = make([]value.Value, 2*f.top) // the calls in hand keep the old one
	}
	return f.stack[f.top-n : f.top]
}

func (f *Frame) pop(n int) { f.top -= n }

// choose takes pairs of a test and a value, and a last value for when no test is true.
func choose(args []operand) expression {
	return func(f *Frame) value.Value {
		rest := args
		for ; len(rest) > 1; rest = rest[2:] {
			switch test := rest[0].eval(f); {
			case !test.Exists():
				return test
			case test.Truth():
				return rest[1].eval(f)
			}
		}
		return rest[0].eval(f)
	}
}
