package txcl

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// maxFoldedBytes keeps a short rule from compiling into a large constant.
const maxFoldedBytes = 1024

// operand is a compiled value.
type operand struct {
	eval  expression
	known value.Value // what eval always gives, or missing
}

func constant(v value.Value) operand {
	return operand{func(*Frame) (value.Value, error) { return v, nil }, v}
}

func (c *compiler) operand(node syntax.Expr) operand {
	switch node := node.(type) {
	case *syntax.Literal:
		return constant(node.Value)
	case *syntax.Path:
		return operand{eval: c.read(node)}
	}
	return c.call(node.(*syntax.Call))
}

func (c *compiler) read(p *syntax.Path) expression {
	ref, path := c.ref(p), p.Keys
	return func(f *Frame) (value.Value, error) {
		if f.Result.Exists() { // only during EMIT
			if v := f.Result.At(path); v.Exists() {
				return v, nil
			}
		}
		return f.env.Read(&ref).OrNull(), nil
	}
}

func (c *compiler) call(node *syntax.Call) operand {
	args := make([]operand, len(node.Args))
	for i, arg := range node.Args {
		args[i] = c.operand(arg)
	}
	fn, ok := functions[node.Name]
	if !ok {
		c.errorf(node.Pos, "unknown function &%.64s%s", node.Name, syntax.Suggest("&", node.Name, slices.Sorted(maps.Keys(functions))))
		return constant(value.NewNull())
	}
	if err := fn.checkCount(len(args)); err != nil {
		c.warnf(node.Pos, "&%s: %v", node.Name, err)
		return operand{eval: invoke(node.Name, fn.failing(err), args)}
	}
	switch node.Name {
	case "if":
		return operand{eval: choose(args[0].eval, args[1].eval, args[2].eval)}
	case "match":
		fn = c.bindPattern(fn, node.Args[1])
	}
	eval := invoke(node.Name, fn, args)
	if strings.HasSuffix(node.Name, "b64decode") && c.isBody(node.Args[0]) {
		return operand{eval: decodedBody(eval)}
	}
	if !fn.varies && !slices.ContainsFunc(args, func(a operand) bool { return !a.known.Exists() }) {
		return c.fold(node, eval)
	}
	for i, arg := range args {
		if err := fn.checkArg(i, arg.known); err != nil && arg.known.Exists() {
			c.warnf(node.Args[i].Position(), "&%s: %v", node.Name, err)
		}
	}
	return operand{eval: eval}
}

// fold evaluates a call of constants now, once.
func (c *compiler) fold(node *syntax.Call, eval expression) operand {
	budget := value.NewBudget(maxFoldedBytes, nil)
	v, err := eval(&Frame{env: &envelope.Envelope{Facts: &envelope.Facts{Budget: &budget}}})
	if err == nil {
		return constant(v)
	}
	if budget.Err() == nil {
		c.warnf(node.Pos, "this always fails: %v", err)
	}
	return operand{eval: eval}
}

// invoke evaluates the arguments left to right, checks them, and calls fn.
func invoke(name string, fn function, args []operand) expression {
	return func(f *Frame) (result value.Value, err error) {
		base, size := len(f.args), 0
		for i := range args {
			arg := &args[i]
			if result = arg.known; !result.Exists() {
				if result, err = arg.eval(f); err != nil {
					f.dropArgs(base)
					return result, err
				}
			}
			f.args = append(f.args, result)
			size += result.Size()
		}
		facts := f.env.Facts
		if facts.Budget.Work(size) {
			result, err = fn.apply(name, facts, f.args[base:])
			facts.Budget.Holds(result)
		}
		if f.dropArgs(base); err == nil {
			err = facts.Budget.Err()
		}
		return result, err
	}
}

func (f *Frame) dropArgs(base int) {
	for i := base; i < len(f.args); i++ { // too few for clear to pay
		f.args[i] = value.Value{}
	}
	f.args = f.args[:base]
}

func choose(cond, then, otherwise expression) expression {
	return func(f *Frame) (value.Value, error) {
		switch v, err := cond(f); {
		case err != nil:
			return v, err
		case v.Truth():
			return then(f)
		}
		return otherwise(f)
	}
}

// isBody reports whether node reads @client.body as the client sent it.
func (c *compiler) isBody(node syntax.Expr) bool {
	p, ok := node.(*syntax.Path)
	return ok && slices.Equal(p.Keys, bodyPath) && len(c.private) == 0
}

// decodedBody gives the line without encoding it first. With no line, the
// call fails as it would have.
func decodedBody(plain expression) expression {
	return func(f *Frame) (value.Value, error) {
		if line := f.Facts().Line(); line != "" {
			return value.NewString(line), nil
		}
		return plain(f)
	}
}

func (c *compiler) bindPattern(fn function, node syntax.Expr) function {
	pattern, ok := node.(*syntax.Literal)
	if !ok || pattern.Value.Kind() != value.String {
		err := errors.New("the pattern must be a literal string")
		c.warnf(node.Position(), "&match: %v", err)
		return fn.failing(err)
	}
	re := c.regex(pattern)
	if re == nil {
		return fn.failing(fmt.Errorf("bad regex %q", pattern.Value.Text()))
	}
	fn.call = func(facts *envelope.Facts, args []value.Value) (value.Value, error) {
		if groups := re.groups(facts.Budget, args[0].Text()); groups != nil {
			return stringArray(facts.Budget, slices.Values(groups)), nil
		}
		return value.NewNull(), nil
	}
	return fn
}
