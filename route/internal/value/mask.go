package value

import (
	"net/url"
	"slices"
	"strings"
)

// Redacted stands in for what must not be shown.
const Redacted = "[REDACTED]"

// minMasked is the shortest text that a Mask looks for. Anything shorter turns
// up everywhere by chance.
const minMasked = 4

// Mask blots certain texts out of values, within the budget of its Arena.
type Mask struct {
	arena   *Arena
	finders []Finder
}

// Mask returns a Mask for texts, also as they are spelt in JSON and in URLs.
func (a *Arena) Mask(texts []string) Mask {
	var spellings []string
	for _, text := range texts {
		if len(text) >= minMasked {
			quoted, escaped := AppendString(nil, text), url.QueryEscape(text)
			a.Charge(len(quoted) + 2*len(escaped))
			spellings = append(spellings, text, string(quoted[1:len(quoted)-1]), escaped, strings.ReplaceAll(escaped, "+", "%20"))
		}
	}
	slices.Sort(spellings)
	m := Mask{arena: a}
	for _, spelling := range slices.Compact(spellings) {
		m.finders = append(m.finders, a.Finder(asBytes(spelling)))
	}
	return m
}

// Text returns s with each stretch that the texts cover replaced by Redacted.
func (m Mask) Text(s string) string {
	covered := m.Cover(asBytes(s))
	if covered == nil {
		return s
	}
	var out strings.Builder
	for i := range len(s) {
		switch {
		case covered[i] == 0:
			out.WriteByte(s[i])
		case i == 0 || covered[i-1] == 0:
			out.WriteString(Redacted)
		}
	}
	m.arena.Charge(out.Cap())
	return out.String()
}

// Cover returns a 1 for each byte of text that is to be hidden and a 0 for any other, or nil
// if all may be shown.
func (m Mask) Cover(text []byte) (covered []byte) {
	for i := range m.finders {
		f := &m.finders[i]
		m.arena.Work(1)
		for from := 0; len(text)-from >= len(f.needle); {
			at := f.Index(text[from:])
			if at < 0 {
				break
			}
			if covered == nil {
				m.arena.Charge(len(text))
				covered = make([]byte, len(text))
			}
			end := from + at + len(f.needle)
			for j := from + at; j < end; j++ {
				covered[j] = 1
			}
			from = end
		}
	}
	return covered
}

// Apply returns v with the texts blotted out of its keys, strings and numbers.
func (m Mask) Apply(v Value) Value {
	a := m.arena
	switch v.Kind() {
	case Array:
		items := a.List(v.Len())
		for item := range v.Items() {
			items = append(items, m.Apply(item))
		}
		return a.Array(items)
	case Object:
		plain := a.Members(v)
		members := a.Fields(len(plain))
		for _, member := range plain {
			members = append(members, Member{m.Text(member.Key), m.Apply(member.Value)})
		}
		return a.Object(members)
	case String, Int, Float:
		text := a.Text(v)
		if masked := m.Text(text); masked != text {
			return NewString(masked)
		}
	}
	return v
}
