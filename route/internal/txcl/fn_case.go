package txcl

import (
	"encoding/binary"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/value"
)

// caseMap converts the case of letters.
type caseMap struct {
	first   byte // of the 26 in ASCII that it changes
	convert func(rune) rune
}

var upper, lower = caseMap{'a', unicode.ToUpper}, caseMap{'A', unicode.ToLower}

// function converts ASCII eight bytes at a time. Adding to such a byte sets its top bit
// if it lies at or past a bound, and the cases differ in one bit.
//
//go:noinline
func (m caseMap) function() func(*value.Arena, []byte) value.Value {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	from, past := ones*uint64(0x80-m.first), ones*uint64(0x80-m.first-26)
	return func(a *value.Arena, s []byte) value.Value {
		var out []byte
		if buffer := a.ShortBuffer(); buffer != nil && len(s) <= len(buffer) {
			out = buffer[:len(s)]
		} else {
			out = a.Buffer(len(s))[:len(s)]
		}
		if len(s) < 8 {
			for i, c := range s {
				if c >= utf8.RuneSelf {
					return m.anyText(a, s)
				}
				if c-m.first < 26 {
					c ^= 0x20
				}
				out[i] = c
			}
			return a.String(out)
		}
		var seen uint64
		convert := func(i int) {
			word := binary.LittleEndian.Uint64(s[i : i+8 : i+8])
			binary.LittleEndian.PutUint64(out[i:i+8:i+8], word^(word+from)&^(word+past)&tops>>2)
			seen |= word
		}
		for i := 0; i < len(s)-8; i += 8 {
			convert(i)
		}
		convert(len(s) - 8)
		if seen&tops != 0 {
			return m.anyText(a, s)
		}
		return a.String(out)
	}
}

// anyText keeps the invalid UTF-8 that bytes.Map would replace.
func (m caseMap) anyText(a *value.Arena, s []byte) value.Value {
	out := a.Buffer(len(s))
	for len(s) > 0 {
		r, width := utf8.DecodeRune(s)
		if r == utf8.RuneError {
			out = append(out, s[:width]...)
		} else {
			out = utf8.AppendRune(out, m.convert(r))
		}
		s = s[width:]
	}
	return a.String(out)
}
