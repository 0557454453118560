package value

import (
	"encoding/binary"
	"math/bits"
)

// Most lines are short, and plain: they have no escapes or exponents, and no blanks
// but one after a colon or a comma. Those are scanned in a padded copy, where eight
// bytes can be read at a time with no check of bounds.

const (
	shortBytes  = 512
	shortTokens = 64
)

// padded is a short text followed by NULs, which JSON allows nowhere.
type padded [shortBytes + 8]byte

func (p *padded) at(i uint) byte     { return p[i%shortBytes] }
func (p *padded) word(i uint) uint64 { return binary.LittleEndian.Uint64(p[i%shortBytes:]) }

func (p *padded) skipPlain(i uint) uint {
	for ; ; i += 8 {
		if stops := stringStops(p.word(i)); stops != 0 {
			return i + uint(bits.TrailingZeros64(stops))/8
		}
	}
}

func (p *padded) skipDigits(i uint) uint {
	for ; ; i += 8 {
		// A digit is then 0 to 9, and anything else sets a bit of its upper half.
		if w := p.word(i) ^ ones*'0'; (w|(w+ones*6))&(ones*0xf0) != 0 {
			return i + uint(bits.TrailingZeros64((w|(w+ones*6))&(ones*0xf0)))/8
		}
	}
}

// scanShort writes the tape that scan would, and returns its length. It returns 0
// for a text that is not short, plain and valid.
func scanShort(text string, tape *[shortTokens]token) (tokens int, deepest int32) {
	if len(text) > shortBytes-8 {
		return 0, 0
	}
	var (
		src        padded
		i, n, open uint
		depth      int32
		closer     byte
	)
	copy(src[:], text)
	for n < shortTokens-2 {
		if src.at(i) == ' ' {
			i++
		}
		if closer == '}' {
			end := src.skipPlain(i + 1)
			if src.at(i) != '"' || uint16(src.word(end)) != '"'|':'<<8 {
				return 0, 0
			}
			tape[n] = token{uint32(i), uint32(end + 1)}
			if n, i = n+1, end+2; src.at(i) == ' ' {
				i++
			}
		}

		t := &tape[n]
		t.start, n = uint32(i), n+1
		switch c := src.at(i); {
		case c == '"':
			if i = src.skipPlain(i+1) + 1; src.at(i-1) != '"' {
				return 0, 0
			}
		case c <= '9':
			if c == '-' {
				i++
			}
			first := i
			if i = src.skipDigits(i); i-first-1 >= maxSafeDigits || src.at(first) == '0' && i > first+1 {
				return 0, 0
			}
			if src.at(i) == '.' {
				if i = src.skipDigits(i + 1); src.at(i-1) == '.' {
					return 0, 0
				}
			}
		case c|0x20 == '{': // or '['
			*t = token{uint32(i) | tokenFlag, uint32(open)}
			open, closer, depth = n-1, c+2, depth+1
			if i, deepest = i+1, max(deepest, depth); src.at(i) != closer {
				continue
			}
			t = &tape[n] // an empty container has ended, and no scalar
		case uint32(src.word(i)) == 't'|'r'<<8|'u'<<16|'e'<<24, uint32(src.word(i)) == 'n'|'u'<<8|'l'<<16|'l'<<24:
			i += 4
		case c == 'f' && uint32(src.word(i+1)) == 'a'|'l'<<8|'s'<<16|'e'<<24:
			i += 5
		default:
			return 0, 0
		}
		t.end = uint32(i)

		for ; src.at(i) != ',' || depth == 0; i, depth = i+1, depth-1 {
			if depth == 0 && int(i)+len(lineEnd(text)) == len(text) {
				tape[n] = token{start: uint32(len(text))}
				return int(n + 1), deepest
			}
			if depth == 0 || src.at(i) != closer {
				return 0, 0
			}
			closed := &tape[open%shortTokens]
			open, closed.end = uint(closed.end), uint32(n)
			closer = src.at(uint(tape[open%shortTokens].offset())) + 2
		}
		i++
	}
	return 0, 0
}

// lineEnd returns the LF or CRLF that text ends with, if any.
func lineEnd(text string) string {
	i := len(text)
	if i > 0 && text[i-1] == '\n' {
		if i--; i > 0 && text[i-1] == '\r' {
			i--
		}
	}
	return text[i:]
}
