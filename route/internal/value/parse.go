package value

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// MaxDepth is how deep JSON text may nest.
const MaxDepth = 512

var errTooDeep = fmt.Errorf("JSON nests deeper than %d", MaxDepth)

// Parse reads strict JSON text. It checks the text and notes where each value
// lies, on a tape. Little is decoded until it is read, since a rule usually
// reads a few fields of a line. The result refers to src.
func Parse(b *Budget, src string) (Value, error) {
	if len(src) >= tokenFlag/2 {
		return Value{}, errors.New("JSON text is 1 GiB or more")
	}
	doc := new(struct {
		node
		room [19]token // a typical line, in the node's own allocation
	})
	tape := doc.room[:]
	found := scan([]byte(src), tape)
	if found.problem == tapeFull {
		// Growing a long tape would leave several times its size behind.
		most := 3 + strings.Count(src, ",") + strings.Count(src, ":") + strings.Count(src, "[") + strings.Count(src, "{")
		tape = make([]token, min(most, 3+MaxDepth+len(src)/2))
		found = scan([]byte(src), tape)
	}
	switch {
	case found.problem == tooDeep:
		return Value{}, errTooDeep
	case found.problem != none:
		return Value{}, notJSON(src, found.end)
	}
	doc.kind, doc.tape, doc.depth = parsed, tape[:found.end], found.deepest
	if found.unusual {
		if err := doc.settle(src); err != nil {
			return Value{}, err
		}
	}
	if !b.Take(len(doc.tape)*tokenBytes + len(doc.unescaped)) {
		return Value{}, b.Err()
	}
	return Value{text: src, node: &doc.node}.valueAt(0), nil
}

func notJSON(src string, i int) error {
	if i >= len(src) {
		return errors.New("JSON ends too soon")
	}
	return fmt.Errorf("not JSON at byte %d", i+1)
}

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

// scan sees every byte of every JSON line. It is one loop that calls nothing the
// compiler does not inline, since a call would spill its state from registers.
// While a container is open, its token holds the index of the one around it.
func scan(src []byte, tape []token) (found scanned) {
	var (
		i, n   int // in src, and on the tape
		open   int // the innermost container
		depth  int32
		closer byte // of the innermost container
		isKey  bool // whether a key comes next
	)
	for {
		if n+1 >= len(tape) {
			return scanned{problem: tapeFull}
		}
		var c byte
		i, c = skipSpace(src, i)
		start := i
		switch {
		case c == '"':
			var escaped uint32
			for i++; ; {
				if i+8 <= len(src) {
					plain := plainBytes(binary.LittleEndian.Uint64(src[i:]))
					if i += plain; plain == 8 {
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

// plainBytes counts a word's bytes before the first quote, backslash or control byte.
func plainBytes(word uint64) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	// Each subtraction sets the high bit of the first byte that it is looking for.
	return bits.TrailingZeros64(((word^ones*'"'-ones)|(word^ones*'\\'-ones)|(word-ones*' '))&^word&highs) / 8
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

// settle does what scan leaves: it checks that numbers are finite, and decodes
// the strings that have escapes, so that reading one again and again copies nothing.
func (n *node) settle(src string) error {
	var out []byte
	for i, t := range n.tape[:len(n.tape)-1] {
		switch {
		case t.start >= tokenFlag:
		case t.end >= tokenFlag:
			at, escaped := len(out), src[t.start+1:t.end-tokenFlag-1]
			var ok bool
			if out, ok = appendUnescaped(append(slices.Grow(out, 4+len(escaped)), 0, 0, 0, 0), escaped); !ok {
				return fmt.Errorf("a bad escape in the string at byte %d", t.start+1)
			}
			binary.LittleEndian.PutUint32(out[at:], uint32(len(out)-at-4))
			n.tape[i].end = tokenFlag | uint32(at)
		case src[t.start] != '"' && src[t.start] <= '9':
			if _, ok := ParseNumber(src[t.start:t.end]); !ok {
				return fmt.Errorf("the number at byte %d is too large", t.start+1)
			}
		}
	}
	n.unescaped = string(out)
	return nil
}
