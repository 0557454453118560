package builtin_test

import (
	"regexp"
	"testing"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

// FuzzMatchAll compares &match_all with the library's own search.
func FuzzMatchAll(f *testing.F) {
	for _, pattern := range []string{``, `a*`, `^a`, `(?m)^.|$`, `\b\w`, `\B`, `(a)|(é)`, `(?i)A+?`, `\Qa)`, `.`, `a*b|a`} {
		for _, text := range []string{"", "aab a)a)\naé", "baaa\xc3\xffé\xa9a"} {
			f.Add(pattern, text)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		re, err := regexp.Compile(pattern)
		if err != nil || len(pattern)+len(text) > 200 {
			return
		}
		matchAll, mistake := builtin.Lookup("match_all").Bind(&builtin.Site{Literal: pattern, Regexes: new(builtin.Regexes)})
		if mistake != nil {
			t.Fatalf("%q: %s", pattern, mistake.Message)
		}
		var want []value.Value
		for _, match := range re.FindAllStringSubmatch(text, -1) {
			var groups []value.Value
			for _, group := range match {
				groups = append(groups, value.NewString(group))
			}
			want = append(want, value.NewArray(groups...))
		}
		got, err := matchAll(&envelope.Envelope{Arena: *value.NewArena(0)}, []value.Value{value.NewString(text)})
		if err != nil || !value.Heap.Equal(got, value.NewArray(want...)) {
			t.Errorf("%q in %q: got %s, %v; want %s", pattern, text, got.Text(), err, value.NewArray(want...).Text())
		}
	})
}
