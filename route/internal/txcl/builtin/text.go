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

func hexEncode(a *value.Arena, s []byte) value.Value {
	return a.String(hex.AppendEncode(a.Buffer(2*len(s)), s))
}

func hexDecode(f *Frame, s value.Value) value.Value {
	out, err := hex.AppendDecode(f.Env.Arena.Buffer(s.Len()/2), s.Bytes())
	if err != nil {
		return f.fail(errors.New("needs pairs of hex digits"))
	}
	return f.Env.Arena.String(out)
}

func sha256Hex(a *value.Arena, s []byte) value.Value {
	sum := sha256.Sum256(s)
	return hexEncode(a, sum[:])
}

func trim(a *value.Arena, s []byte) value.Value { return a.Borrow(bytes.TrimSpace(s)) }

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

func someFields(f *Frame, s, most value.Value) value.Value {
	if intArg(most) < 1 {
		return f.fail(errors.New("the number of parts must be 1 or more"))
	}
	return f.Env.Arena.SomeWords(s.Bytes(), intArg(most))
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
