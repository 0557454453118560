package resolve

import (
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// Def is a function that a stack defines.
type Def struct {
	syntax.Pos // of its name
	Name       string
	Params     []*Expr // Variables
	Body       *Expr   // nil after a mistake

	// ResolveDef fills in these.
	Slots int  // how many variables its body needs, of which the parameters come first
	Pure  bool // whether the same arguments always give the same result
	Findings

	// Its callers fill in these.
	Called    bool
	IsPattern bool // whether it is a constant that is used as one

	// Summarize fills in the rest, so that nothing need follow a call into the body.
	constant bool
	depth    int     // of its body, counting the functions that it calls
	facts    []*Expr // the facts that it reads, and its plain tests of them
	outcomes []*Expr // what it may give, besides its parameters
	passes   []int   // the parameters that it may give
	weight   int64   // of what each call stands for
}

const (
	// maxDepth bounds how deep a body nests with the functions that it calls, and so the stack of a run.
	maxDepth = 512
	// maxOutcomes is how many of a function's outcomes its callers know of.
	maxOutcomes = 64
	// nodeWeight is what a call weighs for each node that it stands for.
	nodeWeight = 24
	// maxCallWeight bounds Stack.CallWeight.
	maxCallWeight = 8 << 20
)

// Define gives a function its name, unless another has that.
func (s *Stack) Define(def *Def) (other *Def) {
	if s.defs == nil {
		s.defs = map[string]*Def{}
	}
	if other = s.defs[def.Name]; other != nil {
		return other
	}
	s.defs[def.Name] = def
	if len(builtin.FunctionNames())+len(s.defNames) < maxSuggested {
		s.defNames = append(s.defNames, def.Name)
	}
	return nil
}

// maxSuggested bounds the names that an unknown function's is compared with.
const maxSuggested = 512

// defOf returns the stack's own function that a Call names, or nil.
func (s *Stack) defOf(call *Expr) *Def {
	if name, isNamed := strings.CutPrefix(call.Op, "&"); isNamed {
		return s.defs[name]
	}
	return nil
}

// Order returns functions so that each follows those that it calls. One that closes a cycle gets an error.
func (s *Stack) Order(defs []*Def) []*Def {
	o := &orderer{Stack: s, seen: map[*Def]bool{}}
	for _, def := range defs {
		o.visit(def)
	}
	return o.ordered
}

type orderer struct {
	*Stack
	seen    map[*Def]bool
	callers []*Def // of the function in hand, outermost first
	ordered []*Def
}

func (o *orderer) visit(def *Def) {
	if o.seen[def] {
		return
	}
	o.seen[def] = true
	o.callers = append(o.callers, def)
	for call := range def.Body.Find(Call) {
		switch callee := o.defOf(call); {
		case callee == nil || len(def.Errors) > 0:
		case slices.Contains(o.callers, callee):
			def.reportCycle(call.Pos, o.callers[slices.Index(o.callers, callee):])
		case len(o.callers) > maxDepth:
			def.reportDepth()
		default:
			o.visit(callee)
		}
	}
	o.callers = o.callers[:len(o.callers)-1]
	o.ordered = append(o.ordered, def)
}

// reportCycle takes the functions from the one that def calls to def itself.
func (def *Def) reportCycle(at syntax.Pos, cycle []*Def) {
	var names []string
	for _, link := range cycle {
		names = append(names, "&"+link.Name)
	}
	fix := "to repeat something, use FOR"
	if builtin.Lookup(cycle[0].Name) != nil {
		fix = "to call the built-in " + names[0] + ", give yours another name"
	}
	def.Errorf(at, "a function cannot call itself, and &%s calls %.300s; %s", def.Name, strings.Join(names, ", which calls "), fix)
}

func (def *Def) reportDepth() {
	def.Errorf(def.Pos, "&%s is part of a chain of calls that nests deeper than %d; use fewer functions", def.Name, maxDepth)
}

// ResolveDef fills in a lowered function. Those that it calls have been through Summarize.
func (s *Stack) ResolveDef(def *Def) {
	if def.Body == nil {
		return
	}
	def.depth = s.depth(def.Body) // before constants are put in, since those nest too
	if def.depth > maxDepth && len(def.Errors) == 0 {
		def.reportDepth()
	}
	r := &resolver{Stack: s, Rule: &Rule{Findings: def.Findings}, def: def}
	for _, param := range def.Params {
		if slices.Contains(r.variables, param.Text) {
			r.Errorf(param.Pos, "&%s has two parameters named %.64s: rename one", def.Name, param.Text)
		}
		r.declare(param)
	}
	r.expr(def.Body)
	def.Findings, def.Pure = r.Findings, true
	for e := range def.Body.Find(Path, Call, DefCall) {
		def.Pure = def.Pure && (e.Is(Call) && e.Func != nil && !e.Func.Varies || e.Is(DefCall) && e.Def.Pure)
	}
}

func (s *Stack) depth(e *Expr) (deepest int) {
	if e == nil {
		return 0
	}
	if e.Is(Literal) {
		return valueDepth(e.Value)
	}
	if callee := s.defOf(e); callee != nil {
		deepest = callee.depth
	}
	for _, arg := range e.Args {
		deepest = max(deepest, s.depth(arg))
	}
	return 1 + deepest
}

func valueDepth(v value.Value) (deepest int) {
	for item := range v.Items() {
		deepest = max(deepest, valueDepth(item))
	}
	for _, m := range v.Members() {
		deepest = max(deepest, valueDepth(m.Value))
	}
	return 1 + deepest
}

// Summarize notes what the callers of a compiled function need to know of it. If it has no parameters,
// known is what it always gives, or missing. A function that has an error loses its body.
func (def *Def) Summarize(known value.Value) {
	if def.Body == nil || len(def.Errors) > 0 {
		def.Body, def.Pure, def.depth = nil, false, 0
		return
	}
	if def.constant = len(def.Params) == 0 && known.Exists(); def.constant {
		def.outcomes, def.weight = []*Expr{{Text: def.Body.Written(), Value: known}}, int64(known.Size())
		return
	}
	seen := map[string]bool{}
	for e := range def.Body.Find(Path, Test, Exists) {
		if (e.Is(Path) || e.Args[0].Is(Path) && e.Args[len(e.Args)-1].Is(Path, Literal)) && !seen[e.Text] {
			seen[e.Text] = true
			def.facts = append(def.facts, e)
		}
	}
	for _, e := range def.Body.Outcomes() {
		switch {
		case e.Is(Variable):
			def.passes = append(def.passes, e.Slot)
		case len(def.outcomes) < maxOutcomes:
			def.outcomes = append(def.outcomes, e)
		}
	}
	slices.Sort(def.passes)
	def.passes = slices.Compact(def.passes)
	for _, e := range slices.Concat(def.facts, def.outcomes) {
		def.weight += e.ownWeight()
		for _, arg := range e.Args {
			def.weight += arg.ownWeight()
		}
	}
}

func (e *Expr) ownWeight() int64 {
	switch {
	case e.Is(Literal):
		return int64(nodeWeight + e.Value.Size())
	case e.Is(Path):
		return int64(nodeWeight + len(e.Text))
	}
	return nodeWeight
}

// seenFrom returns a node of a function's body as a caller sees it, whose file may be another: at
// the call, and with only those operands that are literals or paths.
func (e *Expr) seenFrom(call *Expr) *Expr {
	seen := *e
	seen.Pos, seen.Names, seen.Args = call.Pos, nil, make([]*Expr, len(e.Args))
	for i, arg := range e.Args {
		seen.Args[i] = &Expr{Kind: Opaque, Pos: call.Pos}
		if arg.Is(Literal, Path) {
			seen.Args[i] = arg.seenFrom(call)
		}
	}
	if !e.Is(Literal, Path, Call, Test, Exists) {
		seen.Kind = Opaque
	}
	return &seen
}

// call binds a Call to the stack's own function if there is one, and turns that of a constant into a Literal.
func (r *resolver) call(e *Expr) {
	def := r.defOf(e)
	if def == nil {
		r.checkBuiltin(e)
		return
	}
	def.Called = true
	e.Kind, e.Func, e.Def = DefCall, nil, def
	switch {
	case def.Body == nil: // whose mistake has been reported
	case len(e.Args) != len(def.Params):
		r.Errorf(e.Pos, "%s %v", def.signature(), builtin.CheckCount(len(def.Params), len(e.Args)))
		e.Def = &Def{Name: def.Name} // with no body, so that nothing follows the call
	case !r.afford(e, def.weight):
		e.Def = &Def{Name: def.Name}
	case def.constant:
		*e = Expr{Pos: e.Pos, Text: e.Text, Value: def.outcomes[0].Value, Def: def}
	}
}

func (r *resolver) checkBuiltin(call *Expr) {
	if call.Func != nil || len(r.Errors) >= MaxFindings {
		return
	}
	names := slices.Concat(builtin.FunctionNames(), r.defNames)
	r.Errorf(call.Pos, "unknown function %.65s%s", call.Op, syntax.Suggest("&", call.Op[1:], names))
}

// signature is short enough for a message.
func (def *Def) signature() string {
	const mostBytes = 200
	var names []string
	for _, param := range def.Params {
		names = append(names, param.Text)
	}
	list := strings.Join(names, ", ")
	if len(list) > mostBytes {
		list = "…"
	}
	return "&" + def.Name + "(" + list + ")"
}

// afford adds to CallWeight, and reports whether that is still within its bound.
func (r *resolver) afford(call *Expr, weight int64) bool {
	r.CallWeight += weight
	if r.CallWeight > maxCallWeight {
		r.Errorf(call.Pos, "the stack's calls stand for over %d MiB of constants and facts; put a large constant in the envelope once, and read it from there", maxCallWeight>>20)
	}
	return r.CallWeight <= maxCallWeight
}

// pattern checks what a node matches text against, if a function gives that.
func (r *resolver) pattern(e *Expr) {
	switch p := e.Pattern(); {
	case p == nil || p.Def == nil && p.Is(Literal):
		return
	case p.Is(Literal) && p.Value.IsString():
		p.Def.IsPattern = true
		if r.afford(p, builtin.ParseWeight(p.Value.Text())) {
			return
		}
	case e.Is(Call): // for the compiler to report
		return
	case p.Def == nil || p.Def.Body != nil:
		r.Errorf(p.Pos, "%s takes a regex, a string, or a DEF of a constant string that has no parameters", e.Op)
	}
	e.Pattern().Value = value.NewString("")
}
