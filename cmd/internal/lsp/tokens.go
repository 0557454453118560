package lsp

import (
	"maps"
	"slices"
	"strings"

	"github.com/txco/txco/route/lang/assist"
)

// tokenTypeOf gives each kind one of the protocol's standard types, for which themes have colours.
var tokenTypeOf = map[assist.Kind]string{
	assist.Keyword:  "keyword",
	assist.Function: "function",
	assist.Option:   "parameter",
	assist.Field:    "macro",
	assist.Key:      "property",
	assist.Variable: "variable",
	assist.Rule:     "class",
	assist.String:   "string",
	assist.Number:   "number",
	assist.Regex:    "regexp",
	assist.Operator: "operator",
	assist.Comment:  "comment",
}

var tokenTypes = slices.Sorted(maps.Values(tokenTypeOf))

// tokens gives a string of several lines as a token for each, since few editors take longer ones.
func (s *server) tokens(doc *document, _ queryParams) semanticTokens {
	data, last := []int{}, position{}
	for _, colour := range assist.Colours(doc.text) {
		offset, tokenType := colour.Start, slices.Index(tokenTypes, tokenTypeOf[colour.Kind])
		for line := range strings.SplitSeq(doc.text[colour.Start:colour.End], "\n") {
			at := doc.position(offset)
			offset += len(line) + 1
			if line == "" {
				continue
			}
			if at.Line != last.Line {
				last.Character = 0
			}
			data = append(data, at.Line-last.Line, at.Character-last.Character, doc.units.count(line), tokenType, 0)
			last = at
		}
	}
	return semanticTokens{data}
}
