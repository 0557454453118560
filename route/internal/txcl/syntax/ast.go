// Package syntax owns the grammar of txcl. It turns the text of a file into a tree that is faithful
// to it, so that the text can be printed again, and it knows nothing of what the names in it mean.
package syntax

// Pos is a byte offset in a file's text.
type Pos int

// Span is where a node is written: from its first byte up to, but not including, End.
type Span struct{ Start, End Pos }

// Extent returns s, so that every node that embeds a Span can give it.
func (s Span) Extent() Span { return s }

// Node is a pointer to one of the types that embed a Span.
type Node interface{ Extent() Span }

// Token is a name, an operator or a literal, as it is written.
type Token struct {
	Span
	Text string
}

// Error is a mistake at a place in a file.
type Error struct {
	Pos
	Message string
	Fix     Fix
}

// File is the tree of one file.
type File struct {
	Text     string
	Decls    []Node // each a *Scope, a *Rule, a *Sink or a *Def
	Comments []Span // in order, each from its # to the end of its line
	Scoped   bool   // whether SCOPE comes before any rule, and so gives its rules their scopes
	Tokens   int    // how many it has, each key of a path counted too

	Errors []Error
	// Sure is where the parser began to guess, after a format string whose end it could not find.
	// Nodes and Errors beyond it suit an editor, but not a report. Otherwise it is the text's end.
	Sure Pos
}

// Scope is the heading "SCOPE number", which holds for the rules up to the next one.
type Scope struct {
	Span
	Number *Literal // nil after a mistake
}

// Rule is the heading "RULE name" and its clauses, in the order that they are written.
type Rule struct {
	Span
	Name    *Token // nil if there is no heading
	Clauses []*Clause
}

// Sink is the heading "SINK name" and its clauses, in the order that they are written. Any that
// is not WITH or EXEC is Broken.
type Sink struct {
	Span
	Name    Token
	Clauses []*Clause
}

// Def is "DEF &name(params) = body".
type Def struct {
	Span
	Name   *Token // nil if a mistake comes before it
	Params []*Variable
	Body   Expr // nil after a mistake, and the Def then spans the text that was skipped
}

// Clause is a keyword and what follows it.
type Clause struct {
	Span
	Keyword string    // in upper case
	Star    bool      // for WHEN * and SELECT *
	Value   Expr      // of WHEN, PRIORITY and EXEC
	Assigns []*Assign // of SET, WITH and EMIT
	Picks   []*Pick   // of SELECT
	// Broken marks a clause with a mistake. It spans the text that was skipped, holds the
	// Assigns or Picks that came before the mistake, and may lack a Keyword.
	Broken bool
}

// Assign is "path = value", or in WITH "option = value" or "option.path = value".
type Assign struct {
	Span
	Option *Token // nil outside WITH
	Path   *Path  // may be nil in WITH
	Value  Expr
}

// Pick is "source AS target DEFAULT value".
type Pick struct {
	Span
	Source, Target *Path // Target may be nil
	Default        Expr  // may be nil
}

// Expr is a value or a condition: a pointer to one of the types below, other than For and Entry.
type Expr interface{ Node }

// Literal is a constant that is one token.
type Literal struct {
	Token
	Kind  LiteralKind
	Bytes string // what any kind but a Number and a Constant stands for
}

// LiteralKind is the form of a Literal.
type LiteralKind uint8

// The forms.
const (
	Number     LiteralKind = iota + 1
	Constant               // true, false or null
	String                 // "…", x"…" or b64"…"
	Regex                  // /…/
	BareKey                // an object's key without quotes
	FormatText             // the text between a Format's values
)

// Path is ".a.b" or "@a.b".
type Path struct {
	Token
	Keys []string // without their quotes
}

// Variable is a name that an enclosing For or Def gives a value.
type Variable struct{ Token }

// Call is "&name(args)".
type Call struct {
	Span
	Name Token
	Args []Expr
}

// Format is f"text{value}". Any part that is not a FormatText stands in braces.
type Format struct {
	Span
	Parts []Expr
}

// Member is "of.a.b".
type Member struct {
	Span
	Of   Expr
	Path *Path
}

// Index is "of[key]".
type Index struct {
	Span
	Of, Key Expr
}

// List is "[items]", or "[item FOR …]".
type List struct {
	Span
	Items []Expr
	For   *For // may be nil
}

// For is "FOR key, item IN over IF filter".
type For struct {
	Span
	Variables    []*Variable // the item, or the key and the item
	Over, Filter Expr        // Filter may be nil
}

// Object is "{entries}", or "{entry FOR …}".
type Object struct {
	Span
	Entries []*Entry
	For     *For // may be nil
}

// Entry is "key: value". The key is a Literal, unless FOR follows.
type Entry struct {
	Span
	Key, Value Expr
}

// Paren is "(inner)".
type Paren struct {
	Span
	Inner Expr
}

// Unary is "-", "!" or "exists", and its operand.
type Unary struct {
	Span
	Op      Token
	Operand Expr
}

// Binary is arithmetic or a comparison.
type Binary struct {
	Span
	Op          Token
	Left, Right Expr
}

// Logic is terms that are joined by "||", or else by "&&" and commas. It is flat, since
// any number of them may be.
type Logic struct {
	Span
	Ops   []Token // one fewer than Terms
	Terms []Expr
}
