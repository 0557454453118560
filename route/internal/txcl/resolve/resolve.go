// Package resolve owns what the names in a rule mean. It binds each path of a syntax
// tree to a slot or a fact, finds the op that the rule calls, and reports the names
// that mean nothing.
package resolve

import (
	"cmp"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// Stack is what the rules of one stack are resolved against.
type Stack struct {
	Guard  envelope.Guard
	Layout *envelope.Layout // gains the keys that the rules name
}

// Rule is what a rule needs beyond the bindings in its tree.
type Rule struct {
	Op *builtin.Op // nil if it has no EXEC
	// Outputs are the slots that its output goes to, and Views the top-level keys that
	// it changes in its private view. A syntax.Binding counts from 1 in them.
	Outputs []*envelope.Key
	Views   []string
	syntax.Findings
}

type resolver struct {
	*Stack
	Rule
	views     map[string]int
	outputs   map[*envelope.Key]int
	private   []value.Path // the "@" paths that the rule sets in its view alone
	variables []string     // those in scope, by slot
}

// TTL is the one fact that EMIT may write to.
var TTL = envelope.At("ttl")

// Resolve binds the paths of a rule that lies at a stage, such as "shop/100".
func (s *Stack) Resolve(tree *syntax.Rule, stage string) Rule {
	r := &resolver{Stack: s, views: map[string]int{}, outputs: map[*envelope.Key]int{}}
	r.expr(tree.When) // before there is a view

	after := slices.Concat(tree.SetAfter...)
	var outputs []*syntax.Path
	for _, a := range tree.Set {
		r.shadow(a.Target)
	}
	for _, pick := range tree.Picks() {
		r.shadow(pick.Target)
		// A fact selected under its own name is for the op alone, and no mistake.
		if pick.Target != pick.Source || s.Guard.Allows(pick.Target.Keys) {
			outputs = append(outputs, pick.Target)
		}
	}
	for _, a := range after {
		if r.allows(a.Target) {
			r.shadow(a.Target)
		}
	}
	for _, a := range tree.Emit {
		if !slices.Equal(a.Target.Keys, TTL) {
			outputs = append(outputs, a.Target)
		}
	}
	r.write(slices.DeleteFunc(outputs, func(p *syntax.Path) bool { return !r.allows(p) }))

	for _, a := range slices.Concat(tree.Set, after) {
		r.bind(a.Target) // SET reads its target, to see if it is missing
	}
	for _, a := range slices.Concat(tree.Set, tree.With, tree.Emit, after) {
		r.expr(a.Value)
	}
	for _, pick := range tree.Picks() {
		r.read(pick.Source)
		r.expr(pick.Default)
	}
	r.exec(tree, stage)
	return r.Rule
}

// shadow notes a path that the rule writes in its view.
func (r *resolver) shadow(p *syntax.Path) {
	if r.views[p.Keys[0]] == 0 {
		r.Views = append(r.Views, p.Keys[0])
		r.views[p.Keys[0]] = len(r.Views)
	}
	p.View = r.views[p.Keys[0]]
	if !r.Guard.Allows(p.Keys) {
		r.private = append(r.private, p.Keys)
	}
}

// allows warns of a write that cannot reach the envelope.
func (r *resolver) allows(p *syntax.Path) bool {
	if r.Guard.Allows(p.Keys) {
		return true
	}
	hint := syntax.Suggest("@", strings.Join(p.Keys[1:], "."), verdictNames)
	if p.Keys.HasPrefix(statePath) {
		hint = "; write to @tcp.res.state to change it"
	}
	r.Warnf(p.Pos, "%s is read-only, so this write is dropped%s", envelope.FormatPath(p.Keys), hint)
	return false
}

// write binds the paths of the rule's output.
func (r *resolver) write(paths []*syntax.Path) {
	// One path under "@" may hold another, so either each has a slot or they share one.
	shared := slices.ContainsFunc(paths, func(p *syntax.Path) bool {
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
func (r *resolver) expr(e syntax.Expr) {
	switch e := e.(type) {
	case *syntax.Path:
		r.read(e)
	case *syntax.Variable:
		r.variable(e)
	case *syntax.For:
		r.comprehension(e)
		return
	case *syntax.Call:
		if builtin.Lookup(e.Name) == nil {
			r.Errorf(e.Pos, "unknown function &%.64s%s", e.Name, syntax.Suggest("&", e.Name, builtin.FunctionNames()))
		}
	}
	for _, child := range syntax.Children(e) {
		r.expr(child)
	}
}

func (r *resolver) comprehension(e *syntax.For) {
	r.expr(e.Over)
	outer := len(r.variables)
	for _, v := range []*syntax.Variable{e.Key, e.Item} {
		if v != nil {
			v.Slot, r.variables = len(r.variables), append(r.variables, v.Text)
		}
	}
	if e.Key != nil && e.Key.Text == e.Item.Text {
		r.Errorf(e.Item.Pos, "the key and the item need different names")
	}
	r.expr(e.Filter)
	r.expr(e.Result)
	r.variables = r.variables[:outer]
}

func (r *resolver) variable(v *syntax.Variable) {
	for slot, name := range slices.Backward(r.variables) {
		if name == v.Text {
			v.Slot = slot
			return
		}
	}
	hint := "; " + syntax.WordHint(v.Text)
	if len(v.Text) <= 64 {
		hint = cmp.Or(syntax.Suggest("", v.Text, r.variables), hint)
	}
	r.Errorf(v.Pos, "no FOR gives %.64s a value%s", v.Text, hint)
}

func (r *resolver) bind(p *syntax.Path) {
	p.Ref, p.View = r.Layout.Ref(p.Keys, r.Guard), r.views[p.Keys[0]]
}

// read binds a path that is read, and warns of an "@" field that looks misspelt.
func (r *resolver) read(p *syntax.Path) {
	r.bind(p)
	if p.Keys[0] != envelope.Reserved || len(p.Keys) == 1 || r.Full() || r.isField(p.Keys) {
		return
	}
	for end := 2; end <= min(len(p.Keys), 4); end++ {
		if hint := syntax.Suggest("@", strings.Join(p.Keys[1:end], "."), fieldNames); hint != "" && !r.isField(p.Keys[:end]) {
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
