package txcl

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net/url"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/value"
)

const maxRepeatBytes = 1 << 20

// A conversion whose result is within a small factor of its input is charged after
// it is made. Any other asks first.

func b64encode(f *Frame, s value.Value) value.Value {
	if _, putOff := s.Decoded(); putOff && !f.Env.Arena.Take(s.Len()) { // which must now be done
		return value.Value{}
	}
	return s.Base64()
}

func b64decode(f *Frame, s value.Value) value.Value {
	if plain, ok := s.Decoded(); ok {
		return plain
	}
	out, err := base64.StdEncoding.AppendDecode(f.Env.Arena.Buffer(s.Len()), s.Bytes())
	if err != nil {
		return f.fail(WithData("&b64decode was given text that is not base64", err))
	}
	return f.Env.Arena.String(out)
}

func urlencode(f *Frame, s value.Value) value.Value {
	return f.Env.Arena.String(append(f.Env.Arena.Buffer(0), url.QueryEscape(s.Text())...))
}

func urldecode(f *Frame, s value.Value) value.Value {
	out, err := url.QueryUnescape(s.Text())
	if err != nil {
		return f.fail(errors.New("a % must be followed by two hex digits"))
	}
	return f.Env.Arena.String(append(f.Env.Arena.Buffer(len(out)), out...))
}

func hexEncode(f *Frame, s value.Value) value.Value {
	return f.Env.Arena.String(hex.AppendEncode(f.Env.Arena.Buffer(2*s.Len()), s.Bytes()))
}

func hexDecode(f *Frame, s value.Value) value.Value {
	out, err := hex.AppendDecode(f.Env.Arena.Buffer(s.Len()/2), s.Bytes())
	if err != nil {
		return f.fail(errors.New("needs pairs of hex digits"))
	}
	return f.Env.Arena.String(out)
}

func sha256Hex(f *Frame, s value.Value) value.Value {
	sum := sha256.Sum256(s.Bytes())
	return f.Env.Arena.String(hex.AppendEncode(f.Env.Arena.Buffer(2*len(sum)), sum[:]))
}

// caseMap converts a letter's case. Its table is for ASCII, and has 0 for any other byte.
type caseMap struct {
	table   [256]byte
	convert func(rune) rune
}

var upper, lower = newCaseMap(unicode.ToUpper), newCaseMap(unicode.ToLower)

func newCaseMap(convert func(rune) rune) *caseMap {
	m := &caseMap{convert: convert}
	for c := range rune(utf8.RuneSelf) {
		m.table[c] = byte(convert(c))
	}
	return m
}

// apply keeps the invalid UTF-8 that bytes.Map would replace.
func (m *caseMap) apply(f *Frame, text value.Value) value.Value {
	a, s := &f.Env.Arena, text.Bytes()
	out := a.Buffer(len(s))[:len(s)]
	for i, c := range s {
		mapped := m.table[c]
		if mapped == 0 {
			return a.String(appendMapped(out[:i], s[i:], m.convert))
		}
		out[i] = mapped
	}
	return a.String(out)
}

func appendMapped(out, s []byte, convert func(rune) rune) []byte {
	for len(s) > 0 {
		r, width := utf8.DecodeRune(s)
		if r == utf8.RuneError {
			out = append(out, s[:width]...)
		} else {
			out = utf8.AppendRune(out, convert(r))
		}
		s = s[width:]
	}
	return out
}

func trim(f *Frame, s value.Value) value.Value { return f.Env.Arena.Borrow(bytes.TrimSpace(s.Bytes())) }

func replace(f *Frame, args []value.Value) value.Value {
	s, old, replacement := args[0].Bytes(), args[1].Bytes(), args[2].Bytes()
	if !f.Env.Arena.Take(len(s) + bytes.Count(s, old)*(len(replacement)-len(old))) {
		return value.Value{}
	}
	return f.Env.Arena.Borrow(bytes.ReplaceAll(s, old, replacement))
}

func concat(f *Frame, args []value.Value) value.Value {
	a, size := &f.Env.Arena, 0
	for _, part := range args {
		size += part.Size()
	}
	if !a.Small(size) {
		return join(f, value.NewArray(args...), value.NewString(""))
	}
	if !a.Fits(min(size, a.Left())) {
		return value.Value{}
	}
	out := a.Buffer(size + 64)
	for _, part := range args {
		out = part.AppendText(out)
	}
	return a.String(out)
}

func join(f *Frame, list, separator value.Value) value.Value {
	a, between := &f.Env.Arena, separator.Bytes()
	out, before := a.Buffer(256), []byte(nil)
	for part := range list.Items() {
		// The budget holds each part, so one too many does little harm.
		if !a.Holds(part) || !a.Fits(len(out)) {
			return value.Value{}
		}
		out, before = part.AppendText(append(out, before...)), between
	}
	return a.String(out)
}

func split(f *Frame, s, separator value.Value) value.Value {
	a, text, between := &f.Env.Arena, s.Bytes(), separator.Bytes()
	count := bytes.Count(text, between) + 1
	if !a.FitsItems(count) {
		return value.Value{}
	}
	parts := a.List(count)
	for part := range bytes.SplitSeq(text, between) {
		parts = append(parts, a.Borrow(part))
	}
	return a.Array(parts)
}

func fields(f *Frame, s value.Value) value.Value {
	return cutFields(&f.Env.Arena, s.Bytes(), math.MaxInt)
}

func someFields(f *Frame, s, most value.Value) value.Value {
	if intArg(most) < 1 {
		return f.fail(errors.New("the number of parts must be 1 or more"))
	}
	return cutFields(&f.Env.Arena, s.Bytes(), intArg(most))
}

func cutFields(a *value.Arena, s []byte, most int) value.Value {
	parts := a.List(8)
	for start, end := 0, 0; start < len(s); start = end {
		for end < len(s) && s[end]-'!' <= '~'-'!' {
			end++
		}
		next := end + 1
		if end < len(s) && s[end] != ' ' {
			end, next = nextSpace(s, end)
		}
		switch {
		case end == start:
		case len(parts) == most-1:
			return a.Array(append(parts, a.Borrow(bytes.TrimSpace(s[start:]))))
		case len(parts) == cap(parts) && !a.FitsItems(len(parts)):
			return value.Value{}
		default:
			parts = append(parts, a.Borrow(s[start:end:end]))
		}
		end = next
	}
	return a.Array(parts)
}

// nextSpace returns where the first white space from i on starts and ends, or else the end of s.
func nextSpace(s []byte, i int) (start, end int) {
	for i < len(s) {
		r, width := utf8.DecodeRune(s[i:])
		if unicode.IsSpace(r) {
			return i, i + width
		}
		i += width
	}
	return i, i
}

func substr(f *Frame, args []value.Value) value.Value {
	size, start, end := args[0].Len(), intArg(args[1]), intArg(args[2])
	if start < 0 || start > end || end > size {
		return f.fail(WithData("&substr was given a range outside its string", fmt.Errorf("%d to %d is not within a string of %d bytes", start, end, size)))
	}
	return args[0].Slice(start, end)
}

func repeat(f *Frame, s, times value.Value) value.Value {
	switch size, count := s.Len(), intArg(times); {
	case count < 0:
		return f.fail(errors.New("the count is negative"))
	case size > 0 && count > maxRepeatBytes/size:
		return f.fail(fmt.Errorf("the result would be over %d bytes", maxRepeatBytes))
	case !f.Env.Arena.Take(count * size):
		return value.Value{}
	default:
		return f.Env.Arena.Borrow(bytes.Repeat(s.Bytes(), count))
	}
}

func pad(f *Frame, args []value.Value) value.Value {
	a, s, width, fill := &f.Env.Arena, args[0].Bytes(), max(intArg(args[1]), -math.MaxInt), args[2].Bytes()
	size := max(width, -width)
	switch {
	case width == 0:
		return f.fail(errors.New("the width is 0"))
	case size <= len(s):
		return args[0]
	case len(fill) == 0:
		return f.fail(errors.New("the fill is empty"))
	case !a.Fits(size):
		return value.Value{}
	}
	out := a.Buffer(size)[:size]
	padding := out[:size-len(s)]
	if width < 0 {
		padding = out[copy(out, s):]
	} else {
		copy(out[len(padding):], s)
	}
	for n := copy(padding, fill); n < len(padding); {
		n += copy(padding[n:], padding[:n])
	}
	return a.String(out)
}
