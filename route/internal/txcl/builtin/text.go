package builtin

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

func concat(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, size := &env.Arena, 0
	for _, part := range args {
		size += a.TextSize(part)
	}
	out := a.Buffer(size)
	for _, part := range args {
		out = part.AppendText(out)
	}
	return a.String(out), nil
}

func join(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, list, separator := &env.Arena, args[0], args[1].Bytes()
	size := 0
	for part := range list.Items() {
		size += a.TextSize(part) + len(separator)
	}
	out := a.Buffer(size)
	var before []byte
	for part := range list.Items() {
		out = part.AppendText(append(out, before...))
		before = separator
	}
	return a.String(out), nil
}

// cutter cuts a text at each occurrence of a separator. An empty one lies between characters.
type cutter struct {
	finder    value.Finder
	separator int // its length
}

func newCutter(a *value.Arena, separator []byte) cutter {
	return cutter{a.Finder(separator), len(separator)}
}

// cut is bytes.Cut in linear time.
func (c *cutter) cut(text []byte) (before, after []byte, found bool) {
	if c.separator == 0 {
		_, width := utf8.DecodeRune(text)
		return text[:width], text[width:], width < len(text)
	}
	at := c.finder.Index(text)
	if at < 0 {
		return text, nil, false
	}
	return text[:at], text[at+c.separator:], true
}

// parts counts the pieces that a text is cut into.
func (c *cutter) parts(text []byte) (n int) {
	for found := true; found; n++ {
		_, text, found = c.cut(text)
	}
	return n
}

func split(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, text := &env.Arena, args[0].Bytes()
	c := newCutter(a, args[1].Bytes())
	parts := a.List(c.parts(text))
	for found := len(text)+c.separator > 0; found; {
		var part []byte
		part, text, found = c.cut(text)
		parts = append(parts, a.Borrow(part))
	}
	return a.Array(parts), nil
}

func replace(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, text, replacement := &env.Arena, args[0].Bytes(), args[2].Bytes()
	c := newCutter(a, args[1].Bytes())
	var edge []byte // an empty string is also found at both ends
	if c.separator == 0 {
		edge = replacement
	}
	if len(text) == 0 {
		return a.Borrow(edge), nil
	}
	out := a.Buffer(len(text) + (c.parts(text)-1)*(len(replacement)-c.separator) + 2*len(edge))
	out = append(out, edge...)
	for {
		part, rest, found := c.cut(text)
		out = append(out, part...)
		if !found {
			return a.String(append(out, edge...)), nil
		}
		out, text = append(out, replacement...), rest
	}
}

func fields(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, text, most := &env.Arena, args[0].Bytes(), math.MaxInt
	if len(args) == 2 {
		most = intArg(args[1])
	}
	if most < 1 {
		return none, errors.New("the number of parts must be 1 or more")
	}
	words := a.List(4)
	for len(text) > 0 {
		word, rest := cutSpace(text)
		switch {
		case len(word) == 0:
		case len(words) == most-1:
			return a.Array(a.Append(words, a.Borrow(bytes.TrimSpace(text)))), nil
		default:
			words = a.Append(words, a.Borrow(word))
		}
		text = rest
	}
	return a.Array(words), nil
}

// cutSpace cuts a text around its first white space character.
func cutSpace(text []byte) (before, after []byte) {
	for i := 0; i < len(text); {
		if c := text[i]; c > ' ' && c < utf8.RuneSelf {
			i++
			continue
		}
		r, width := utf8.DecodeRune(text[i:])
		if unicode.IsSpace(r) {
			return text[:i], text[i+width:]
		}
		i += width
	}
	return text, nil
}

func trim(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	return env.Arena.Borrow(bytes.TrimSpace(args[0].Bytes())), nil
}

func upper(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	return changeCase(&env.Arena, args[0], 'a', unicode.ToUpper), nil
}

func lower(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	return changeCase(&env.Arena, args[0], 'A', unicode.ToLower), nil
}

// changeCase changes the 26 letters of ASCII that begin at first, and converts other characters.
// Unlike bytes.Map, it keeps invalid UTF-8.
func changeCase(a *value.Arena, v value.Value, first byte, convert func(rune) rune) value.Value {
	const caseBit = 'a' - 'A'
	text, same := v.Bytes(), 0
	for same < len(text) && text[same]-first >= 26 && text[same] < utf8.RuneSelf {
		same++
	}
	if same == len(text) {
		return v
	}
	out := append(a.Buffer(len(text)), text[:same]...)
	for i := same; i < len(text); i++ {
		c := text[i]
		if c-first < 26 {
			c ^= caseBit
		}
		if c >= utf8.RuneSelf {
			if r, width := utf8.DecodeRune(text[i:]); r != utf8.RuneError {
				out = utf8.AppendRune(out, convert(r))
				i += width - 1
				continue
			}
		}
		out = append(out, c)
	}
	return a.String(out)
}

func substr(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	size, start, end := args[0].Len(), intArg(args[1]), intArg(args[2])
	if start < 0 || start > end || end > size {
		return none, WithData("&substr was given a range outside its string", fmt.Errorf("%d to %d is not within a string of %d bytes", start, end, size))
	}
	return env.Arena.Slice(args[0], start, end), nil
}

const maxRepeatBytes = 1 << 20

func repeat(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, text, count := &env.Arena, args[0].Bytes(), intArg(args[1])
	switch {
	case count < 0:
		return none, errors.New("the count is negative")
	case len(text) > 0 && count > maxRepeatBytes/len(text):
		return none, fmt.Errorf("the result would be over %d bytes", maxRepeatBytes)
	}
	size := count * len(text)
	return a.String(appendFill(a.Buffer(size), text, size)), nil
}

func pad(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, text, fill := &env.Arena, args[0].Bytes(), args[2].Bytes()
	width := max(intArg(args[1]), -math.MaxInt)
	size := max(width, -width)
	switch {
	case width == 0:
		return none, errors.New("the width is 0")
	case size <= len(text):
		return args[0], nil
	case len(fill) == 0:
		return none, errors.New("the fill is empty")
	case width < 0:
		return a.String(appendFill(append(a.Buffer(size), text...), fill, size-len(text))), nil
	}
	return a.String(append(appendFill(a.Buffer(size), fill, size-len(text)), text...)), nil
}

// appendFill appends n bytes of fill, repeated. dst must have room for them.
func appendFill(dst, fill []byte, n int) []byte {
	filled := dst[len(dst) : len(dst)+n]
	for done := copy(filled, fill); done < n; {
		done += copy(filled[done:], filled[:done])
	}
	return dst[:len(dst)+n]
}
