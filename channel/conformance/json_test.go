package conformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

// spell serializes with shuffled members, stray spaces, needless escapes and
// members that nobody knows.
func spell(r *rand.Rand, value any) string {
	switch value := value.(type) {
	case object:
		var members []string
		for _, name := range slices.Sorted(maps.Keys(value)) {
			members = append(members, spell(r, name)+":"+strings.Repeat(" ", r.IntN(2))+spell(r, value[name]))
		}
		if len(members) > 0 && r.IntN(4) == 0 {
			members = append(members, `"_meta":{"data":["é}"]}`)
		}
		r.Shuffle(len(members), reflect.Swapper(members))
		return "{" + strings.Join(members, ",") + "}"
	case string:
		var b strings.Builder
		escapes := r.IntN(2) == 0
		for _, c := range value {
			switch {
			case c == '"' || c == '\\' || c == '/' && escapes:
				b.WriteString(`\` + string(c))
			case c < ' ' || escapes && r.IntN(16) == 0:
				for _, unit := range utf16.Encode([]rune{c}) {
					fmt.Fprintf(&b, `\u%04x`, unit)
				}
			default:
				b.WriteRune(c)
			}
		}
		return `"` + b.String() + `"`
	}
	text, _ := json.Marshal(value)
	return string(text)
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func wantJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	if !sameJSON(got, []byte(want)) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func wantCode(t *testing.T, m *message, code int) {
	t.Helper()
	if m.code() != code {
		t.Fatalf("got result %s and error %+v, want code %d", m.Result, m.Error, code)
	}
}
