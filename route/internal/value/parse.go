package value

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth is how deep JSON text may nest.
const MaxDepth = 512

// Parsing checks the text and notes where each value lies, on a tape. Nothing
// is decoded until it is read, and a rule usually reads a few fields of a line.

// token is one key or value on a tape. A container's token is followed by those
// of its contents.
type token struct {
	start uint32 // offset in the source
	end   uint32 // a scalar: its end offset, and escapedFlag; a container: the tape index after its contents
}

const (
	escapedFlag = 1 << 31
	tokenBytes  = 8
)

var errTooDeep = fmt.Errorf("JSON nests deeper than %d", MaxDepth)

// Parse reads strict JSON text. The result refers to src.
func Parse(b *Budget, src string) (Value, error) {
	if len(src) >= escapedFlag {
		return Value{}, errors.New("JSON text is 2 GiB or more")
	}
	doc := new(struct {
		node
		room [21]token // a typical line, in the node's own allocation
	})
	p := parser{src: src, tape: doc.room[:0]}
	end := p.value(p.space(0), 0)
	if end >= 0 {
		if end = p.space(end); end < len(src) {
			p.fail(end)
		}
	}
	if p.err != nil {
		return Value{}, p.err
	}
	if !b.Take(len(p.tape) * tokenBytes) {
		return Value{}, b.Err()
	}
	// A last token marks the end, so that every container has a successor.
	p.scalar(len(src), len(src))
	doc.kind, doc.depth, doc.tape = parsed, p.deepest, p.tape
	return Value{text: src, node: &doc.node}.valueAt(0), nil
}

// parser's methods take the offset of what they read and return the offset
// after it, or -1 once err is set.
type parser struct {
	src     string
	tape    []token
	deepest int32
	err     error
}

func (p *parser) fail(i int) int {
	if i >= len(p.src) {
		p.err = errors.New("JSON ends too soon")
	} else {
		p.err = fmt.Errorf("not JSON at byte %d", i+1)
	}
	return -1
}

// peek returns the byte at i, or a NUL, which JSON allows nowhere.
func (p *parser) peek(i int) byte {
	if uint(i) < uint(len(p.src)) {
		return p.src[i]
	}
	return 0
}

func (p *parser) space(i int) int {
	for {
		if c := p.peek(i); c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return i
		}
		i++
	}
}

func (p *parser) scalar(start, end int) int {
	p.tape = append(p.tape, token{uint32(start), uint32(end)})
	return end
}

func (p *parser) value(i int, depth int32) int {
	switch p.peek(i) {
	case '"':
		return p.string(i)
	case '{':
		return p.container(i, depth+1, '}')
	case '[':
		return p.container(i, depth+1, ']')
	case 't':
		return p.word(i, "true")
	case 'f':
		return p.word(i, "false")
	case 'n':
		return p.word(i, "null")
	}
	return p.number(i)
}

func (p *parser) container(i int, depth int32, closer byte) int {
	if depth > MaxDepth {
		p.err = errTooDeep
		return -1
	}
	p.deepest = max(p.deepest, depth)
	self := len(p.tape)
	p.tape = append(p.tape, token{start: uint32(i)})
	i = p.space(i + 1)
	for more := p.peek(i) != closer; more; {
		if closer == '}' {
			if p.peek(i) != '"' {
				return p.fail(i)
			}
			if i = p.string(i); i < 0 {
				return i
			}
			if i = p.space(i); p.peek(i) != ':' {
				return p.fail(i)
			}
			i = p.space(i + 1)
		}
		if i = p.value(i, depth); i < 0 {
			return i
		}
		i = p.space(i)
		if more = p.peek(i) == ','; more {
			i = p.space(i + 1)
		}
	}
	if p.peek(i) != closer {
		return p.fail(i)
	}
	p.tape[self].end = uint32(len(p.tape))
	return i + 1
}

func (p *parser) word(i int, word string) int {
	if !strings.HasPrefix(p.src[i:], word) {
		return p.fail(i)
	}
	return p.scalar(i, i+len(word))
}

func (p *parser) string(start int) int {
	src := p.src
	var flag uint32
	for i := start + 1; i < len(src); i++ {
		switch c := src[i]; {
		case c == '"':
			p.tape = append(p.tape, token{uint32(start), uint32(i+1) | flag})
			return i + 1
		case c == '\\':
			flag = escapedFlag
			if _, ok := hex4(src[i:]); !ok && strings.IndexByte(escapeLetters, p.peek(i+1)) < 0 {
				return p.fail(i + 1)
			}
			i++
		case c < ' ':
			return p.fail(i)
		}
	}
	return p.fail(len(src))
}

func (p *parser) digits(i int) int {
	if !isDigit(p.peek(i)) {
		return p.fail(i)
	}
	for isDigit(p.peek(i)) {
		i++
	}
	return i
}

func (p *parser) number(start int) int {
	i := start
	if p.peek(i) == '-' {
		i++
	}
	if p.peek(i) == '0' {
		i++
	} else {
		i = p.digits(i)
	}
	if p.peek(i) == '.' {
		i = p.digits(i + 1)
	}
	mayOverflow := i-start > 300
	if p.peek(i)|0x20 == 'e' {
		if i++; p.peek(i) == '+' || p.peek(i) == '-' {
			i++
		}
		i, mayOverflow = p.digits(i), true
	}
	if i < 0 {
		return i
	}
	if mayOverflow {
		if _, ok := ParseNumber(p.src[start:i]); !ok {
			p.err = fmt.Errorf("the number at byte %d is too large", start+1)
			return -1
		}
	}
	return p.scalar(start, i)
}

// The remaining methods read the tape of a parsed container.

// children returns the range of v's contents on the tape.
func (v Value) children() (first, end uint32) {
	self := uint32(v.bits >> 1)
	return self + 1, v.node.tape[self].end
}

// skip returns the tape index of whatever follows the value at i.
func (v Value) skip(i uint32) uint32 {
	if t := v.node.tape[i]; v.text[t.start]|0x20 == '{' { // '[' or '{'
		return t.end
	}
	return i + 1
}

// span returns the length of v's text, with any punctuation after it.
func (v Value) span() int {
	first, end := v.children()
	return int(v.node.tape[end].start - v.node.tape[first-1].start)
}

func (v Value) valueAt(i uint32) Value {
	t := v.node.tape[i]
	switch v.text[t.start] {
	case '"':
		return NewString(v.stringAt(i))
	case '[':
		return Value{v.text, uint64(i) << 1, v.node}
	case '{':
		return Value{v.text, uint64(i)<<1 | 1, v.node}
	case 't':
		return NewBool(true)
	case 'f':
		return NewBool(false)
	case 'n':
		return NewNull()
	}
	n, _ := ParseNumber(v.text[t.start:t.end])
	return n
}

func (v Value) stringAt(i uint32) string {
	t := v.node.tape[i]
	if t.end&escapedFlag != 0 {
		return unescape(v.text[t.start+1 : t.end&^escapedFlag-1])
	}
	return v.text[t.start+1 : t.end-1]
}

func (v Value) parsedMember(key string) Value {
	var found uint32
	for i, end := v.children(); i < end; i = v.skip(i + 1) {
		// A key of another length can only match through escapes.
		t := v.node.tape[i]
		if (int(t.end-t.start)-2 == len(key) || t.end&escapedFlag != 0) && v.stringAt(i) == key {
			found = i + 1 // and go on: the last duplicate wins
		}
	}
	if found == 0 {
		return Value{}
	}
	return v.valueAt(found)
}

func (v Value) parsedItem(index int) Value {
	for i, end := v.children(); i < end; i = v.skip(i) {
		if index--; index < 0 {
			return v.valueAt(i)
		}
	}
	return Value{}
}

func (v Value) parsedMembers() []Member {
	count := 0
	for i, end := v.children(); i < end; i = v.skip(i + 1) {
		count++
	}
	members := make([]Member, 0, count)
	for i, end := v.children(); i < end; i = v.skip(i + 1) {
		members = append(members, Member{v.stringAt(i), v.valueAt(i + 1)})
	}
	return sortMembers(members)
}

const (
	escapeLetters = `"\/bfnrt`
	escapedBytes  = "\"\\/\b\f\n\r\t"
)

// hex4 reads the \uXXXX that s starts with.
func hex4(s string) (rune, bool) {
	if len(s) < 6 || s[:2] != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(s[2:6], 16, 16)
	return rune(n), err == nil
}

// unescape decodes the inside of a checked JSON string. Unlike encoding/json it
// keeps invalid UTF-8, because strings in rules are bytes.
func unescape(s string) string {
	var out strings.Builder
	out.Grow(len(s))
	for {
		i := strings.IndexByte(s, '\\')
		if i < 0 {
			out.WriteString(s)
			return out.String()
		}
		out.WriteString(s[:i])
		r, ok := hex4(s[i:])
		if !ok {
			out.WriteByte(escapedBytes[strings.IndexByte(escapeLetters, s[i+1])])
			s = s[i+2:]
			continue
		}
		s = s[i+6:]
		if low, ok := hex4(s); ok {
			if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
				r, s = pair, s[6:]
			}
		}
		out.WriteRune(r) // a lone surrogate becomes U+FFFD
	}
}
