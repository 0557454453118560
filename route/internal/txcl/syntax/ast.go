// Package syntax owns the grammar of txcl: it turns the text of a file into
// trees, and knows nothing of what the names in it mean.
package syntax

import (
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// Pos is a byte offset in a file's text.
type Pos int

// Position returns p, so that every node that embeds a Pos can give it.
func (p Pos) Position() Pos { return p }

// File is the rules of one file.
type File struct {
	Rules []*Rule
	// Scoped reports whether it begins with SCOPE, and so gives its rules their scopes.
	Scoped bool
	Errors []Error

	Tokens   int        // how many it has, each key of a path counted too
	Patterns []*Literal // its regexes
}

// Rule is one rule. Clauses that may repeat are joined in order.
type Rule struct {
	Pos
	Name  string // empty for the one rule of a file without RULE
	Scope int    // if the file is Scoped

	When     Expr // nil matches always
	Set      []Assign
	Select   *Select
	SetAfter [][]Assign // each SET that follows the SELECT
	With     []Assign
	Priority int64
	Exec     *Literal
	Emit     []Assign
}

// Picks returns those of the rule's SELECT, if it has one.
func (r *Rule) Picks() []Pick {
	if r.Select == nil {
		return nil
	}
	return r.Select.Picks
}

// Assign is "path = value", or an option of WITH.
type Assign struct {
	Target *Path
	Value  Expr
}

// Select is a SELECT clause. "SELECT *" has no picks.
type Select struct {
	Picks []Pick
}

// Pick is "source AS target DEFAULT value".
type Pick struct {
	Source, Target *Path
	Default        Expr // may be nil
}

// Expr is a value or a condition: a pointer to one of the types that embed a Span.
type Expr interface {
	Position() Pos
	Source() string
}

// Span is where a node is written.
type Span struct {
	Pos
	Text string // as written, with its quotes and escapes
}

// Source returns the Text.
func (s Span) Source() string { return s.Text }

// Literal is a constant. A regex is the string of its pattern.
type Literal struct {
	Span
	Value value.Value
}

// Path is a place in the envelope, with "@" expanded.
type Path struct {
	Span
	Keys value.Path
	Binding
}

// Binding is where a Path leads. Package resolve fills it in.
type Binding struct {
	Ref envelope.Ref // for reading it
	// View and Output count from 1 among the rule's. They are 0 if the rule does not
	// change the path's top-level key in its view, or write the path to its output.
	View, Output int
	InOutput     value.Path // the rest of the path, below that output's slot
}

// Call is "&name(args)", or the arithmetic or format string that stands for one.
type Call struct {
	Span
	Name     string
	Args     []Expr
	Operator string // such as "+", or Format; empty for a call that is written as one
}

// Format is the Operator of f"…", which calls concat.
const Format = `f"…"`

// Variable is a name that an enclosing For gives a value.
type Variable struct {
	Span
	Slot int // package resolve fills it in
}

// Member is "of.key".
type Member struct {
	Span
	Of  Expr
	Key string
}

// Index is "of[key]".
type Index struct {
	Span
	Of, Key Expr
}

// List is "[items]", unless all are literals.
type List struct {
	Span
	Items []Expr
}

// Object is "{key: value}", unless all are literals.
type Object struct {
	Span
	Keys   []*Literal
	Values []Expr
}

// For is "[Result FOR Key, Item IN Over IF Filter]".
type For struct {
	Span
	Result, Over, Filter Expr      // Filter may be nil
	Key, Item            *Variable // Key may be nil
}

// Paren is "(inner)".
type Paren struct {
	Span
	Inner Expr
}

// Logic is terms joined by "||" if Any, and otherwise by "&&".
type Logic struct {
	Span
	Any   bool
	Terms []Expr
}

// Not is "!operand".
type Not struct {
	Span
	Operand Expr
}

// Exists is "exists operand".
type Exists struct {
	Span
	Operand Expr
}

// Test is one comparison.
type Test struct {
	Span
	Op          string // such as "<=", "=~" or "in"
	Left, Right Expr
}
