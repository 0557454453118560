package lsp

import (
	"maps"
	"slices"
	"strings"

	"github.com/txco/txco/route/lang"
)

// tokenTypeOf gives each kind one of the protocol's standard types, for which themes have colours.
var tokenTypeOf = map[lang.Kind]string{
	lang.KindKeyword:  "keyword",
	lang.KindFunction: "function",
	lang.KindOption:   "parameter",
	lang.KindField:    "macro",
	lang.KindKey:      "property",
	lang.KindVariable: "variable",
	lang.KindRule:     "class",
	lang.KindString:   "string",
	lang.KindNumber:   "number",
	lang.KindRegex:    "regexp",
	lang.KindOperator: "operator",
	lang.KindComment:  "comment",
}

var tokenTypes = slices.Sorted(maps.Values(tokenTypeOf))

// tokens gives a string of several lines as a token for each, since few editors take longer ones.
func (s *server) tokens(doc *document, _ queryParams) semanticTokens {
	data, last := []int{}, position{}
	for _, colour := range lang.Colours(doc.text) {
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
