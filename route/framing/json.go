package framing

import (
	"bytes"
	"strings"
)

const (
	// recordEnds are the bytes that senders put after a record, which no JSON string holds unescaped.
	recordEnds = "\r\n\x00\x1e"
	jsonSpace  = " \t" + recordEnds
	// jsonJoints are the bytes that senders put between values.
	jsonJoints = "," + jsonSpace
)

// scanJSON finds the bracket that closes the first. What lies between is checked only for signs
// that the record was cut short and another has begun, so that it does not swallow the rest of the
// stream. Valid JSON shows none of them.
func (c *Cutter) scanJSON(r *rule) Cut {
	switch first := c.window[0]; {
	case strings.IndexByte(jsonJoints, first) >= 0:
		return c.take(padding, len(c.window)-len(bytes.TrimLeft(c.window, jsonJoints)))
	case first != '{' && first != '[':
		n := bytes.IndexAny(c.window, "{["+jsonJoints)
		if n < 0 {
			n = len(c.window)
		}
		return c.take(Skipped, n)
	}
	for _, b := range c.window[c.scanned:] {
		before := c.window[:c.scanned]
		c.scanned++
		switch {
		case c.escaped:
			c.escaped = false
		case b == '"':
			c.quoted = !c.quoted
		case b == '{' || b == '[':
			if c.startsRecord(before) {
				return c.cutShort(r, len(before))
			}
			if !c.quoted {
				c.enter(b, before)
			}
		case c.quoted:
			c.escaped = b == '\\'
		case b == '}' || b == ']':
			c.open--
			c.objects >>= 1
		case bytes.HasSuffix(before, []byte(`{"`)) && strings.IndexByte(":"+jsonJoints, b) < 0:
			// The quote that seemed to end a string opens the next record's first key.
			return c.cutShort(r, len(bytes.TrimRight(before[:len(before)-len(`{"`)], "[")))
		}
		if c.open == 0 {
			return c.sized(r, c.scanned)
		}
	}
	return c.unfinished(r)
}

func endsRecord(data []byte) bool {
	return len(data) > 0 && strings.IndexByte(recordEnds, data[len(data)-1]) >= 0
}

// startsRecord reports whether an opening bracket cannot belong to the record that is before it.
func (c *Cutter) startsRecord(before []byte) bool {
	if c.quoted {
		return endsRecord(before)
	}
	if len(before) == 0 {
		return false
	}
	before = bytes.TrimRight(before, jsonSpace)
	switch before[len(before)-1] {
	case ':', '[':
		return false
	case ',':
		return c.objects&1 == 1 // where a key is due
	}
	return true
}

// enter notes an opening bracket.
func (c *Cutter) enter(bracket byte, before []byte) {
	c.open++
	c.objects <<= 1
	if bracket == '{' {
		c.objects |= 1
	}
	if endsRecord(before) {
		c.lineValue = len(before)
	}
}

// cutShort drops an unfinished record, in which another starts at next. A record that stopped where
// a value was due has taken the one on the following line for that value, and gives it back.
func (c *Cutter) cutShort(r *rule, next int) Cut {
	switch {
	case c.scanned > c.limit(r):
		return c.invalid(errTooLong)
	case c.lineValue > 0:
		return c.take(Broken, c.lineValue)
	}
	return c.take(Broken, next)
}
