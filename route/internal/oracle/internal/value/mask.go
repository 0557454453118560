package value

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// Redacted stands in for what must not be shown.
const Redacted = "[REDACTED]"

// minMasked is the shortest text that a Mask looks for. Anything shorter turns
// up everywhere by chance.
const minMasked = 4

// Mask blots certain texts out of values.
type Mask struct{ replacer *strings.Replacer }

// NewMask returns a Mask for texts, also as they are spelt in JSON and in URLs.
func NewMask(texts []string) Mask {
	var spellings []string
	for _, text := range texts {
		if len(text) >= minMasked {
			quoted, escaped := AppendString(nil, text), url.QueryEscape(text)
			spellings = append(spellings, text, string(quoted[1:len(quoted)-1]), escaped, strings.ReplaceAll(escaped, "+", "%20"))
		}
	}
	// The longest first, since one may begin with another.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, spelling := range slices.Compact(spellings) {
		pairs = append(pairs, spelling, Redacted)
	}
	return Mask{strings.NewReplacer(pairs...)}
}

// Text returns s with the texts blotted out, in one pass.
func (m Mask) Text(s string) string { return m.replacer.Replace(s) }

// Apply returns v with the texts blotted out of its keys, strings and numbers.
func (m Mask) Apply(b *Budget, v Value) Value {
	switch v.Kind() {
	case Array:
		if !b.TakeItems(v.Len()) {
			return NewNull()
		}
		var items []Value
		for item := range v.Items() {
			items = append(items, m.Apply(b, item))
		}
		return NewArray(items...)
	case Object:
		members := slices.Clone(v.Members())
		if !b.TakeMembers(len(members)) {
			return NewNull()
		}
		for i, member := range members {
			members[i] = Member{m.Text(member.Key), m.Apply(b, member.Value)}
		}
		return NewObject(members...)
	case String, Int, Float:
		if masked := m.Text(v.Text()); masked != v.Text() {
			return NewString(masked)
		}
	}
	return v
}
