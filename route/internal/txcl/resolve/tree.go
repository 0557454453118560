package resolve

import (
	"iter"
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// Rule is what one rule means. Clauses that may repeat are joined in order.
type Rule struct {
	syntax.Pos
	Span  syntax.Span // all of its text
	Name  string      // empty for the one rule of a file without RULE
	Scope int         // if its file gives it one

	When     *Expr // nil matches always
	Set      []Assign
	Selects  bool // whether it has a SELECT, of which "SELECT *" has no Picks
	Picks    []Pick
	SetAfter [][]Assign // each SET that follows the SELECT
	With     []Assign
	Priority int64
	Exec     *Expr
	Emit     []Assign

	// Resolve fills in the rest.
	Op *builtin.Op // nil if it has no EXEC
	// Outputs are the slots that its output goes to, and Views the top-level keys that
	// it changes in its private view. A Place counts from 1 in them.
	Outputs []*envelope.Key
	Views   []string
	// Mentions are the paths that it reads or deletes, and any part of .error that it writes.
	Mentions []value.Path
	Findings
}

// Assign is "path = value", or an option of WITH.
type Assign struct {
	Target, Value *Expr
	Option        *builtin.Param // nil unless it is an option that the op has
}

// Pick is "source AS target DEFAULT value". With no AS, Target is Source. Default may be nil.
type Pick struct{ Source, Target, Default *Expr }

// Writes returns the assignments that reach the envelope: those of EMIT, and of any SET after SELECT.
func (r *Rule) Writes() []Assign { return slices.Concat(r.Emit, slices.Concat(r.SetAfter...)) }

// Option returns the last value that the rule gives an option, or nil.
func (r *Rule) Option(name string) *Expr {
	for _, option := range slices.Backward(r.With) {
		if option.Target.Keys[0] == name {
			return option.Value
		}
	}
	return nil
}

// Gives reports whether the rule gives an option.
func (r *Rule) Gives(option string) bool { return r.Option(option) != nil }

// Values returns all that the rule evaluates once it fires. Some may be nil.
func (r *Rule) Values() (values []*Expr) {
	for _, a := range slices.Concat(r.Set, r.With, r.Writes()) {
		values = append(values, a.Value)
	}
	for _, pick := range r.Picks {
		values = append(values, pick.Source, pick.Default)
	}
	return values
}

// Expr is a value or a condition. Its methods may be called on nil, which stands for none.
type Expr struct {
	Kind Kind
	syntax.Pos
	Text string // as written

	Op     string  // how a Call or a Test is written, such as "&len", "+" or "<="
	Args   []*Expr // the operands
	Names  []*Expr // what is named rather than evaluated: keys, as Literals, or Variables
	Value  value.Value
	Func   *builtin.Function // of a Call; nil if there is no such function
	Def    *Def              // of a DefCall, and of a Literal that stands for the call of a constant
	Slot   int               // of a Variable
	*Place                   // of a Path
}

// Kind is what an Expr does.
type Kind uint8

// The kinds, and the fields that each uses.
const (
	Literal  Kind = iota // Value, which no other kind has. A list or an object of Literals is one too
	Path                 // Place
	Variable             // Text and Slot
	Call                 // Func of Args. Arithmetic and a format string are Calls too
	Member               // Args[0].Names[0]
	Index                // Args[0][Args[1]]
	List                 // [Args]
	Object               // {Names: Args}
	For                  // [Args[2] FOR Names IN Args[0] IF Args[1]], of which the filter may be nil. Any Args[3] is an object's key
	Paren                // (Args[0]), which keeps a path from being converted
	And                  // of Args
	Or                   // of Args
	Not                  // !Args[0]
	Exists               // exists Args[0]
	Test                 // Args[0] Op Args[1]
	DefCall              // Def of Args
	Opaque               // a part of a function's body that its callers know nothing of
)

// Place is where a Path leads in the envelope. Resolve fills in all but the Keys.
type Place struct {
	Keys value.Path   // with "@" expanded
	Ref  envelope.Ref // for reading it
	// View and Output count from 1 among the rule's. They are 0 if the rule does not
	// change the path's top-level key in its view, or write the path to its output.
	View, Output int
	InOutput     value.Path // the rest of the path, below that output's slot
}

// Is reports whether e is of one of some kinds.
func (e *Expr) Is(kinds ...Kind) bool { return e != nil && slices.Contains(kinds, e.Kind) }

// IsNull reports whether e is the literal null.
func (e *Expr) IsNull() bool { return e.Is(Literal) && e.Value.IsNull() }

// Written returns the text of e or, if e stands for a constant function, that of its body.
func (e *Expr) Written() string {
	if e.Is(Literal) && e.Def != nil {
		return e.Def.outcomes[0].Text
	}
	return e.Text
}

// Unwrap returns what is inside any parentheses.
func (e *Expr) Unwrap() *Expr {
	for e.Is(Paren) {
		e = e.Args[0]
	}
	return e
}

// Pattern returns the literal that e matches text against, or nil.
func (e *Expr) Pattern() *Expr {
	if e.Is(Test) && (e.Op == "=~" || e.Op == "!~") {
		return e.Args[1]
	}
	if !e.Is(Call) || e.Func == nil || e.Func.CheckCount(len(e.Args)) != nil {
		return nil
	}
	if i := e.Func.LiteralParam(); i >= 0 && e.Func.Params[i].Type == builtin.Pattern && e.Args[i].Is(Literal) {
		return e.Args[i]
	}
	return nil
}

// Find yields the nodes of some kinds, from e down. Of the stack's functions that e calls, it yields
// the facts that they read and their plain tests of those, each at the position of the call.
func (e *Expr) Find(kinds ...Kind) iter.Seq[*Expr] {
	return func(yield func(*Expr) bool) { e.find(kinds, yield) }
}

func (e *Expr) find(kinds []Kind, yield func(*Expr) bool) (more bool) {
	if e.Is(kinds...) && !yield(e) {
		return false
	}
	if e.Is(DefCall) && !e.findFacts(kinds, yield) {
		return false
	}
	return e == nil || !slices.ContainsFunc(e.Args, func(arg *Expr) bool { return !arg.find(kinds, yield) })
}

func (e *Expr) findFacts(kinds []Kind, yield func(*Expr) bool) (more bool) {
	return !slices.ContainsFunc(e.Def.facts, func(fact *Expr) bool { return fact.Is(kinds...) && !yield(fact.seenFrom(e)) })
}

// Facts yields the paths that the function of a DefCall reads.
func (e *Expr) Facts() iter.Seq[*Expr] {
	return func(yield func(*Expr) bool) { e.findFacts([]Kind{Path}, yield) }
}

// Paths returns the paths that e reads.
func (e *Expr) Paths() (paths []value.Path) {
	for path := range e.Find(Path) {
		paths = append(paths, path.Keys)
	}
	return paths
}

// Outcomes returns e or, if e chooses among values or calls a function of the stack, each that it may give.
func (e *Expr) Outcomes() (outcomes []*Expr) {
	for queue := []*Expr{e}; len(queue) > 0; queue = queue[1:] {
		before := len(queue)
		switch call := queue[0].Unwrap(); {
		case call.Is(Call) && call.Func != nil:
			for i, arg := range call.Args {
				if call.Func.Passes(i, len(call.Args)) {
					queue = append(queue, arg)
				}
			}
		case call.Is(DefCall):
			for _, outcome := range call.Def.outcomes {
				queue = append(queue, outcome.seenFrom(call))
			}
			for _, i := range call.Def.passes {
				queue = append(queue, call.Args[i])
			}
		}
		if len(queue) == before && queue[0] != nil {
			outcomes = append(outcomes, queue[0])
		}
	}
	return outcomes
}
