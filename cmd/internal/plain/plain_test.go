package plain

import "testing"

func TestEscaping(t *testing.T) {
	for _, c := range []struct{ in, line, text string }{
		{`café "日本" \n`, `café "日本" \n`, `café "日本" \n`},
		{"a\tb\nc\r", `a\tb\nc\r`, "a\tb\nc\\r"},
		{"\x1b[2J\u009b\u202e\xff\x7f", `\x1b[2J\u009b\u202e\xff\x7f`, `\x1b[2J\u009b\u202e\xff\x7f`},
	} {
		if line, text := Line(c.in), Text(c.in); line != c.line || text != c.text {
			t.Errorf("%q: Line %q, Text %q", c.in, line, text)
		}
	}
}
