package lang

import "github.com/txco/txco/route/internal/txcl/assist"

// What an editor is told. Each place is a byte offset in a text that has LF alone and no byte-order mark.
type (
	// Assistant answers questions about one file of a stack, which may be half typed.
	Assistant = assist.Stack
	// Item describes a name.
	Item = assist.Item
	// Kind is the sort of an Item or a Colour.
	Kind = assist.Kind
	// Symbol is an entry of an outline.
	Symbol = assist.Symbol
	// Colour says what a piece of text is.
	Colour = assist.Colour
)

// The kinds.
const (
	KindKeyword  = assist.Keyword
	KindFunction = assist.Function
	KindOp       = assist.Op
	KindOption   = assist.Option
	KindField    = assist.Field
	KindKey      = assist.Key
	KindVariable = assist.Variable
	KindType     = assist.Type
	KindWord     = assist.Word
	KindScope    = assist.Scope
	KindRule     = assist.Rule
	KindSink     = assist.Sink
	KindString   = assist.String
	KindNumber   = assist.Number
	KindRegex    = assist.Regex
	KindOperator = assist.Operator
	KindComment  = assist.Comment
)

// Assist reads the texts of a stack's files. Asked is the index of the one in question.
func Assist(texts []string, asked int) *Assistant { return assist.NewStack(texts, asked) }

// Outline returns a text's scopes, rules, functions and sinks. A rule with no heading is given ruleName.
func Outline(text, ruleName string) []Symbol { return assist.Outline(text, ruleName) }

// Colours returns those of a text, in order.
func Colours(text string) []Colour { return assist.Colours(text) }
