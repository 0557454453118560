package value

import "math/bits"

type problem uint8

const (
	none problem = iota
	malformed
	tooDeep
	tapeFull
)

// scan checks JSON text, writes its tape and picks out the fields of the outermost
// object. It returns the tokens written, or else the offset of the problem. While a
// container is open, its token holds the index of the one around it.
//
// It is one loop that calls nothing but what is inlined, so its state stays in registers.
func (d *document) scan(src string, tape []token) (uint, problem) {
	var i, n uint // in src, and on the tape
	var wantKey bool
	for {
		if n >= uint(len(tape)) {
			return 0, tapeFull
		}
		t := &tape[n]
		t.start = uint32(i)
		switch c := peek(src, i); {
		case c == '"':
			t.end = 0
			for i = skipPlain(src, i+1); peek(src, i) != '"'; i = skipPlain(src, i+1) {
				c = peek(src, i)
				if c < ' ' {
					return i, malformed
				} else if c == '\\' {
					t.end, d.unusual = tokenFlag, true
					i++
				}
			}
			i++
			t.end |= uint32(i)
			if !wantKey {
				break
			}
			if d.level == 1 {
				d.fields[fieldHash(src[t.start+1], i-uint(t.start), src[i-2])] = uint16(n)
			}
			for ; peek(src, i) != ':'; i++ {
				if !isSpace(peek(src, i)) {
					return i, malformed
				}
			}
			i, n, wantKey = i+1, n+1, false
			continue
		case isSpace(c):
			i++
			continue
		case wantKey:
			return i, malformed
		case c <= '9':
			if c == '-' {
				i++
				c = peek(src, i)
			}
			if !isDigit(c) {
				return i, malformed
			}
			i++
			if c != '0' {
				i = skipDigits(src, i)
			}
			c = peek(src, i)
			if c == '.' {
				if !isDigit(peek(src, i+1)) {
					return i + 1, malformed
				}
				i = skipDigits(src, i+2)
				c = peek(src, i)
			}
			if c|0x20 == 'e' {
				i++
				if peek(src, i) == '+' || peek(src, i) == '-' {
					i++
				}
				if !isDigit(peek(src, i)) {
					return i, malformed
				}
				i, d.unusual = skipDigits(src, i), true
			} else if uint32(i)-t.start > maxSafeDigits {
				d.unusual = true
			}
			t.end = uint32(i)
		case c|0x20 == '{': // or '['
			d.level++
			if d.level > MaxDepth {
				return 0, tooDeep
			}
			*t = token{uint32(i) | tokenFlag, d.open}
			d.open, d.depth, d.closer = uint32(n), max(d.depth, d.level), c+2
			for i++; isSpace(peek(src, i)); {
				i++
			}
			if peek(src, i) != d.closer {
				n, wantKey = n+1, c == '{'
				continue
			}
		default:
			length := wordLength(src[i:])
			if length == 0 {
				return i, malformed
			}
			i += length
			t.end = uint32(i)
		}

		// A value has ended.
		n++
		for c := peek(src, i); c != ',' || d.level == 0; c = peek(src, i) {
			switch {
			case c == d.closer && d.level > 0:
				closed := &tape[d.open]
				d.open, closed.end = closed.end, uint32(n)
				d.closer = src[tape[d.open].offset()] + 2
				d.level--
			case isSpace(c):
			case d.level > 0 || i < uint(len(src)):
				return i, malformed
			case n >= uint(len(tape)):
				return 0, tapeFull
			default:
				// A last token marks the end, so that every container has a successor.
				tape[n] = token{start: uint32(i)}
				return n + 1, none
			}
			i++
		}
		i, wantKey = i+1, d.closer == '}'
	}
}

// maxSafeDigits is a length below which no number without an exponent overflows.
const maxSafeDigits = 300

// peek returns the byte at i, or a NUL, which JSON allows nowhere.
func peek(src string, i uint) byte {
	if i < uint(len(src)) {
		return src[i]
	}
	return 0
}

func isSpace(c byte) bool { return c <= ' ' && uint64(1<<' '|1<<'\n'|1<<'\r'|1<<'\t')>>(c%64)&1 != 0 }

const ones = 0x0101010101010101

// skipPlain stops at a quote, a backslash or a control byte, or where fewer than
// eight bytes are left. Flipping one bit moves the quote to just above the control bytes.
func skipPlain(src string, i uint) uint {
	for ; i+8 <= uint(len(src)); i += 8 {
		word := wordAt(src, i)
		if stops := ((word ^ ones*2 - ones*0x21) | (word ^ ones*'\\' - ones)) &^ word & (ones * 0x80); stops != 0 {
			return i + uint(bits.TrailingZeros64(stops))/8
		}
	}
	return i
}

func skipDigits(src string, i uint) uint {
	for i < uint(len(src)) && isDigit(src[i]) {
		i++
	}
	return i
}

// wordLength returns the length of the true, false or null that s starts with, or 0.
func wordLength(s string) uint {
	switch {
	case len(s) >= 4 && (s[:4] == "true" || s[:4] == "null"):
		return 4
	case len(s) >= 5 && s[:5] == "false":
		return 5
	}
	return 0
}
