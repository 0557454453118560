// Package syntax owns the grammar of txcl: it turns the text of one rule into a
// tree, and knows nothing of what the names in it mean.
package syntax

import (
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// Pos is a byte offset in a rule's text.
type Pos int

// Position returns p, so that every node that embeds a Pos can give it.
func (p Pos) Position() Pos { return p }

// Rule is one file. Clauses that may repeat are joined in order.
type Rule struct {
	When     Cond // nil matches always
	Set      []Assign
	Select   *Select
	SetAfter [][]Assign // each SET that follows the SELECT
	With     []Assign
	Priority int64
	Exec     *Literal
	Emit     []Assign

	Tokens   int        // how many it has, each key of a path counted too
	Patterns []*Literal // its regexes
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

// Expr is a *Literal, a *Path or a *Call.
type Expr interface {
	Position() Pos
}

// Literal is a constant. A regex is the string of its pattern.
type Literal struct {
	Pos
	Value value.Value
	Text  string // as written, with its quotes and escapes
}

// Path is a place in the envelope, with "@" expanded.
type Path struct {
	Pos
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

// Call is "&name(args)".
type Call struct {
	Pos
	Name string
	Args []Expr
}

// Cond is an Or, an And, a Not or a *Test.
type Cond interface {
	cond()
}

// Or holds if any of its terms does.
type Or []Cond

// And holds if all of its terms do.
type And []Cond

// Not holds if Cond does not.
type Not struct{ Cond Cond }

// Test is one comparison.
type Test struct {
	Left  *Path
	Op    string // as written, such as "<=" or "=~"
	Right Expr
	Text  string // the whole test, as written
}

func (Or) cond()    {}
func (And) cond()   {}
func (Not) cond()   {}
func (*Test) cond() {}
