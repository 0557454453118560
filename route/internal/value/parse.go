package value

import (
	"errors"
	"fmt"
	"math/bits"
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
	tape := doc.room[:0]
	if len(src) > 16*len(doc.room) {
		// Growing a long tape would leave several times its size behind.
		most := 2 + strings.Count(src, ",") + strings.Count(src, ":") + strings.Count(src, "[") + strings.Count(src, "{")
		tape = make([]token, 0, min(most, 2+len(src)/2))
	}
	var err error
	if doc.tape, doc.depth, err = scan(src, tape); err != nil {
		return Value{}, err
	}
	if doc.kind = parsed; strings.IndexByte(src, '\\') >= 0 {
		doc.unescaped = unescapeAll(src, doc.tape)
	}
	if !b.Take(len(doc.tape)*tokenBytes + len(doc.unescaped)) {
		return Value{}, b.Err()
	}
	return Value{text: src, node: &doc.node}.valueAt(0), nil
}

// scan is one loop, with no call for a container, because it sees every byte of
// every JSON line. An open container's token holds the index of the one around it.
//
// The functions that it calls take the offset of what they read and return the
// offset after it, or the complement of the offset of a mistake.
func scan(src string, tape []token) (_ []token, deepest int32, _ error) {
	var (
		i      int
		depth  int32
		open   uint32 // the innermost container
		closer byte   // its last byte
	)
	for {
		c := peek(src, i)
		if c <= ' ' {
			i, c = skipSpace(src, i)
		}
		if closer == '}' {
			if c != '"' {
				return nil, 0, notJSON(src, i)
			}
			end, escaped := scanString(src, i)
			if end < 0 {
				return nil, 0, notJSON(src, ^end)
			}
			tape = append(tape, token{uint32(i), uint32(end) | escaped})
			if i, c = skipSpace(src, end); c != ':' {
				return nil, 0, notJSON(src, i)
			}
			i, c = skipSpace(src, i+1)
		}

		if c|0x20 == '{' { // or '['
			if depth++; depth > MaxDepth {
				return nil, 0, errTooDeep
			}
			tape = append(tape, token{uint32(i) | tokenFlag, open})
			open, closer, deepest = uint32(len(tape)-1), c+2, max(deepest, depth)
			if i, c = skipSpace(src, i+1); c != closer {
				continue
			}
		} else {
			var end int
			var escaped uint32
			if c == '"' {
				end, escaped = scanString(src, i)
			} else {
				end = scanWord(src, i)
			}
			if end < 0 {
				return nil, 0, notJSON(src, ^end)
			}
			tape = append(tape, token{uint32(i), uint32(end) | escaped})
			i, c = skipSpace(src, end)
		}

		for ; depth > 0 && c == closer; depth-- {
			open, tape[open].end = tape[open].end, uint32(len(tape))
			closer = src[tape[open].offset()] + 2
			i, c = skipSpace(src, i+1)
		}
		switch {
		case depth > 0 && c == ',':
			i++
		case depth > 0 || i < len(src):
			return nil, 0, notJSON(src, i)
		default: // a last token marks the end, so that every container has a successor
			return append(tape, token{start: uint32(len(src))}), deepest, nil
		}
	}
}

func notJSON(src string, i int) error {
	if i >= len(src) {
		return errors.New("JSON ends too soon")
	}
	return fmt.Errorf("not JSON at byte %d", i+1)
}

// peek returns the byte at i, or a NUL, which JSON allows nowhere.
func peek(src string, i int) byte {
	if uint(i) < uint(len(src)) {
		return src[i]
	}
	return 0
}

// skipSpace also returns the byte that it stops at.
func skipSpace(src string, i int) (int, byte) {
	for ; uint(i) < uint(len(src)); i++ {
		if c := src[i]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return i, c
		}
	}
	return i, 0
}

// scanString also returns tokenFlag if the string has escapes.
func scanString(src string, i int) (end int, escaped uint32) {
	for i++; ; i += 2 {
		i = skipPlain(src, i)
		switch c := peek(src, i); {
		case c == '"':
			return i + 1, escaped
		case c != '\\':
			return ^i, 0
		}
		if _, ok := hex4(src[i:]); !ok && strings.IndexByte(escapeLetters, peek(src, i+1)) < 0 {
			return ^(i + 1), 0
		}
		escaped = tokenFlag
	}
}

// skipPlain finds the next quote, backslash or control byte, eight bytes at a time.
func skipPlain(src string, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(src); i += 8 {
		s := src[i : i+8]
		word := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
			uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
		// Each subtraction sets the high bit of the first byte that it is looking for.
		if found := ((word ^ ones*'"' - ones) | (word ^ ones*'\\' - ones) | (word - ones*' ')) &^ word & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(src) && src[i] >= ' ' && src[i] != '"' && src[i] != '\\' {
		i++
	}
	return i
}

func scanDigits(src string, start int) int {
	i := start
	for uint(i) < uint(len(src)) && isDigit(src[i]) {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

// scanWord reads a number, true, false or null.
func scanWord(src string, start int) int {
	i, c := start, peek(src, start)
	if c > '9' {
		for _, word := range [...]string{"true", "false", "null"} {
			if strings.HasPrefix(src[i:], word) {
				return i + len(word)
			}
		}
	}
	if c == '-' {
		i++
	}
	if peek(src, i) == '0' {
		i++
	} else {
		i = scanDigits(src, i)
	}
	if peek(src, i) == '.' {
		i = scanDigits(src, i+1)
	}
	if peek(src, i)|0x20 == 'e' {
		if i++; peek(src, i) == '+' || peek(src, i) == '-' {
			i++
		}
		i = scanDigits(src, i)
	} else if i-start < 300 {
		return i
	}
	if i >= 0 { // it may be too large for a float64
		if _, ok := ParseNumber(src[start:i]); !ok {
			return ^start
		}
	}
	return i
}
