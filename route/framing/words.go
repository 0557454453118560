package framing

import (
	"bytes"
	"encoding/hex"
	"strings"
)

// Words steps through the words of a Redis command.
type Words struct {
	rest       []byte
	count      int // of an array's words
	inline     bool
	unquoted   []byte // the inline words so far that had quotes
	unbalanced bool   // whether an inline word's quotes were wrong, which ends the words
}

// Start has a new Words step through a message. It reports false unless f cut that as RESP.
func (w *Words) Start(f *Framing, message []byte) bool {
	r, _ := f.orLines().choose(message)
	if r == nil || r.Name != RESP || len(message) == 0 {
		return false
	}
	w.rest, w.inline = message, message[0] != '*'
	if !w.inline {
		count, size := checkedHeader(message)
		w.rest, w.count = message[size:], count
	}
	return true
}

// checkedHeader is header for a message that has been cut, and so is well formed.
func checkedHeader(data []byte) (count, size int) {
	end := 1
	for ; end < len(data) && data[end] != '\r'; end++ {
		count = count*10 + int(data[end]-'0')
	}
	return count, end + len("\r\n")
}

// Count returns how many words an array has. For an inline command it is 0.
func (w *Words) Count() int { return w.count }

// Scratch returns the most bytes that Next may allocate.
func (w *Words) Scratch() int {
	if w.inline && bytes.ContainsAny(w.rest, `"'`) {
		return len(w.rest)
	}
	return 0
}

// Next returns the next word, or false if there is none.
func (w *Words) Next() ([]byte, bool) {
	if w.inline {
		return w.nextInline()
	}
	length, size := checkedHeader(w.rest)
	end := size + length
	if end+2 > len(w.rest) {
		return nil, false
	}
	word := w.rest[size:end]
	w.rest = w.rest[end+2:]
	return word, true
}

// inlineSpace is what Redis skips between inline words. Only the first four end one.
const inlineSpace = " \t\r\n\v\f"

// nextInline takes a word, which may end in a string in quotes.
func (w *Words) nextInline() ([]byte, bool) {
	text := bytes.TrimLeft(w.rest, inlineSpace)
	if len(text) == 0 {
		return nil, false
	}
	end := bytes.IndexAny(text, " \t\r\n\"'")
	if end < 0 {
		end = len(text)
	}
	w.rest = text[end:]
	if len(w.rest) == 0 || w.rest[0] != '"' && w.rest[0] != '\'' {
		return text[:end], true
	}
	if w.unquoted == nil {
		w.unquoted = make([]byte, 0, len(text))
	}
	start := len(w.unquoted)
	w.unquoted = append(w.unquoted, text[:end]...)
	if !w.unquote() {
		w.rest, w.unbalanced = nil, true
		return nil, false
	}
	return w.unquoted[start:], true
}

// unquote moves the string that rest begins with to unquoted. It reports whether the string
// is closed, and has white space after it.
func (w *Words) unquote() bool {
	quote, text := w.rest[0], w.rest[1:]
	for len(text) > 0 && text[0] != quote {
		c, size := unescape(text, quote)
		w.unquoted, text = append(w.unquoted, c), text[size:]
	}
	if len(text) == 0 {
		return false
	}
	w.rest = text[1:]
	return len(w.rest) == 0 || strings.IndexByte(inlineSpace, w.rest[0]) >= 0
}

// unescape returns the first byte of a string's text, and how many it is written with.
func unescape(text []byte, quote byte) (c byte, size int) {
	if text[0] != '\\' || len(text) == 1 || quote == '\'' && text[1] != quote {
		return text[0], 1
	}
	if len(text) >= 4 && text[1] == 'x' {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
