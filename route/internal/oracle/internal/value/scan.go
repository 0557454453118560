package value

import (
	"encoding/binary"
	"math/bits"
)

type problem uint8

const (
	none problem = iota
	malformed
	tooDeep
	tapeFull
)

type scanned struct {
	end     int // the tokens written, or the offset of the problem
	deepest int32
	problem problem
	unusual bool // there are escapes or long numbers, which settle has yet to check
}

// scan checks JSON text and writes its tape, in one loop with no recursion. While
// a container is open, its token holds the index of the one around it.
func scan(src []byte, tape []token) (found scanned) {
	var (
		i, n   int // in src, and on the tape
		open   int // the innermost container
		depth  int32
		closer byte // of the innermost container
		isKey  bool // whether a key comes next
	)
	for {
		var c byte
		if n+1 >= len(tape) {
			return scanned{problem: tapeFull}
		}
		i, c = skipSpace(src, i)
		start := i
		switch {
		case c == '"':
			var escaped uint32
			for i++; ; {
				if i+8 <= len(src) {
					skipped := bits.TrailingZeros64(stringStops(binary.LittleEndian.Uint64(src[i:]))) / 8
					if i += skipped; skipped == 8 {
						continue
					}
				}
				if c = peek(src, i); c == '"' {
					break
				} else if c < ' ' {
					return scanned{end: i, problem: malformed}
				} else if c == '\\' {
					escaped, found.unusual = tokenFlag, true
					i++
				}
				i++
			}
			i++
			tape[n] = token{uint32(start), uint32(i) | escaped}
			if isKey {
				if i, c = skipSpace(src, i); c != ':' {
					return scanned{end: i, problem: malformed}
				}
				i, n, isKey = i+1, n+1, false
				continue
			}
		case isKey:
			return scanned{end: i, problem: malformed}
		case c <= '9':
			if c == '-' {
				i++
			}
			if peek(src, i) == '0' {
				i++
			} else {
				i = skipDigits(src, i)
			}
			if peek(src, i) == '.' {
				i = skipDigits(src, i+1)
			}
			if peek(src, i)|0x20 == 'e' {
				if i++; peek(src, i) == '+' || peek(src, i) == '-' {
					i++
				}
				i, found.unusual = skipDigits(src, i), true
			} else if i-start > maxSafeDigits {
				found.unusual = true
			}
			if i < 0 {
				return scanned{end: ^i, problem: malformed}
			}
			tape[n] = token{uint32(start), uint32(i)}
		case c|0x20 == '{': // or '['
			if depth++; depth > MaxDepth {
				return scanned{problem: tooDeep}
			}
			tape[n] = token{uint32(start) | tokenFlag, uint32(open)}
			open, closer, found.deepest = n, c+2, max(found.deepest, depth)
			if i, c = skipSpace(src, i+1); c != closer {
				n, isKey = n+1, closer == '}'
				continue
			}
		default:
			if i += wordLength(src[i:]); i == start {
				return scanned{end: i, problem: malformed}
			}
			tape[n] = token{uint32(start), uint32(i)}
		}

		// A value has ended.
		n++
		for i, c = skipSpace(src, i); c == closer && depth > 0; depth-- {
			open, tape[open].end = int(tape[open].end), uint32(n)
			closer = src[tape[open].offset()] + 2
			i, c = skipSpace(src, i+1)
		}
		switch {
		case c == ',' && depth > 0:
			i, isKey = i+1, closer == '}'
		case depth > 0 || i < len(src):
			return scanned{end: i, problem: malformed}
		default: // a last token marks the end, so that every container has a successor
			tape[n], found.end = token{start: uint32(len(src))}, n+1
			return found
		}
	}
}

// maxSafeDigits is a length below which no number without an exponent overflows.
const maxSafeDigits = 300

// peek returns the byte at i, or a NUL, which JSON allows nowhere.
func peek(src []byte, i int) byte {
	if uint(i) < uint(len(src)) {
		return src[i]
	}
	return 0
}

// skipSpace also returns the byte that it stops at.
func skipSpace(src []byte, i int) (int, byte) {
	for ; uint(i) < uint(len(src)); i++ {
		if c := src[i]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return i, c
		}
	}
	return i, 0
}

const ones = 0x0101010101010101

// stringStops has its lowest set bit in a word's first quote, backslash or control
// byte. Flipping one bit moves the quote to just above the control bytes.
func stringStops(word uint64) uint64 {
	return ((word ^ ones*2 - ones*0x21) | (word ^ ones*'\\' - ones)) &^ word & (ones * 0x80)
}

// skipDigits returns the complement of start if no digit is there.
func skipDigits(src []byte, start int) int {
	i := start
	for uint(i) < uint(len(src)) && isDigit(src[i]) {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

// wordLength returns the length of the true, false or null that s starts with, or 0.
func wordLength(s []byte) int {
	switch {
	case len(s) >= 4 && (string(s[:4]) == "true" || string(s[:4]) == "null"):
		return 4
	case len(s) >= 5 && string(s[:5]) == "false":
		return 5
	}
	return 0
}
