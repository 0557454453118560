package txcl

import (
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// stackCompiler is what the compilers of one stack share.
type stackCompiler struct {
	regexes   *builtin.Regexes
	functions map[*resolve.Def]*function
}

// compiler turns the resolved tree of one rule, function or sink into closures.
type compiler struct {
	stackCompiler
	source *source
	rule   *Rule // nil for a function or a sink
	*resolve.Findings
	afterOp bool         // whether paths are read from the op's result first
	emitted map[int]bool // the outputs that have been written to
	last    **emission   // where the next write is linked in
	term    *term        // the part of the WHEN in hand, or nil outside it
	lists   int          // how many lists from lists are open
}

// compile fills in a rule from its resolved tree, and adds to the tree's findings.
func (r *Rule) compile(tree *resolve.Rule, c *compiler) {
	c.rule, c.emitted, c.last = r, map[int]bool{}, &r.emit
	r.Op, r.Priority, r.outputs, r.views, r.mentions = tree.Op, tree.Priority, tree.Outputs, tree.Views, tree.Mentions
	r.Prepares = tree.Exec != nil || tree.Selects || len(tree.Set)+len(tree.With) > 0 ||
		slices.ContainsFunc(tree.Emit, func(a resolve.Assign) bool { return slices.Equal(a.Target.Keys, resolve.TTL) })
	r.framed, r.Handling = r.Prepares, handlingOf(tree)
	for _, e := range append(tree.Values(), tree.When) {
		r.Scope.Stack.ReadsError = r.Scope.Stack.ReadsError || anyUnder(e.Paths(), errorPath)
	}
	r.SelectsAll = tree.Selects && len(tree.Picks) == 0
	r.holds = func(*Frame) bool { return true }
	if tree.When != nil {
		c.when(tree.When)
	}
	r.set, r.options = c.assignments(tree.Set), c.options(tree.With)
	c.noteHints(tree.With)
	for _, clause := range tree.SetAfter {
		r.setAfter = append(r.setAfter, c.assignments(clause))
	}

	for i, p := range tree.Picks {
		fallback := constant(value.NewString(""))
		if p.Default != nil {
			fallback = c.operand(p.Default)
		}
		r.picks = append(r.picks, pick{assignment{p.Target.Place, fallback.eval}, c.read(p.Source.Place)})
		c.emit(p.Target.Place, operand{eval: func(f *Frame) value.Value { return f.picked[i] }})
	}
	if tree.Exec != nil {
		r.Target, c.afterOp = tree.Exec.Value.Text(), true
	}
	for _, a := range tree.Emit {
		c.emit(a.Target.Place, c.operand(a.Value))
		if a.Target.Keys.HasPrefix(envelope.Report.Path) {
			r.FixedReport = len(a.Target.Keys) == len(envelope.Report.Path) && !slices.ContainsFunc(a.Value.Outcomes(), isComputed)
		}
	}
}

func isComputed(e *resolve.Expr) bool { return !e.Is(resolve.Literal) }

func (c *compiler) assignments(list []resolve.Assign) (compiled []assignment) {
	for _, a := range list {
		compiled = append(compiled, assignment{a.Target.Place, c.operand(a.Value).eval})
	}
	return compiled
}

// emit adds a write to the rule's output. One that is dropped can still fail.
func (c *compiler) emit(target *resolve.Place, written operand) {
	r, output, eval := c.rule, target.Output-1, written.eval
	e := &emission{value: eval, output: len(r.outputs)}
	switch {
	case slices.Equal(target.Keys, resolve.TTL):
		e.value = emitTTL(eval)
	case output < 0:
		r.framed = true
	case len(target.InOutput) == 0:
		e.output, e.key, e.known = output, r.outputs[output], written.known
	default:
		e.output, e.key = output, r.outputs[output]
		e.value = emitBelow(c.outputSoFar(output), target.InOutput, eval)
	}
	*c.last, c.last = e, &e.next
	c.emitted[output] = true
}

// outputSoFar reads what the rule's op and its earlier writes have put in an output.
func (c *compiler) outputSoFar(output int) reader {
	switch path := c.rule.outputs[output].Path; {
	case c.emitted[output]:
		c.rule.framed = true
		return func(f *Frame) value.Value { return f.output[output] }
	case c.rule.Op != nil:
		return func(f *Frame) value.Value { return f.Result.At(path) }
	}
	return func(*Frame) value.Value { return value.Value{} }
}

func emitBelow(base reader, path value.Path, eval expression) expression {
	return func(f *Frame) value.Value {
		v := eval(f)
		if !v.Exists() {
			return v
		}
		return f.Env.Arena.With(base(f), path, v)
	}
}

func emitTTL(eval expression) expression {
	return func(f *Frame) value.Value {
		f.TTL = eval(f)
		return f.TTL
	}
}

func (c *compiler) noteHints(options []resolve.Assign) {
	stack := c.rule.Scope.Stack
	for _, option := range options {
		if option.Option != nil && option.Option.Hidden {
			stack.Hints.Join(Hints{Keys: keySources(option.Value, nil), Keyed: true})
		}
		switch paths := option.Value.Value; option.Target.Keys[0] {
		case "redact":
			stack.Redacts = true
			stack.Hints.Add(paths, value.Value{})
		case "omit":
			stack.Redacts = true
			stack.Hints.Add(value.Value{}, paths)
		}
	}
}
