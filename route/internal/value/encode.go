package value

import (
	"math"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf8"
)

// byteEscapes is where the lone surrogates begin that stand, in stored JSON, for bytes
// that are not UTF-8. No text is otherwise written with one.
const byteEscapes = 0xdc00

// escaping says how strings are written.
type escaping uint8

const (
	standard escaping = iota // as encoding/json does
	lossless                 // and a byte that is not UTF-8 as one of the byteEscapes
	readable                 // as lossless, but <, > and & stand for themselves
)

// AppendJSON appends v as compact JSON with sorted keys. Missing is null, and a byte
// that is not UTF-8 is U+FFFD.
func (v Value) AppendJSON(dst []byte) []byte { return v.appendJSON(Heap, dst, standard) }

// AppendStored is AppendJSON, except that ParseStored gives every byte back.
func (v Value) AppendStored(dst []byte) []byte { return v.appendJSON(Heap, dst, lossless) }

// AppendRecord is AppendStored for text that other programs keep as it is, and so leaves <, > and & unescaped.
func (v Value) AppendRecord(dst []byte) []byte { return v.appendJSON(Heap, dst, readable) }

func (v Value) appendJSON(a *Arena, dst []byte, style escaping) []byte {
	switch v.Kind() {
	case Bool:
		return strconv.AppendBool(dst, v.bits != 0)
	case Int:
		return strconv.AppendInt(dst, int64(v.bits), 10)
	case Float:
		if v.text != "" {
			return append(dst, v.text...)
		}
		return appendFloat(dst, v.Float())
	case String:
		return appendString(dst, v.str(), style)
	case Array:
		return v.appendArray(a, dst, style)
	case Object:
		return v.appendObject(a, dst, style)
	}
	return append(dst, "null"...)
}

// FitsJSON reports whether AppendJSON would append at most limit bytes.
func (v Value) FitsJSON(limit int) bool {
	const widestNumber = 8 // times sizeOverhead
	return v.Size()*widestNumber < limit || len(v.AppendJSON(nil)) <= limit
}

// IsPrivate reports whether a top-level key is left out of a reply.
func IsPrivate(key string) bool { return strings.HasPrefix(key, "_") }

// AppendPublic is AppendJSON less the private keys.
func (v Value) AppendPublic(dst []byte) []byte {
	if !v.Exists() {
		return append(dst, "{}"...)
	}
	if v.Kind() != Object {
		return v.AppendJSON(dst)
	}
	return Heap.Filter(v, func(key string) bool { return !IsPrivate(key) }).AppendJSON(dst)
}

// MarshalJSON lets encoding/json write a Value.
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

func (v Value) appendArray(a *Arena, dst []byte, style escaping) []byte {
	dst = append(dst, '[')
	start := len(dst)
	for item := range v.Items() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = item.appendJSON(a, dst, style)
	}
	return append(dst, ']')
}

func (v Value) appendObject(a *Arena, dst []byte, style escaping) []byte {
	dst = append(dst, '{')
	start := len(dst)
	for key, member := range a.borrowedMembers(v) {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(appendString(dst, key, style), ':')
		dst = member.appendJSON(a, dst, style)
	}
	return append(dst, '}')
}

func appendFloat(dst []byte, f float64) []byte {
	if abs := math.Abs(f); abs == 0 || 1e-6 <= abs && abs < 1e21 {
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if n := len(dst); string(dst[n-4:n-1]) == "e-0" { // 1e-07 is written 1e-7
		return append(dst[:n-2], dst[n-1])
	}
	return dst
}

// verbatim marks the ASCII bytes that a JSON string holds as they are.
var verbatim = func() (set [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		set[c] = !strings.ContainsRune(`"\<>&`, c)
	}
	return set
}()

// AppendString appends s as a JSON string, escaped as encoding/json would.
func AppendString(dst []byte, s string) []byte { return appendString(dst, s, standard) }

func appendString(dst []byte, s string, style escaping) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	done := 0
	for i := verbatimWords(s); i < len(s); {
		if verbatim[s[i]] {
			i++
			continue
		}
		r, width := utf8.DecodeRuneInString(s[i:])
		if width > 1 && r != '\u2028' && r != '\u2029' || style == readable && (r == '<' || r == '>' || r == '&') {
			i += width
			continue
		}
		if style != standard && r == utf8.RuneError {
			r = byteEscapes + rune(s[i])
		}
		dst = append(dst, s[done:i]...)
		if short := strings.IndexByte(escapedBytes, s[i]); short >= 0 {
			dst = append(dst, '\\', escapeLetters[short])
		} else {
			dst = append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		}
		i += width
		done = i
	}
	return append(append(dst, s[done:]...), '"')
}

// widestEscape is the most bytes of JSON that one byte of a string becomes.
const widestEscape = len(`\u0000`)

// escapes estimates the bytes that JSON adds to v's Size.
func (v Value) escapes() (extra int) {
	const widestNumber = 24
	switch {
	case v.node == nil:
		return 0
	case v.node.kind == parsed:
		return escapesIn(v.source())
	case v.node.kind == String:
		return escapesIn(v.str())
	case v.node == &intNode:
		return bits.Len64(min(v.bits, -v.bits)) / 3 // about its digits
	case v.node.kind < Array:
		return widestNumber
	}
	for item := range v.Items() {
		extra += item.escapes()
	}
	for _, m := range v.Members() {
		extra += sizeOverhead + escapesIn(m.Key) + m.Value.escapes()
	}
	return extra
}

func escapesIn(s string) (extra int) {
	for _, r := range s[verbatimWords(s):] {
		switch {
		case r >= utf8.RuneSelf && r != utf8.RuneError, r < utf8.RuneSelf && verbatim[r]:
		case r < utf8.RuneSelf && strings.IndexByte(escapedBytes, byte(r)) >= 0:
			extra++
		default:
			extra += widestEscape - 1
		}
	}
	return extra
}

// verbatimWords returns how many bytes at the start of s need no escape, in steps of eight.
func verbatimWords(s string) (n int) {
	const highs = ones * 0x80
	for ; n+8 <= len(s); n += 8 {
		word := wordAt(s, uint(n))
		marks := word | (word - ones*' ')                    // which is high for a control character
		marks |= ((word | ones*('"'^'&')) ^ ones*'&') - ones // each of these two finds a pair that differ in one bit
		marks |= ((word | ones*('<'^'>')) ^ ones*'>') - ones
		marks |= (word ^ ones*'\\') - ones
		if marks&highs != 0 {
			break
		}
	}
	return n
}
