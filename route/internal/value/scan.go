package value

import (
	"math/bits"
	"strings"
)

type problem uint8

const (
	none problem = iota
	malformed
	tooDeep
	tapeFull
)

// scan checks JSON text, writes d.tape and picks out the fields of the outermost object.
// If there is a problem, it returns the offset. While a container is open, its token holds
// the index of the one around it.
//
// Each label is what must come next. Usual text calls nothing but what is inlined.
func (d *document) scan(src string) (uint, problem) {
	var i, start uint
	var c byte
	d.closer = noCloser

value:
	if i >= uint(len(src)) {
		return i, malformed
	}
	c, start = src[i], i
	switch {
	case c == '"':
		i = skipPlain(src, i+1)
		if i >= uint(len(src)) || src[i] != '"' {
			goto rare
		}
		i++
	case c-'1' <= '9'-'1':
		i = skipDigits(src, i+1)
		if i < uint(len(src)) && src[i] == '.' {
			point := i
			i = skipDigits(src, point+1)
			if i == point+1 {
				return i, malformed
			}
		}
		if i >= uint(len(src)) || src[i]|0x20 == 'e' || i > start+maxSafeDigits {
			goto rare
		}
	case c|0x20 == '{': // or '['
		if d.level >= MaxDepth {
			return 0, tooDeep
		}
		if !d.add(uint32(i)|tokenFlag, d.open) {
			return 0, tapeFull
		}
		d.level++
		d.open, d.depth, d.closer = uint32(d.count-1), max(d.depth, d.level), uint(c)+2
		i = skipSpace(src, i+1)
		switch {
		case i < uint(len(src)) && uint(src[i]) == d.closer:
			goto separator
		case c == '{':
			goto key
		}
		goto value
	case isSpace(c):
		i++
		goto value
	default:
		goto rare
	}
	if !d.add(uint32(start), uint32(i)) {
		return 0, tapeFull
	}

separator:
	if i >= uint(len(src)) {
		return i, d.finish(i)
	}
	c = src[i]
	i++
	if c != ',' {
		if uint(c) == d.closer {
			d.close(src)
		} else if !isSpace(c) {
			return i - 1, malformed
		}
		goto separator
	}
	if d.closer != '}' {
		if d.closer == noCloser {
			return i - 1, malformed
		}
		goto value
	}

key:
	if i >= uint(len(src)) || src[i] != '"' {
		if !isSpace(peek(src, i)) {
			return i, malformed
		}
		i++
		goto key
	}
	start, i = i, skipPlain(src, i+1)
	if i >= uint(len(src)) || src[i] != '"' || i+1 >= uint(len(src)) || src[i+1] != ':' {
		var problem problem
		i, problem = d.anyKey(src, start)
		if problem != none {
			return i, problem
		}
		goto value
	}
	d.pickField(src, start, i+1)
	if !d.add(uint32(start), uint32(i+1)) {
		return 0, tapeFull
	}
	i += 2
	goto value

rare:
	i, problem := d.anyScalar(src, start)
	if problem != none {
		return i, problem
	}
	goto separator
}

// noCloser is no byte, and stands for the closer outside all containers.
const noCloser = 256

// add reports false if the tape is full.
func (d *document) add(start, end uint32) bool {
	n := d.count
	if n >= uint(len(d.tape)) {
		return false
	}
	d.tape[n], d.count = token{start, end}, n+1
	return true
}

// pickField comes before the token of a key is added.
func (d *document) pickField(src string, start, end uint) {
	if d.level == 1 {
		d.fields[fieldHash(byteAt(src, start+1), end-start, byteAt(src, end-2))] = uint16(d.count)
	}
}

// close ends the innermost container.
func (d *document) close(src string) {
	closed := &d.tape[d.open]
	d.open, closed.end = closed.end, uint32(d.count)
	d.level--
	d.closer = noCloser
	if d.level > 0 {
		d.closer = uint(src[d.tape[d.open].offset()]) + 2
	}
}

// finish adds a last token at the end of the text, so that every container has a successor.
func (d *document) finish(end uint) problem {
	switch {
	case d.level > 0:
		return malformed
	case !d.add(uint32(end), 0):
		return tapeFull
	}
	return none
}

// The methods below take all that JSON allows. They return where it ends, or goes wrong.

// anyKey adds the token of a key, and takes its colon.
func (d *document) anyKey(src string, start uint) (uint, problem) {
	end, escaped, problem := d.anyString(src, start)
	if problem != none {
		return end, problem
	}
	d.pickField(src, start, end)
	if !d.add(uint32(start), uint32(end)|escaped) {
		return 0, tapeFull
	}
	end = skipSpace(src, end)
	if peek(src, end) != ':' {
		return end, malformed
	}
	return end + 1, none
}

// anyScalar adds the token of any value but a container.
func (d *document) anyScalar(src string, start uint) (end uint, problem problem) {
	var escaped uint32
	switch s := src[start:]; {
	case s[0] == '"':
		end, escaped, problem = d.anyString(src, start)
	case strings.HasPrefix(s, "true"), strings.HasPrefix(s, "null"):
		end = start + 4
	case strings.HasPrefix(s, "false"):
		end = start + 5
	default:
		end, problem = d.anyNumber(src, start)
	}
	if problem == none && !d.add(uint32(start), uint32(end)|escaped) {
		return 0, tapeFull
	}
	return end, problem
}

// anyString gives tokenFlag as well, if the string has escapes.
func (d *document) anyString(src string, start uint) (end uint, escaped uint32, _ problem) {
	for end = skipPlain(src, start+1); peek(src, end) != '"'; end = skipPlain(src, end+1) {
		switch c := peek(src, end); {
		case c < ' ':
			return end, 0, malformed
		case c == '\\':
			escaped, d.unusual = tokenFlag, true
			end++
		}
	}
	return end + 1, escaped, none
}

func (d *document) anyNumber(src string, start uint) (uint, problem) {
	i := start
	if peek(src, i) == '-' {
		i++
	}
	switch c := peek(src, i); {
	case c == '0':
		i++
	case isDigit(c):
		i = skipDigits(src, i)
	default:
		return i, malformed
	}
	if peek(src, i) == '.' {
		if !isDigit(peek(src, i+1)) {
			return i + 1, malformed
		}
		i = skipDigits(src, i+2)
	}
	if peek(src, i)|0x20 != 'e' {
		d.unusual = d.unusual || i-start > maxSafeDigits
		return i, none
	}
	i++
	if peek(src, i) == '+' || peek(src, i) == '-' {
		i++
	}
	if !isDigit(peek(src, i)) {
		return i, malformed
	}
	d.unusual = true
	return skipDigits(src, i), none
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

// each has words of eight equal bytes. As constants, they would each take an instruction and a register more.
var each = struct{ flip, lessBang, backslash, lessOne, top uint64 }{
	ones * 2, 1<<64 - ones*'!', ones * ('\\' ^ 2), 1<<64 - ones, ones * 0x80,
}

// skipPlain stops at a quote, a backslash or a control byte, or where fewer than eight bytes
// are left. Flipping one bit moves the quote to just above the control bytes, and then a
// subtraction sets the top bit of each byte that was too small for it.
func skipPlain(src string, i uint) uint {
	for ; i+8 <= uint(len(src)); i += 8 {
		word := wordAt(src, i) ^ each.flip
		stops := ((word + each.lessBang) | (word ^ each.backslash + each.lessOne)) &^ word & each.top
		if stops != 0 {
			return i + uint(bits.TrailingZeros64(stops))/8
		}
	}
	return i
}

func skipDigits(src string, i uint) uint {
	for i < uint(len(src)) && src[i]-'0' <= 9 {
		i++
	}
	return i
}

func skipSpace(src string, i uint) uint {
	for i < uint(len(src)) && isSpace(src[i]) {
		i++
	}
	return i
}
