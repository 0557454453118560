package framing

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// Kind says what a Cut is.
type Kind uint8

// The kinds of Cut.
const (
	Wait    Kind = iota // more input is needed
	Message             // Bytes is a whole message
	Skipped             // Bytes came where a message should have begun
	Dropped             // a message over the limit has reached its terminator
	Broken              // Bytes began a message, and another has begun before its end
	Invalid             // the stream cannot be cut any further; Err says why

	padding // the first bytes mean nothing, and their loss is none
)

// Cut is one step through a stream. Bytes is good until the Cutter's next call.
type Cut struct {
	Kind  Kind
	Bytes []byte
}

// Cutter cuts one stream. It copies only a message that spans reads, and holds
// nothing between messages. The zero value needs only its Limit.
type Cutter struct {
	// Limit bounds a message, its terminator and trailer not counted.
	Limit int
	// Framing may be changed after a Message, or while nothing is waiting, or by Reframe.
	Framing *Framing

	window []byte // the input from the start of the next message
	copied *spill // nil while window is the caller's memory
	progress
}

// spill is what a Cutter needs while a message spans reads.
type spill struct {
	input []byte // the latest read
	taken int    // how much of it has been added to the window
	lost  int64  // bytes of a message over the limit that are no longer held
	err   error
}

// progress is what is known of the next message, so that no byte is looked at twice.
type progress struct {
	rule    *rule
	shared  *rule // the rule whose Start ended the last message, and may open this one
	scanned int
	open    int32 // JSON's brackets, or RESP's words to come

	// For JSON alone.
	objects   uint16 // a bit for each of the innermost open brackets, from the lowest: 1 for an object's
	quoted    bool
	escaped   bool
	lineValue int // where the latest nested object or array that starts a line begins, or 0
}

// Feed lends the Cutter data until Next returns Wait, which it must have done since
// the last Feed.
func (c *Cutter) Feed(data []byte) {
	if c.copied == nil {
		c.window = data
		return
	}
	c.copied.input, c.copied.taken = data, 0
}

// Reframe changes the Framing, and has what is waiting looked at afresh.
func (c *Cutter) Reframe(f *Framing) {
	if f == c.Framing {
		return
	}
	last := c.shared
	c.Framing, c.progress = f, progress{}
	if last == nil {
		return
	}
	if r, _ := f.orLines().choose([]byte(last.Start)); r != nil && r.sharesMark([]byte(last.Start)) {
		c.shared = r
	}
}

// Next takes the next step. After Invalid it must not be called again.
func (c *Cutter) Next() Cut {
	// A whole line that lies in one read is by far the commonest case.
	if c.Framing == nil && c.copied == nil {
		if len(c.window) == 0 && c.rule == nil {
			c.window = nil
			return Cut{}
		}
		if end := bytes.IndexByte(c.window, '\n') + 1; end > 0 && end <= c.Limit {
			line := c.window[:end]
			c.window = c.window[end:]
			return Cut{Message, line}
		}
	}
	for {
		cut := c.scan()
		if cut.Kind != Wait && cut.Kind != padding {
			return cut
		}
		if cut.Kind == Wait && !c.widen() {
			c.keep()
			return cut
		}
	}
}

func (c *Cutter) scan() Cut {
	if len(c.window) == 0 && c.rule == nil {
		return Cut{}
	}
	if c.rule == nil {
		var possible bool
		c.rule, possible = c.Framing.orLines().choose(c.window)
		if !possible && c.shared != nil {
			return c.reopen()
		}
		if !possible {
			return c.skip()
		}
		if c.rule == nil {
			return Cut{}
		}
		c.scanned = len(c.rule.Start)
	}
	return c.rule.scan(c, c.rule)
}

// skip takes the bytes before the next place where a message may start.
func (c *Cutter) skip() Cut {
	n := 1
	for ; n < len(c.window); n++ {
		if _, possible := c.Framing.choose(c.window[n:]); possible {
			break
		}
	}
	return c.take(Skipped, n)
}

// reopen lets the mark that closed the last message open the next, whose own bytes match no start.
// A line ending just before a start is no message, since some senders put one after each.
func (c *Cutter) reopen() Cut {
	rest := bytes.TrimPrefix(bytes.TrimPrefix(c.window, []byte("\r")), []byte("\n"))
	if next, possible := c.Framing.choose(rest); next != nil {
		return c.take(Skipped, len(c.window)-len(rest))
	} else if possible {
		return Cut{}
	}
	r := c.shared
	if c.copied == nil {
		c.window, c.copied = nil, &spill{input: c.window}
	}
	c.window = slices.Concat([]byte(r.Start), c.window)
	c.progress = progress{rule: r, scanned: len(r.Start)}
	return r.scan(c, r)
}

// take cuts off the first n bytes. It goes back to the caller's memory as soon as that
// holds all the rest.
func (c *Cutter) take(kind Kind, n int) Cut {
	cut := Cut{kind, c.window[:n]}
	c.window = c.window[n:]
	c.progress = progress{}
	if s := c.copied; s != nil {
		s.lost = 0
		if len(c.window) <= s.taken {
			c.window, c.copied = s.input[s.taken-len(c.window):], nil
		}
	}
	return cut
}

// widen adds more of the latest read to a copied window, and reports whether there was any.
func (c *Cutter) widen() bool {
	const least = 256
	s := c.copied
	if s == nil || s.taken == len(s.input) {
		return false
	}
	more := s.input[s.taken:]
	more = more[:min(len(more), max(len(c.window), least))]
	if need := len(c.window) + len(more); need > cap(c.window) {
		// Doubling copies a long message twice in all; append's slower growth, five times.
		// Even at the limit there must be room to spare, since skipping moves the window on.
		room := max(need+need/8, min(2*need, c.Limit+least))
		c.window = append(make([]byte, 0, room), c.window...)
	}
	c.window = append(c.window, more...)
	s.taken += len(more)
	return true
}

// keep lets go of the caller's memory.
func (c *Cutter) keep() {
	switch {
	case c.copied != nil:
		c.copied.input, c.copied.taken = nil, 0
	case len(c.window) == 0:
		c.window = nil
	default:
		c.window, c.copied = bytes.Clone(c.window), new(spill)
	}
}

func (c *Cutter) limit(r *rule) int {
	if r.Max > 0 {
		return min(r.Max, c.Limit)
	}
	return c.Limit
}

func (c *Cutter) invalid(err error) Cut {
	if c.copied == nil {
		c.copied = new(spill)
	}
	c.copied.err = err
	return Cut{Kind: Invalid}
}

// Err says why the stream is Invalid, without quoting it.
func (c *Cutter) Err() error {
	if c.copied == nil {
		return nil
	}
	return c.copied.err
}

var errTooLong = errors.New("a message is longer than the framing's max, or --tcp-max-line-bytes")

// Waiting returns how many bytes have been fed and not yet cut, and those that are at hand.
func (c *Cutter) Waiting() (count int64, held []byte) {
	count = int64(len(c.window))
	if s := c.copied; s != nil {
		count += s.lost + int64(len(s.input)-s.taken)
	}
	return count, c.window
}

// Pending returns the rule for the waiting bytes if no more come, or nil.
func (c *Cutter) Pending() *Rule {
	if r := c.pending(); r != nil {
		return &r.Rule
	}
	return nil
}

func (c *Cutter) pending() *rule {
	if c.rule != nil || len(c.window) == 0 {
		return c.rule
	}
	// They may yet turn out to be the start of an earlier alternative.
	rules := c.Framing.orLines().rules
	for i := range rules {
		if r := &rules[i]; bytes.HasPrefix(c.window, []byte(r.Start)) {
			return r
		}
	}
	return nil
}

// EndsAtEOF reports whether the waiting bytes are a message if the client sends no more. Of a
// last line with no newline, only a JSON object or array is sure to be whole.
func (c *Cutter) EndsAtEOF() bool {
	r := c.pending()
	if r == nil || r.Name != Line {
		return r != nil && r.EOF
	}
	text := bytes.TrimSpace(bytes.TrimPrefix(c.window, []byte("\ufeff")))
	return c.copied.lost == 0 && len(text) > 0 && (text[0] == '{' || text[0] == '[') && json.Valid(text)
}

// Flush ends the waiting message where it stands, as after a pause or at the end of
// the stream. Next must have returned Wait, and Pending must not be nil.
func (c *Cutter) Flush() Cut {
	if c.copied.lost > 0 || len(c.window) > c.limit(c.pending()) {
		return c.take(Dropped, len(c.window))
	}
	return c.take(Message, len(c.window))
}

// Discard forgets all that is waiting.
func (c *Cutter) Discard() { c.window, c.copied, c.progress = nil, nil, progress{} }

func (c *Cutter) scanUntil(r *rule) Cut {
	overrun := c.copied != nil && c.copied.lost > 0
	start := len(r.Start)
	if overrun {
		start = 0
	}
	for {
		i := indexAnyByte(c.window[c.scanned:], r.lastBytes)
		if i < 0 {
			break
		}
		c.scanned += i + 1
		terminator := suffixBytes(c.window[start:c.scanned], r.terminators)
		restart := suffixBytes(c.window[start:c.scanned], r.restarts)
		switch {
		case terminator == 0 && restart > 0:
			return c.take(Broken, c.scanned-restart)
		case terminator == 0:
		case !overrun && r.isOutOfStep(c.window[:c.scanned]):
			return c.take(Skipped, start)
		case c.scanned+r.Trailer > len(c.window):
			c.scanned-- // so that the next scan finds the terminator again
			return Cut{}
		case overrun || c.scanned-terminator > c.limit(r):
			return c.takeTerminated(Dropped, r, terminator)
		default:
			return c.takeTerminated(Message, r, terminator)
		}
	}
	// Of a message that is already too long, only what may begin its terminator, or the next, matters.
	if tail := r.longestMark; len(c.window)-tail > max(c.limit(r), start) || overrun && len(c.window) > tail {
		if c.copied == nil {
			c.copied = new(spill)
		}
		c.copied.lost += int64(len(c.window) - tail)
		c.window = bytes.Clone(c.window[len(c.window)-tail:])
	}
	c.scanned = len(c.window)
	return Cut{}
}

// takeTerminated cuts off a message whose terminator, of the given size, has just been scanned.
func (c *Cutter) takeTerminated(kind Kind, r *rule, size int) Cut {
	shares := r.sharesMark(c.window[c.scanned-size : c.scanned])
	cut := c.take(kind, c.scanned+r.Trailer)
	if shares {
		c.shared = r
	}
	return cut
}

// indexAnyByte is bytes.IndexAny for a set of bytes, not of characters.
func indexAnyByte(data []byte, set string) int {
	if len(set) == 1 {
		return bytes.IndexByte(data, set[0])
	}
	for i, b := range data {
		if strings.IndexByte(set, b) >= 0 {
			return i
		}
	}
	return -1
}

func (c *Cutter) scanBytes(r *rule) Cut { return c.sized(r, r.Bytes) }

// sized cuts a message whose size is known.
func (c *Cutter) sized(r *rule, size int) Cut {
	switch {
	case size > c.limit(r):
		return c.invalid(errTooLong)
	case size > len(c.window):
		return Cut{}
	}
	return c.take(Message, size)
}

// scanQuiet leaves the end to Flush.
func (c *Cutter) scanQuiet(r *rule) Cut { return c.unfinished(r) }

// unfinished is the outcome when the message takes up the whole window, or more.
func (c *Cutter) unfinished(r *rule) Cut {
	if len(c.window) > c.limit(r) {
		return c.invalid(errTooLong)
	}
	return Cut{}
}
