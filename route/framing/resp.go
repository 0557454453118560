package framing

import (
	"bytes"
	"errors"
	"math"
	"strconv"
)

var errNotRESP = errors.New("a message is not a Redis command: an array of bulk strings")

// header reads a RESP header such as "$4\r\n", and its size, which is 0 if more input is needed.
func header(data []byte, marker byte) (count, size int, err error) {
	if len(data) == 0 {
		return 0, 0, nil
	}
	if len(data) >= 4 && data[0] == marker && data[1]-'0' <= 9 && data[2] == '\r' && data[3] == '\n' { // most have one digit
		return int(data[1] - '0'), 4, nil
	}
	n, size, err := decimal(data[1:])
	switch {
	case data[0] != marker || err != nil:
		return 0, 0, errNotRESP
	case size == 0 || len(data) < size+2:
		return 0, 0, nil
	case data[size] != '\r' || data[size+1] != '\n':
		return 0, 0, errNotRESP
	case n > math.MaxInt32:
		return 0, 0, errTooLong
	}
	return int(n), size + 2, nil
}

func (c *Cutter) scanRESP(r *rule) Cut {
	if c.window[0] != '*' {
		return c.scanInline(r)
	}
	if c.scanned == 0 {
		words, size, err := header(c.window, '*')
		switch {
		case err != nil:
			return c.invalid(err)
		case size == 0:
			return Cut{}
		case words == 0:
			return c.take(padding, size)
		}
		c.open, c.scanned = int32(words), size
	}
	for ; c.open > 0; c.open-- {
		length, size, err := header(c.window[c.scanned:], '$')
		end := c.scanned + size + length + len("\r\n")
		switch {
		case err != nil:
			return c.invalid(err)
		case size == 0:
			return Cut{}
		case end > c.limit(r):
			return c.invalid(errTooLong)
		case end > len(c.window):
			return Cut{}
		case string(c.window[end-2:end]) != "\r\n":
			return c.invalid(errNotRESP)
		}
		c.scanned = end
	}
	return c.take(Message, c.scanned)
}

const inlineSpace = " \t\r\n"

// scanInline cuts a command as a person types it. Redis passes over an empty one.
func (c *Cutter) scanInline(r *rule) Cut {
	i := bytes.IndexByte(c.window[c.scanned:], '\n')
	if i < 0 {
		c.scanned = len(c.window)
		return c.unfinished(r)
	}
	end := c.scanned + i + 1
	if end <= c.limit(r) && len(bytes.TrimLeft(c.window[:end], inlineSpace)) == 0 {
		return c.take(padding, end)
	}
	return c.sized(r, end)
}

// Words steps through the words of a Redis command.
type Words struct {
	rest   []byte
	inline bool
}

// Words returns the words of a message, and false unless RESP cut it.
func (f *Framing) Words(message []byte) (Words, bool) {
	r, _ := f.orLines().choose(message)
	if r == nil || r.Name != RESP || len(message) == 0 {
		return Words{}, false
	}
	_, size, _ := header(message, '*')
	return Words{message[size:], size == 0}, true
}

// Next returns the next word, or false if there is none.
func (w *Words) Next() ([]byte, bool) {
	if w.inline {
		return w.nextInline()
	}
	length, size, _ := header(w.rest, '$')
	end := size + length
	if size == 0 || end+2 > len(w.rest) {
		return nil, false
	}
	word := w.rest[size:end]
	w.rest = w.rest[end+2:]
	return word, true
}

// nextInline takes a word, or a string in quotes. In double quotes it may have escapes.
func (w *Words) nextInline() ([]byte, bool) {
	text := bytes.TrimLeft(w.rest, inlineSpace)
	if len(text) == 0 {
		return nil, false
	}
	if quote := text[0]; quote == '"' || quote == '\'' {
		end := closingQuote(text)
		word := text[1:end]
		w.rest = text[min(end+1, len(text)):]
		if plain, err := strconv.Unquote(`"` + string(word) + `"`); quote == '"' && err == nil {
			word = []byte(plain)
		}
		return word, true
	}
	end := bytes.IndexAny(text, inlineSpace)
	if end < 0 {
		end = len(text)
	}
	w.rest = text[end:]
	return text[:end], true
}

// closingQuote returns where the string that text begins with ends: at its quote, or its line's end.
func closingQuote(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[0], '\r', '\n':
			return i
		}
	}
	return len(text)
}
