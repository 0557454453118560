package framing

import (
	"bytes"
	"encoding/hex"
	"iter"
	"strings"
)

// IsCommand reports whether f cut a message as a Redis command.
func (f *Framing) IsCommand(message []byte) bool {
	r, _ := f.orLines().choose(message)
	return r != nil && r.Name == RESP && len(message) > 0
}

// Words yields the words of a Redis command that has been cut, and so is well formed.
func Words(command []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if command[0] != '*' {
			inlineWords(command, yield)
			return
		}
		for _, at := number(command, 0); at < len(command); at += len("\r\n") {
			length, start := number(command, at)
			at = start + length
			if !yield(command[start:at]) {
				return
			}
		}
	}
}

// number reads the header that begins at an offset, and returns where it ends.
func number(command []byte, at int) (n, end int) {
	for at++; command[at] != '\r'; at++ {
		n = n*10 + int(command[at]-'0')
	}
	return n, at + len("\r\n")
}

// WordsRoom returns how many words a command is known to have, and the most bytes that Words allocates.
func WordsRoom(command []byte) (count, bytes int) {
	if command[0] != '*' {
		return 0, len(command)
	}
	count, _ = number(command, 0)
	return count, 0
}

func inlineWords(command []byte, yield func([]byte) bool) {
	w := inline{rest: command}
	for word, ok := w.next(); ok && yield(word); {
		word, ok = w.next()
	}
}

// inline steps through the words of a command as a person types it.
type inline struct {
	rest       []byte
	unquoted   []byte // the words so far that had quotes
	unbalanced bool   // whether a word's quotes were wrong, which ends the words
}

// inlineSpace is what Redis skips between inline words. Only the first four end one.
const inlineSpace = " \t\r\n\v\f"

// next takes a word, which may end in a string in quotes.
func (w *inline) next() ([]byte, bool) {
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
func (w *inline) unquote() bool {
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
