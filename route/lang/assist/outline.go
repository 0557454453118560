package assist

import (
	"strings"

	"github.com/txco/txco/route/internal/txcl/syntax"
)

// Symbol is an entry of a file's outline.
type Symbol struct {
	Item
	Whole, Heading Span
	Rules          []Symbol // of a scope
}

// Outline returns a text's scopes, rules, functions and sinks. A rule with no heading is named after its file, as ruleName.
func Outline(text, ruleName string) (symbols []Symbol) {
	scope := -1 // the index of the last one
	for _, d := range read(text).decls {
		symbol := d.symbol(ruleName)
		if symbol.Kind == Rule && scope >= 0 {
			symbols[scope].Rules = append(symbols[scope].Rules, symbol)
			symbols[scope].Whole.End = symbol.Whole.End
			continue
		}
		if symbol.Kind == Scope {
			scope = len(symbols)
		}
		symbols = append(symbols, symbol)
	}
	return symbols
}

func (d *decl) symbol(ruleName string) Symbol {
	s := Symbol{Item: Item{Name: d.heading, Kind: Rule}, Whole: Span{int(d.first.Start), int(d.last.End)}, Heading: d.first.span()}
	if d.name != nil {
		s.Name, s.Heading = d.name.Text, d.name.span()
	}
	if op := d.op(); op != nil {
		s.Detail = op.Name
	}
	switch d.heading {
	case "":
		s.Name = ruleName
	case "SCOPE":
		s.Kind = Scope
		if d.name.is(syntax.NumberClass) {
			s.Name = "SCOPE " + s.Name
		}
	case "DEF":
		s.Kind, s.Detail = Function, "("+strings.Join(d.params(), ", ")+")"
	case "SINK":
		s.Kind = Sink
		if kind := d.sinkKind(); kind != nil {
			s.Detail = kind.Title
		}
	}
	return s
}
