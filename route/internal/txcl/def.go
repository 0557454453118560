package txcl

import (
	"errors"
	"fmt"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// function is a compiled DEF.
type function struct {
	source *source
	body   expression
	// urlBody is the body for a call that gives an op's URL. It is compiled when there is one.
	urlBody expression
}

// compileDef compiles a resolved function, and returns what it always gives if it is a constant.
func (c *compiler) compileDef(def *resolve.Def) (known value.Value) {
	body := c.operand(def.Body)
	if def.Pure && len(def.Params) == 0 && !body.known.Exists() && len(c.Errors)+len(c.Warnings) == 0 {
		body = c.fold(def.Body, body.eval)
	}
	c.functions[def] = &function{source: c.source, body: body.eval}
	return body.known
}

// defCall is one call of a function that the stack defines.
type defCall struct {
	name  string // with its &
	place string // where the call is, as "file:line"
	rule  *Rule  // that it is written in; nil in a function or a sink
	args  []expression
	body  expression
	slots int // for the body's variables
	work  int // what evaluating the body counts as, besides what that counts itself
}

// callWork is what a call counts as, besides the text of the body.
const callWork = 64

var errBrokenDef = errors.New("the function has a mistake")

func (c *compiler) defCall(node *resolve.Expr, asURL bool) operand {
	def, args := node.Def, c.operands(node.Args)
	fn := c.functions[def]
	if fn == nil || def.Body == nil { // the mistake has been reported, and refuses the push
		return operand{eval: func(f *Frame) value.Value { return f.fail(errBrokenDef) }}
	}
	site := &defCall{
		name: node.Op, place: c.source.place(node.Pos), rule: c.rule,
		body: fn.body, slots: def.Slots, work: callWork + len(def.Body.Text),
	}
	if asURL {
		site.body = c.urlBody(node)
	}
	for _, arg := range args {
		site.args = append(site.args, arg.eval)
	}
	readsFacts := false
	for fact := range node.Facts() {
		readsFacts = true
		c.notePath(fact)
	}
	if def.Pure && len(args) > 0 && areKnown(args) {
		return c.fold(node, site.eval)
	}
	return operand{eval: site.eval, closed: areClosed(args) && !readsFacts}
}

func (c *compiler) urlBody(call *resolve.Expr) expression {
	fn := c.functions[call.Def]
	if fn.urlBody == nil {
		again := &compiler{stackCompiler: c.stackCompiler, source: fn.source, Findings: new(resolve.Findings)}
		fn.urlBody = again.url(call.Def.Body)
		if len(again.Errors) > 0 { // its patterns have counted twice
			c.Errorf(call.Pos, "%s", again.Errors[0].Message)
		}
	}
	return fn.urlBody
}

// eval evaluates the arguments left to right, and then the body, whose variables lie on the Frame's stack.
func (c *defCall) eval(f *Frame) value.Value {
	f.Env.Arena.Work(c.work)
	variables := f.push(c.slots)
	for i, arg := range c.args {
		variables[i] = arg(f)
		if !variables[i].Exists() {
			f.pop(c.slots)
			return value.Value{}
		}
	}
	if c.rule != nil {
		f.caller = c.rule
	}
	outer := f.variables
	f.variables = variables
	result := c.body(f)
	f.variables = outer
	f.pop(c.slots)
	if f.Tracer != nil && (c.rule != nil || !result.Exists()) {
		f.Tracer.Called(f.caller, Call{c.name, variables[:len(c.args)], result})
	}
	if !result.Exists() {
		return c.fail(f)
	}
	return result
}

func (c *defCall) fail(f *Frame) value.Value {
	f.Env.Arena.Work(failureWork)
	if inner, ok := errors.AsType[*defError](f.err); ok {
		return f.fail(&defError{inner.innermost, c, inner.cause})
	}
	return f.fail(&defError{c, c, f.err})
}

// defError is a failure in a function's body. It leaves out the calls between the first and the last.
type defError struct {
	innermost, outermost *defCall
	cause                error
}

func (e *defError) Unwrap() error { return e.cause }

func (e *defError) Error() string {
	where := fmt.Sprintf("in %s, called at %s", e.innermost.name, e.innermost.place)
	if e.outermost != e.innermost {
		where += fmt.Sprintf(" under %s, called at %s", e.outermost.name, e.outermost.place)
	}
	return where + ": " + e.cause.Error()
}

// Call is a call of a stack's own function that has ended.
type Call struct {
	Name   string
	Args   []value.Value
	Result value.Value // missing if it failed
}

// Tracer hears of each call that a rule makes itself, and of any other that fails.
type Tracer interface {
	// Called must copy the call's Args if it keeps them.
	Called(*Rule, Call)
	// Decoding is given the input of each call that takes bytes apart, even in a function.
	Decoding(*Rule, *builtin.Decoder, value.Value)
}
