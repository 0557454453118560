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
	end   uint32 // a container: the tape index after its contents; a string with escapes: tokenFlag and its place in document.unescaped; else the end offset
}

const tokenFlag = 1 << 31

func (t token) offset() uint32 { return t.start &^ tokenFlag }

// self returns the place of a parsed container on its tape.
func (v Value) self() uint32 { return uint32(v.bits) >> 1 }

// children returns the range of a parsed container's contents on the tape.
func (v Value) children() (first, end uint32) { return v.self() + 1, v.node.doc.tape[v.self()].end }

// skip returns the tape index of whatever follows the value at i.
func (v Value) skip(i uint32) uint32 {
	if t := v.node.doc.tape[i]; t.start >= tokenFlag {
		return t.end
	}
	return i + 1
}

// source returns a parsed container's text, with any punctuation after it.
func (v Value) source() string {
	v.check()
	first, end := v.children()
	return v.text[v.node.doc.tape[first-1].offset():v.node.doc.tape[end].offset()]
}

func (v Value) valueAt(i uint32) Value {
	t, stamp := v.node.doc.tape[i], v.bits&^(stampUnit-1)
	switch c := v.text[t.offset()]; {
	case c == '"':
		return Value{v.stringAt(i), stamp, v.node.doc.strings}
	case c <= '9':
		return parseNumber(v.text[t.start:t.end])
	case c == '{':
		return Value{v.text, stamp | uint64(i)<<1 | 1, v.node}
	case c == '[':
		return Value{v.text, stamp | uint64(i)<<1, v.node}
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

// parsedMember gives the last of several with one key.
func (v Value) parsedMember(key string) Value {
	if doc := v.node.doc; v.self() == 0 && key != "" && !doc.unindexed && doc.fields[hashOf(key)] == 0 {
		return Value{}
	}
	var found uint32
	for i, end := v.children(); i < end; i = v.skip(i + 1) {
		if v.stringAt(i) == key {
			found = i
		}
	}
	if found == 0 {
		return Value{}
	}
	return v.valueAt(found + 1)
}

func (v Value) parsedItem(index int) Value {
	for i, end := v.children(); i < end; i = v.skip(i) {
		index--
		if index < 0 {
			return v.valueAt(i)
		}
	}
	return Value{}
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
func appendUnescaped(out []byte, s string, stored bool) (_ []byte, ok bool) {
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
		if stored && r&^0x7f == byteEscapes|0x80 {
			out = append(out, byte(r))
		} else {
			out = utf8.AppendRune(out, r) // a lone surrogate becomes U+FFFD
		}
	}
}
