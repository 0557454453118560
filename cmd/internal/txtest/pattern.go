package txtest

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// wildcard stands for any text; as a whole JSON string, for any value; and as a
// key, for any other keys.
const wildcard = "<any>"

// pattern is a text, and its value if it is a JSON object or array. Only the
// wildcards of the receiver count.
type pattern struct {
	text  string
	value any
}

func newPattern(text string) pattern {
	p := pattern{text: text}
	if (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")) && utf8.ValidString(text) && json.Valid([]byte(text)) {
		p.value = decode(text)
	}
	return p
}

func (p pattern) matches(got pattern) bool {
	if p.value != nil && got.value != nil {
		return matchJSON(p.value, got.value)
	}
	return matchText(p.text, got.text)
}

// mended returns a text that matches got, with those of p's wildcards that still fit.
func (p pattern) mended(got pattern) string {
	if p.value == nil || got.value == nil || !strings.Contains(p.text, wildcard) {
		return got.text
	}
	return encode(mendJSON(p.value, got.value))
}

func matchText(want, got string) bool {
	head, want, wild := strings.Cut(want, wildcard)
	got, ok := strings.CutPrefix(got, head)
	if !wild {
		return ok && got == ""
	}
	for ok {
		head, want, wild = strings.Cut(want, wildcard)
		if !wild {
			return strings.HasSuffix(got, head)
		}
		_, got, ok = strings.Cut(got, head)
	}
	return false
}

func matchJSON(want, got any) bool {
	switch want := want.(type) {
	case string:
		got, ok := got.(string)
		return want == wildcard || ok && matchText(want, got)
	case json.Number:
		got, ok := got.(json.Number)
		return ok && sameNumber(want, got)
	case []any:
		got, ok := got.([]any)
		return ok && slices.EqualFunc(want, got, matchJSON)
	case map[string]any:
		got, ok := got.(map[string]any)
		for key, wanted := range want {
			if v, has := got[key]; key != wildcard && (!has || !matchJSON(wanted, v)) {
				return false
			}
		}
		_, open := want[wildcard]
		return ok && (open || len(got) == len(want))
	}
	return want == got
}

// sameNumber compares whole numbers by their digits, which a float64 may not hold.
func sameNumber(a, b json.Number) bool {
	x, errA := a.Float64()
	y, errB := b.Float64()
	return a == b || errA == nil && errB == nil && x == y && strings.ContainsAny(string(a+b), ".eE")
}

func mendJSON(want, got any) any {
	switch got := got.(type) {
	case []any:
		if want, ok := want.([]any); ok {
			mended := slices.Clone(got)
			for i := range min(len(want), len(got)) {
				mended[i] = mendJSON(want[i], got[i])
			}
			return mended
		}
	case map[string]any:
		if want, ok := want.(map[string]any); ok {
			mended := maps.Clone(got)
			if rest, open := want[wildcard]; open {
				mended = map[string]any{wildcard: rest}
			}
			for key, wanted := range want {
				if v, has := got[key]; has {
					mended[key] = mendJSON(wanted, v)
				}
			}
			return mended
		}
	}
	if matchJSON(want, got) {
		return want
	}
	return got
}

func decode(text string) (v any) {
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	_ = dec.Decode(&v) // it is valid
	return v
}

func encode(v any) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // v came from JSON, or is a string
	return strings.TrimSuffix(b.String(), "\n")
}
