package builtin

import (
	resyntax "regexp/syntax"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// allMatcher finds what regexp's FindAll does. That can take quadratic time and cannot be cut
// short, so this searches for one match at a time, through a meter.
type allMatcher struct {
	first *Regex
	// later is any one character and then the pattern as a group. It starts a character early,
	// so that ^ and \b see what comes before.
	later *Regex
}

func bindMatchAll(site *Site) (Func, *LiteralError) {
	first, err := site.Regexes.Compile(site.Literal)
	if err != nil {
		return nil, &LiteralError{0, err.Error()}
	}
	pattern := site.Literal
	if _, err := resyntax.Parse(pattern+`\E`, resyntax.Perl); err == nil { // an open \Q would quote the )
		pattern += `\E`
	}
	later, err := site.Regexes.Compile(`(?s:.)(` + pattern + `)`)
	if err != nil {
		return nil, &LiteralError{0, err.Error()}
	}
	return allMatcher{first, later}.call, nil
}

func (m allMatcher) call(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	const boundBytes = 8
	a, text := &env.Arena, args[0].Bytes()
	reader := meter(a, text, m.later.findCost())
	var matches []value.Value
	lastEnd := -1
	for bounds := m.first.find(a, text); bounds != nil; {
		a.Charge(boundBytes * len(bounds))
		start, end := bounds[0], bounds[1]
		if end != lastEnd { // an empty match right after another does not count
			matches = a.Append(matches, groupsOf(a, text, bounds))
		}
		lastEnd = end
		if end == len(text) {
			break
		}
		before := end // the character that the next match must come after
		if start < end {
			_, width := utf8.DecodeLastRune(text[:end])
			before -= width
		}
		bounds = m.after(reader, text, before)
	}
	return a.Array(matches), nil
}

// after returns the bounds of the first match that starts after the character at an offset, or nil.
func (m allMatcher) after(reader *meteredText, text []byte, offset int) []int {
	reader.text.Reset(text[offset:])
	bounds := m.later.re.FindReaderSubmatchIndex(reader)
	if bounds == nil {
		return nil
	}
	for i := range bounds {
		if bounds[i] >= 0 {
			bounds[i] += offset
		}
	}
	return bounds[2:]
}
