package value

import (
	"encoding/binary"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// token is one key or value on the tape of parsed text. A container's token is
// followed by those of its contents.
type token struct {
	start uint32 // the offset in the text, with tokenFlag for a container
	end   uint32 // a container: the tape index after its contents; a string with escapes: tokenFlag and its place in Document.unescaped; else the end offset
}

const (
	tokenFlag  = 1 << 31
	tokenBytes = 8
)

func (t token) offset() uint32 { return t.start &^ tokenFlag }

// children returns the range of a parsed container's contents on the tape.
func (v Value) children() (first, end uint32) {
	self := uint32(v.bits >> 1)
	return self + 1, v.node.doc.tape[self].end
}

// skip returns the tape index of whatever follows the value at i.
func (v Value) skip(i uint32) uint32 {
	if t := v.node.doc.tape[i]; t.start >= tokenFlag {
		return t.end
	}
	return i + 1
}

// span returns the length of v's text, with any punctuation after it.
func (v Value) span() int {
	first, end := v.children()
	return int(v.node.doc.tape[end].offset() - v.node.doc.tape[first-1].offset())
}

func (v Value) valueAt(i uint32) Value {
	t := v.node.doc.tape[i]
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
	t := v.node.doc.tape[i]
	if t.end >= tokenFlag {
		s := v.node.doc.unescaped[t.end-tokenFlag:]
		return s[4 : 4+binary.LittleEndian.Uint32([]byte(s[:4]))]
	}
	return v.text[t.start+1 : t.end-1]
}

// parsedMember gives the last duplicate, and so must look at every key.
func (v Value) parsedMember(key string) Value {
	doc, self := v.node.doc, uint32(v.bits>>1)
	tape := doc.tape[:doc.tape[self].end]
	if key != "" && doc.unescaped == "" {
		alike := lastAlike(v.text, tape, uint(self)+1, uint32(len(key)+2), key[0], key[len(key)-1])
		if alike == 0 {
			return Value{}
		}
		if k := tape[alike]; v.text[k.start+1:k.end-1] == key {
			return v.valueAt(uint32(alike + 1))
		}
	}
	var found uint32
	for i := self + 1; int(i) < len(tape); i = v.skip(i + 1) {
		if v.stringAt(i) == key {
			found = i
		}
	}
	if found == 0 {
		return Value{}
	}
	return v.valueAt(found + 1)
}

// lastAlike returns the last key from i on that has this length, with its quotes,
// and this first and last byte, or 0. It is nearly always the one that is wanted. On
// its own, the loop keeps everything in registers.
//
//go:noinline
func lastAlike(src string, tape []token, i uint, quoted uint32, first, last byte) (found uint) {
	for i+1 < uint(len(tape)) {
		k, value := &tape[i], &tape[i+1]
		if k.end-k.start == quoted && src[k.start+1] == first && src[k.end-2] == last {
			found = i
		}
		if i += 2; value.start >= tokenFlag {
			i = uint(value.end)
		}
	}
	return found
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

// appendUnescaped decodes the inside of a JSON string. Unlike encoding/json
// it keeps invalid UTF-8, because strings in rules are bytes.
func appendUnescaped(out []byte, s string) (_ []byte, ok bool) {
	for {
		i := strings.IndexByte(s, '\\')
		if i < 0 {
			return append(out, s...), true
		}
		out = append(out, s[:i]...)
		r, ok := hex4(s[i:])
		if !ok {
			letter := strings.IndexByte(escapeLetters, s[i+1])
			if letter < 0 {
				return nil, false
			}
			out, s = append(out, escapedBytes[letter]), s[i+2:]
			continue
		}
		s = s[i+6:]
		if low, ok := hex4(s); ok {
			if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
				r, s = pair, s[6:]
			}
		}
		out = utf8.AppendRune(out, r) // a lone surrogate becomes U+FFFD
	}
}
