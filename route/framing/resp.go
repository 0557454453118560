package framing

import (
	"bytes"
	"errors"
	"math"
)

// respError is a command that Redis would refuse, after which it closes the connection.
type respError struct {
	cause string
	redis string // what Redis calls it, or "" if it closes without a word
}

func (e *respError) Error() string { return e.cause }

const notRESP = "a message is not a Redis command: an array of bulk strings"

var (
	errWordCount  = &respError{notRESP, "invalid multibulk length"}
	errWordLength = &respError{notRESP, "invalid bulk length"}
	errLongWord   = &respError{errTooLong.Error(), "invalid bulk length"}
	errQuotes     = &respError{"an inline Redis command has unbalanced quotes", "unbalanced quotes in request"}
	// A web page can make a browser post to any port, with commands in the body.
	errHTTP = &respError{cause: "a client sent an HTTP request, whose body must not run as Redis commands"}
)

func errNoWord(marker byte) error {
	if marker == '\r' || marker == '\n' {
		marker = ' '
	}
	return &respError{notRESP, "expected '$', got '" + string([]byte{marker}) + "'"}
}

// Farewell returns what the protocol tells a client whose stream is Invalid, which may be nothing.
func (c *Cutter) Farewell() string {
	if e, ok := errors.AsType[*respError](c.Err()); ok && e.redis != "" {
		return "-ERR Protocol error: " + e.redis + "\r\n"
	}
	return ""
}

// header reads the number of a header such as "$4\r\n", and the header's size, which is 0 if more
// input is needed. Like Redis, it takes no leading zero or plus sign.
func header(data []byte) (count, size int, ok bool) {
	const mostDigits = 10
	if len(data) > 3 && data[1]-'0' <= 9 && string(data[2:4]) == "\r\n" { // as most are
		return int(data[1] - '0'), 4, true
	}
	first, sign := 1, 1
	if len(data) > 1 && data[1] == '-' {
		first, sign = 2, -1
	}
	end := first
	for ; end < len(data) && data[end]-'0' <= 9; end++ {
		count = count*10 + int(data[end]-'0')
		if end-first == mostDigits || data[first] == '0' && end > 1 {
			return 0, 0, false
		}
	}
	if end+1 >= len(data) {
		return 0, 0, end >= len(data) || end > first && data[end] == '\r'
	}
	return sign * count, end + 2, end > first && data[end] == '\r' && data[end+1] == '\n' && count <= math.MaxInt32
}

func (c *Cutter) scanRESP(r *rule) Cut {
	window, scanned, open := c.window, c.scanned, int(c.open)
	if window[0] != '*' {
		return c.scanInline(r)
	}
	if scanned == 0 {
		var ok bool
		open, scanned, ok = header(window)
		switch {
		case !ok:
			return c.invalid(errWordCount)
		case scanned == 0:
			return Cut{}
		case open <= 0:
			return c.take(padding, scanned)
		}
	}
	for limit := c.limit(r); open > 0; open-- {
		rest := window[scanned:]
		length, size, ok := header(rest)
		end := scanned + size + length + len("\r\n")
		switch {
		case len(rest) > 0 && rest[0] != '$':
			return c.invalid(errNoWord(rest[0]))
		case !ok || length < 0:
			return c.invalid(errWordLength)
		case size > 0 && end > limit:
			return c.invalid(errLongWord)
		case size == 0 || end > len(window):
			c.scanned, c.open = scanned, int32(open)
			return Cut{}
		case string(window[end-2:end]) != "\r\n":
			return c.invalid(errWordLength)
		}
		scanned = end
	}
	return c.take(Message, scanned)
}

// scanInline cuts a command as a person types it. Redis passes over an empty one.
func (c *Cutter) scanInline(r *rule) Cut {
	i := bytes.IndexByte(c.window[c.scanned:], '\n')
	if i < 0 {
		c.scanned = len(c.window)
		return c.unfinished(r)
	}
	end := c.scanned + i + 1
	if end > c.limit(r) {
		return c.invalid(errTooLong)
	}
	words := inline{rest: c.window[:end]}
	name, found := words.next()
	isHTTP := bytes.EqualFold(name, []byte("POST")) || bytes.EqualFold(name, []byte("Host:"))
	for more := found; more; {
		_, more = words.next()
	}
	switch {
	case words.unbalanced:
		return c.invalid(errQuotes)
	case !found:
		return c.take(padding, end)
	case isHTTP:
		return c.invalid(errHTTP)
	}
	return c.take(Message, end)
}
