package assist

import (
	"cmp"
	"slices"

	"github.com/txco/txco/route/internal/txcl/syntax"
)

// Colour says what a piece of text is. The piece may span lines.
type Colour struct {
	Span
	Kind Kind
}

// Colours returns those of a text, in order.
func Colours(text string) (colours []Colour) {
	f := read(text)
	for _, t := range f.tokens {
		if kind := t.kind(); kind != 0 {
			colours = append(colours, Colour{t.span(), kind})
		}
	}
	for _, comment := range f.comments {
		colours = append(colours, Colour{spanOf(comment.Span), Comment})
	}
	slices.SortFunc(colours, func(a, b Colour) int { return cmp.Compare(a.Start, b.Start) })
	return colours
}

var classKinds = map[syntax.Class]Kind{
	syntax.HeadingClass:  Keyword,
	syntax.ClauseClass:   Keyword,
	syntax.KeywordClass:  Keyword,
	syntax.ConstantClass: Keyword,
	syntax.NameClass:     Rule,
	syntax.WordClass:     Variable,
	syntax.FunctionClass: Function,
	syntax.PathClass:     Key,
	syntax.SymbolClass:   Operator,
	syntax.NumberClass:   Number,
	syntax.StringClass:   String,
	syntax.FormatClass:   String,
	syntax.RegexClass:    Regex,
}

// kind is 0 for punctuation.
func (t *token) kind() Kind {
	switch {
	case t.says("(", ")", "[", "]", "{", "}", ",", ":"):
		return 0
	case t.inOptionName():
		return Option
	case t.is(syntax.PathClass) && t.Text[0] == '@':
		return Field
	case t.is(syntax.WordClass) && t.next.says(":") && (t.bracket == nil || t.bracket.loop == nil):
		return Key
	}
	return classKinds[t.Class]
}
