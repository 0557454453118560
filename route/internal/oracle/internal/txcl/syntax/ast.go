// Package syntax owns the grammar of txcl: it turns the text of one rule into a
// tree, and knows nothing of what the names in it mean.
package syntax

import "github.com/txco/txco/route/internal/oracle/internal/value"

// Pos is a byte offset in a rule's text.
type Pos int

// Position returns p, so that every node that embeds a Pos can give it.
func (p Pos) Position() Pos { return p }

// Error is a mistake at a place in a rule.
type Error struct {
	Pos
	Message string
}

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
}

// Path is a place in the envelope, with "@" expanded.
type Path struct {
	Pos
	Keys value.Path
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
