// Package resolve owns what a rule means. It lowers a syntax tree to the smaller one that the
// compiler and lint read, binds each path to a slot or a fact, finds the op that the rule calls,
// and reports the names that mean nothing.
package resolve

import (
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// Stack is what the rules of one stack are resolved against.
type Stack struct {
	Guard  envelope.Guard
	Layout *envelope.Layout // gains the keys that the rules name
	// CallWeight is what the calls of its functions add to the stack's weight. The call of a constant
	// costs as much as the constant written out.
	CallWeight int64

	defs     map[string]*Def
	defNames []string // to suggest from
}

type resolver struct {
	*Stack
	*Rule
	def       *Def // whose body is in hand, or nil
	views     map[string]int
	outputs   map[*envelope.Key]int
	private   []value.Path // the "@" paths that the rule sets in its view alone
	variables []string     // those in scope, by slot
}

// TTL is the one fact that EMIT may write to.
var TTL = envelope.At("ttl")

// Resolve fills in a lowered rule that lies at a stage, such as "shop/100".
func (s *Stack) Resolve(rule *Rule, stage string) {
	r := &resolver{Stack: s, Rule: rule, views: map[string]int{}, outputs: map[*envelope.Key]int{}}
	r.expr(r.When) // before there is a view

	after := slices.Concat(r.SetAfter...)
	var outputs []*Expr
	for _, a := range r.Set {
		r.shadow(a.Target)
	}
	for _, pick := range r.Picks {
		r.shadow(pick.Target)
		// A fact selected under its own name is for the op alone, and no mistake.
		if pick.Target != pick.Source || s.Guard.Allows(pick.Target.Keys) {
			outputs = append(outputs, pick.Target)
		}
	}
	for _, a := range after {
		if r.allows(a.Target.Pos, a.Target.Keys) {
			r.shadow(a.Target)
		}
	}
	for _, a := range r.Emit {
		if !slices.Equal(a.Target.Keys, TTL) {
			outputs = append(outputs, a.Target)
		}
	}
	r.write(slices.DeleteFunc(outputs, func(p *Expr) bool { return !r.allows(p.Pos, p.Keys) }))

	for _, a := range slices.Concat(r.Set, after) {
		r.bind(a.Target) // SET reads its target, to see if it is missing
	}
	for _, e := range r.Values() {
		r.expr(e)
	}
	r.exec(stage)
	r.Mentions = r.mentions()
}

// shadow notes a path that the rule writes in its view.
func (r *resolver) shadow(p *Expr) {
	if r.views[p.Keys[0]] == 0 {
		r.Views = append(r.Views, p.Keys[0])
		r.views[p.Keys[0]] = len(r.Views)
	}
	p.View = r.views[p.Keys[0]]
	if !r.Guard.Allows(p.Keys) {
		r.private = append(r.private, p.Keys)
	}
}

// suggestField's Fix leaves the @ alone, since the path may be written in its long form.
func suggestField(keys, names []string) syntax.Hint {
	hint := syntax.Suggest("@", strings.Join(keys, "."), names)
	hint.Fix.Old = strings.TrimPrefix(hint.Fix.Old, "@")
	hint.Fix.New = strings.TrimPrefix(hint.Fix.New, "@")
	return hint
}

// allows warns of a write that cannot reach the envelope.
func (r *resolver) allows(at syntax.Pos, path value.Path) bool {
	if r.Guard.Allows(path) {
		return true
	}
	hint := suggestField(path[1:], verdictNames)
	if path.HasPrefix(statePath) {
		hint = syntax.Hint{Text: "; write to @tcp.res.state to change it"}
	}
	r.Warnf(at, "%s is read-only, so this write is dropped%s", envelope.FormatPath(path), hint)
	return false
}

// write binds the paths of the rule's output.
func (r *resolver) write(paths []*Expr) {
	// One path under "@" may hold another, so either each has a slot or they share one.
	shared := slices.ContainsFunc(paths, func(p *Expr) bool {
		key, _ := r.Layout.Locate(p.Keys)
		return key == envelope.Rest
	})
	for _, p := range paths {
		key, rest := r.Layout.Locate(p.Keys)
		if shared && p.Keys[0] == envelope.Reserved {
			key, rest = envelope.Rest, p.Keys[1:]
		}
		if r.outputs[key] == 0 {
			r.Outputs = append(r.Outputs, key)
			r.outputs[key] = len(r.Outputs)
		}
		p.Output, p.InOutput = r.outputs[key], rest
	}
}

// expr resolves a value, which may be nil.
func (r *resolver) expr(e *Expr) {
	switch {
	case e == nil:
		return
	case e.Is(Path) && r.def != nil && e.Keys[0] != envelope.Reserved:
		r.Errorf(e.Pos, "a function sees only its parameters and @ facts; give &%s a parameter, and pass %.64s in the call", r.def.Name, e.Text)
		r.bind(e)
	case e.Is(Path):
		r.read(e)
	case e.Is(Variable):
		r.variable(e)
	case e.Is(For):
		r.comprehension(e)
		return
	case e.Is(Call):
		r.call(e)
	}
	for _, arg := range e.Args {
		r.expr(arg)
	}
	r.pattern(e)
	e.fold() // since calls may have become Literals
}

// declare brings a variable into scope.
func (r *resolver) declare(v *Expr) {
	v.Slot, r.variables = len(r.variables), append(r.variables, v.Text)
	if r.def != nil {
		r.def.Slots = max(r.def.Slots, len(r.variables))
	}
}

func (r *resolver) comprehension(e *Expr) {
	r.expr(e.Args[0])
	outer := len(r.variables)
	for _, v := range e.Names {
		if slices.Contains(r.variables[outer:], v.Text) {
			r.Errorf(v.Pos, "the key and the item need different names")
		}
		r.declare(v)
	}
	for _, arg := range e.Args[1:] {
		r.expr(arg)
	}
	r.variables = r.variables[:outer]
}

func (r *resolver) variable(v *Expr) {
	for slot, name := range slices.Backward(r.variables) {
		if name == v.Text {
			v.Slot = slot
			return
		}
	}
	hint := syntax.Suggest("", v.Text, r.variables)
	if r.def != nil {
		r.Errorf(v.Pos, "&%s has no parameter %.64s%s", r.def.Name, v.Text, hint)
		return
	}
	r.Errorf(v.Pos, "no FOR gives %.64s a value%s", v.Text, hint.Or("; "+syntax.WordHint(v.Text)))
}

func (r *resolver) bind(p *Expr) {
	p.Ref, p.View = r.Layout.Ref(p.Keys, r.Guard), r.views[p.Keys[0]]
}

// maxPrivate is how many "@" paths a rule may set and still have what it reads compared with each.
const maxPrivate = 256

// read binds a path that is read, and warns of an "@" field that looks misspelt.
func (r *resolver) read(p *Expr) {
	r.bind(p)
	if p.Keys[0] != envelope.Reserved || len(p.Keys) == 1 || r.Full() || len(r.private) > maxPrivate || r.isField(p.Keys) {
		return
	}
	for end := 2; end <= min(len(p.Keys), 4); end++ {
		if hint := suggestField(p.Keys[1:end], fieldNames); hint.Text != "" && !r.isField(p.Keys[:end]) {
			r.Warnf(p.Pos, "nothing sets %s%s", envelope.FormatPath(p.Keys[:end]), hint)
			return
		}
	}
}

var (
	statePath = envelope.At("tcp.state")

	fieldNames, verdictNames []string
	fieldPaths               []value.Path
)

func init() {
	for _, f := range envelope.Fields {
		fieldNames, fieldPaths = append(fieldNames, f.Name), append(fieldPaths, f.Path())
		if f.Verdict && !f.Boot {
			verdictNames = append(verdictNames, f.Name)
		}
	}
}

func (r *resolver) isField(path value.Path) bool {
	return slices.Contains(r.Guard.Handlers, path[1]) || path.Related(fieldPaths) || path.Related(r.private)
}
