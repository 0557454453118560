package value

import (
	"cmp"
	"slices"
	"strings"
)

// Redacted stands in for what must not be shown.
const Redacted = "[REDACTED]"

// minMasked is the shortest text that a Mask looks for. Anything shorter turns
// up everywhere by chance.
const minMasked = 4

// Mask blots certain texts out of values.
type Mask struct{ texts []string }

// NewMask returns a Mask for texts.
func NewMask(texts []string) Mask {
	texts = slices.DeleteFunc(slices.Clone(texts), func(s string) bool { return len(s) < minMasked })
	// The longest first, since one may hold another.
	slices.SortFunc(texts, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return Mask{slices.Compact(texts)}
}

// Text returns s with the texts blotted out.
func (m Mask) Text(s string) string {
	for _, text := range m.texts {
		s = strings.ReplaceAll(s, text, Redacted)
	}
	return s
}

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
