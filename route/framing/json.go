package framing

import (
	"bytes"
	"strings"
)

// jsonJoints are the bytes that senders put between values.
const jsonJoints = " \t\r\n,\x00\x1e"

// scanJSON finds the bracket that closes the first. What lies between is not checked.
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
		c.scanned++
		switch {
		case c.escaped:
			c.escaped = false
		case b == '"':
			c.quoted = !c.quoted
		case c.quoted:
			c.escaped = b == '\\'
		case b == '{' || b == '[':
			c.open++
		case b == '}' || b == ']':
			c.open--
		}
		if c.open == 0 {
			return c.sized(r, c.scanned)
		}
	}
	return c.unfinished(r)
}
