package value

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// token is one key or value on the tape of parsed text. A container's token is
// followed by those of its contents.
type token struct {
	start uint32 // the offset in the text, with tokenFlag for a container
	end   uint32 // a container: the tape index after its contents; else the end offset, with tokenFlag if there are escapes
}

const (
	tokenFlag  = 1 << 31
	tokenBytes = 8
)

func (t token) offset() uint32 { return t.start &^ tokenFlag }

// children returns the range of a parsed container's contents on the tape.
func (v Value) children() (first, end uint32) {
	self := uint32(v.bits >> 1)
	return self + 1, v.node.tape[self].end
}

// skip returns the tape index of whatever follows the value at i.
func (v Value) skip(i uint32) uint32 {
	if t := v.node.tape[i]; t.start >= tokenFlag {
		return t.end
	}
	return i + 1
}

// span returns the length of v's text, with any punctuation after it.
func (v Value) span() int {
	first, end := v.children()
	return int(v.node.tape[end].offset() - v.node.tape[first-1].offset())
}

func (v Value) valueAt(i uint32) Value {
	t := v.node.tape[i]
	switch c := v.text[t.offset()]; {
	case c == '"':
		return NewString(v.stringAt(i))
	case c <= '9':
		n, _ := ParseNumber(v.text[t.start:t.end])
		return n
	case c == '[':
		return Value{v.text, uint64(i) << 1, v.node}
	case c == '{':
		return Value{v.text, uint64(i)<<1 | 1, v.node}
	case c == 'n':
		return NewNull()
	default:
		return NewBool(c == 't')
	}
}

func (v Value) stringAt(i uint32) string {
	t := v.node.tape[i]
	if t.end >= tokenFlag {
		return unescape(v.text[t.start+1 : t.end-tokenFlag-1])
	}
	return v.text[t.start+1 : t.end-1]
}

func (v Value) parsedMember(key string) Value {
	var found uint32
	i, end := v.children()
	tape, quoted := v.node.tape[:end], uint32(len(key)+2)
	for i+1 < uint32(len(tape)) {
		// A key of another length can only match through escapes.
		k, value := tape[i], tape[i+1]
		if k.end-k.start == quoted && v.text[k.start+1:k.end-1] == key || k.end >= tokenFlag && v.stringAt(i) == key {
			found = i + 1 // and go on: the last duplicate wins
		}
		if i += 2; value.start >= tokenFlag {
			i = value.end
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
