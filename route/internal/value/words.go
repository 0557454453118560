package value

import (
	"bytes"
	"math"
	"unicode"
	"unicode/utf8"
)

// Words returns the parts of s between white space, as an array.
func (a *Arena) Words(s []byte) Value {
	// A few words of printable ASCII, between single spaces, take a loop that calls nothing.
	text, all, used := asString(s), a.items.all, uint(a.items.used)
	if last := used + usualWords; used < last && last <= uint(len(all)) {
		words, rest := (*[usualWords]Value)(all[used:last:last]), text
		for n := range words {
			end := 0
			for end < len(rest) && isPrintable(rest[end]) {
				end++
			}
			if end == 0 {
				break
			}
			if end >= len(rest) {
				words[n] = Value{rest, a.life.stamp, &a.strings}
				return a.array(words[:n+1], extent{size: len(text) - n + (n+1)*sizeOverhead})
			}
			if rest[end] != ' ' {
				break
			}
			words[n], rest = Value{rest[:end], a.life.stamp, &a.strings}, rest[end+1:]
		}
	}
	return a.SomeWords(asBytes(text), math.MaxInt)
}

const usualWords = 8

// isPrintable reports whether c is ASCII, and comes after the space.
func isPrintable(c byte) bool { return int8(c) > ' ' }

// SomeWords is Words, except that the last of most parts has the rest of s.
func (a *Arena) SomeWords(s []byte, most int) Value {
	words := a.List(usualWords)
	for start, end := 0, 0; start < len(s); start = end {
		for end < len(s) && isPrintable(s[end]) {
			end++
		}
		next := end + 1
		if end < len(s) && s[end] != ' ' {
			end, next = nextSpace(s, end)
		}
		switch {
		case end == start:
		case len(words) == most-1:
			return a.Array(append(words, a.Borrow(bytes.TrimSpace(s[start:]))))
		case len(words) == cap(words) && !a.FitsItems(len(words)):
			return Value{}
		default:
			words = append(words, a.Borrow(s[start:end:end]))
		}
		end = next
	}
	return a.Array(words)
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
