// Package framing cuts a stream of bytes into messages. It does no I/O and keeps no
// clock. The messages do not depend on how the stream was divided into reads.
package framing

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Bounds on a framing, which keep the work for each byte small.
const (
	maxRules       = 32
	maxTerminators = 8
	maxMarkBytes   = 64 // of a start, a terminator or a trailer
	maxOffset      = 1 << 30
	maxQuiet       = time.Minute
)

// The protocols that a Rule may name.
const (
	Line = "line"
	JSON = "json"
	RESP = "resp"
)

// MinQuiet is the shortest pause that can end a message.
const MinQuiet = time.Millisecond

// Rule is one way to find the end of a message. Exactly one of its first five fields is set.
type Rule struct {
	Name   string        // Line, JSON or RESP
	Until  []string      // terminators; the first to be complete ends the message
	Bytes  int           // a fixed size
	Length string        // the type of a length field, such as "u16", "u32le", "varint" or "hex[4]"
	Quiet  time.Duration // a pause

	At    int    // the bytes before the length field, Start included
	Extra int    // the bytes beyond what the length field counts
	End   string // what a message with a length must end with, or else its length is taken to be wrong

	Trailer int // the bytes that follow the terminator

	Start string // what a message begins with
	Max   int    // if not 0, a limit below the Cutter's
	EOF   bool   // whether what is left at the end of the stream is a message
	// Restart says whether, under Until, a second Start drops the unfinished message. Nil is true
	// if Start is one control character, which text cannot hold. If Start is a terminator too, false
	// also keeps empty messages, and keeps one mark from closing a message and opening the next.
	Restart *bool
}

// rule is a Rule that has been checked.
type rule struct {
	Rule
	scan  func(*Cutter, *rule) Cut
	field field

	terminators []string // the longest first
	restarts    []string // the starts that drop an unfinished message
	lastBytes   string   // of the terminators and the restarts, each once
	longestMark int      // among them
}

// Framing is a list of alternatives. Each message is cut by the first whose Start it
// has. It is immutable, and nil means lines.
type Framing struct{ rules []rule }

var lines = Framing{[]rule{{Rule: Rule{Name: Line}, scan: (*Cutter).scanUntil, terminators: []string{"\r\n", "\n"}, lastBytes: "\n", longestMark: 2}}}

// New checks the alternatives. It returns nil for Line alone.
func New(alternatives ...Rule) (*Framing, error) {
	if len(alternatives) == 0 || len(alternatives) > maxRules {
		return nil, fmt.Errorf("a list of framings has 1 to %d", maxRules)
	}
	f := &Framing{make([]rule, len(alternatives))}
	for i, alternative := range alternatives {
		r := &f.rules[i]
		r.Rule = alternative
		if err := r.check(); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(f.rules[:i], func(earlier rule) bool { return strings.HasPrefix(r.Start, earlier.Start) }) {
			return nil, fmt.Errorf("framing %d of the list is never chosen, because an earlier one takes its messages; put longer starts first, and one with no start last", i+1)
		}
		if err := r.prepare(); err != nil {
			return nil, err
		}
	}
	f.prepareMarks()
	if f.rules[0].Name == Line && f.rules[0].Start == "" {
		return nil, nil
	}
	return f, nil
}

func (r *Rule) check() error {
	ways := 0
	for _, set := range []bool{r.Name != "", r.Until != nil, r.Bytes != 0, r.Length != "", r.Quiet != 0} {
		if set {
			ways++
		}
	}
	badMark := func(mark string) bool { return mark == "" || len(mark) > maxMarkBytes }
	switch {
	case ways != 1:
		return errors.New("a framing has exactly one of until, bytes, length and quiet, and it is not 0 or empty")
	case r.Name != "" && (r.Start != "" || r.Max != 0 || r.EOF):
		return errors.New("a named framing takes no options")
	case r.Length == "" && (r.At != 0 || r.Extra != 0):
		return errors.New("at and extra go only with length")
	case r.End != "" && (r.Length == "" || r.Start == ""):
		return errors.New("end goes only with start and length; a terminator is until")
	case r.Until != nil && (len(r.Until) == 0 || len(r.Until) > maxTerminators || slices.ContainsFunc(r.Until, badMark)):
		return fmt.Errorf("until takes 1 to %d terminators, each of 1 to %d bytes", maxTerminators, maxMarkBytes)
	case r.Trailer != 0 && r.Until == nil:
		return errors.New("trailer goes only with until; with length, count those bytes in extra")
	case r.Trailer < 0 || r.Trailer > maxMarkBytes:
		return fmt.Errorf("trailer is the number of bytes after the terminator, from 0 to %d", maxMarkBytes)
	case r.Restart != nil && (r.Until == nil || r.Start == ""):
		return errors.New("restart goes only with start and until")
	case r.isRestarted() && r.endsWith(r.Start):
		return errors.New("restart cannot be true when the start is part of a terminator")
	case max(len(r.Start), len(r.End)) > maxMarkBytes:
		return fmt.Errorf("start and end may be %d bytes at most", maxMarkBytes)
	case r.Bytes < 0 || r.At < 0 || r.Max < 0 || max(r.Bytes, r.At, r.Extra, -r.Extra) > maxOffset:
		return fmt.Errorf("bytes, at and max cannot be negative, and no size may pass %d", maxOffset)
	case r.Bytes != 0 && r.Bytes < len(r.Start), r.Length != "" && r.At < len(r.Start):
		return fmt.Errorf("bytes and at count the start, so they must be at least %d", len(r.Start))
	case r.Max != 0 && max(r.Bytes, r.At+1) > r.Max:
		return errors.New("max is less than any message takes")
	case r.Quiet != 0 && (r.Quiet < MinQuiet || r.Quiet > maxQuiet):
		return errors.New(`quiet is from "1ms" to "1m"`)
	}
	return nil
}

func (r *rule) prepare() (err error) {
	switch {
	case r.Name == Line:
		*r = lines.rules[0]
	case r.Name == JSON:
		r.scan = (*Cutter).scanJSON
	case r.Name == RESP:
		r.scan = (*Cutter).scanRESP
	case r.Name != "":
		return errors.New(`the framings with a name are "line", "json" and "resp"; write a terminator as {until: "#"}`)
	case r.Until != nil:
		r.scan = (*Cutter).scanUntil
		r.terminators = slices.SortedFunc(slices.Values(r.Until), func(a, b string) int { return len(b) - len(a) })
	case r.Bytes != 0:
		r.scan = (*Cutter).scanBytes
	case r.Length != "":
		r.scan = (*Cutter).scanLength
		r.field, err = fieldNamed(r.Length)
	default:
		r.scan = (*Cutter).scanQuiet
	}
	return err
}

// isRestarted reports whether the rule's Start cannot occur within a message.
func (r *Rule) isRestarted() bool {
	if r.Restart != nil {
		return *r.Restart
	}
	return r.Until != nil && len(r.Start) == 1 && unicode.IsControl(rune(r.Start[0])) && r.Start[0] < utf8.RuneSelf && !r.endsWith(r.Start)
}

// isOutOfStep reports whether a message is just its Start twice. The first was then a stray byte, or
// the end of a message whose start was missed, and the second begins the next.
func (r *Rule) isOutOfStep(message []byte) bool {
	n := len(r.Start)
	return len(message) == 2*n && string(message[n:]) == r.Start && r.isFlagged()
}

// isFlagged reports whether the rule's Start also ends a message, as the flag of HDLC does.
func (r *Rule) isFlagged() bool {
	return slices.Contains(r.Until, r.Start) && (r.Restart == nil || *r.Restart)
}

// sharesMark reports whether the terminator of one message may be the Start of the next.
func (r *Rule) sharesMark(terminator []byte) bool {
	return string(terminator) == r.Start && r.Trailer == 0 && r.isFlagged()
}

// endsWith reports whether a mark is part of a terminator.
func (r *Rule) endsWith(mark string) bool {
	return slices.ContainsFunc(r.Until, func(t string) bool { return strings.Contains(t, mark) })
}

// prepareMarks tells each rule that has terminators what to look for. A message that is cut
// short may be followed by one of another alternative.
func (f *Framing) prepareMarks() {
	for i := range f.rules {
		r := &f.rules[i]
		for _, other := range f.rules {
			if r.isRestarted() && other.isRestarted() && !r.endsWith(other.Start) {
				r.restarts = append(r.restarts, other.Start)
			}
		}
		for _, mark := range slices.Concat(r.terminators, r.restarts) {
			r.longestMark = max(r.longestMark, len(mark))
			if last := mark[len(mark)-1:]; !strings.Contains(r.lastBytes, last) {
				r.lastBytes += last
			}
		}
	}
}

func (f *Framing) orLines() *Framing {
	if f == nil {
		return &lines
	}
	return f
}

// choose returns the rule for a message that begins with data. If there is none,
// possible reports whether there may be one once more has come.
func (f *Framing) choose(data []byte) (_ *rule, possible bool) {
	for i := range f.rules {
		r := &f.rules[i]
		if r.Start == "" {
			return r, true
		}
		n := min(len(data), len(r.Start))
		switch {
		case string(data[:n]) != r.Start[:n]:
		case n < len(r.Start):
			return nil, true
		default:
			return r, true
		}
	}
	return nil, false
}

// Raw reports whether the client cannot be expected to read a line of JSON.
func (f *Framing) Raw() bool {
	return slices.ContainsFunc(f.orLines().rules, func(r rule) bool { return r.Name != Line && r.Name != JSON })
}

// Content returns a message less its start, terminator and trailer, or what its length field counts.
func (f *Framing) Content(message []byte) []byte {
	r, _ := f.orLines().choose(message)
	switch {
	case r == nil:
		return message
	case r.Name == RESP:
		return (*Framing)(nil).Content(message)
	case r.Length != "":
		count, size, err := r.field(message[min(r.At, len(message)):])
		if size == 0 || err != nil { // the stream ended before the field did
			return nil
		}
		counted := message[r.At+size:]
		return counted[:min(count, uint64(len(counted)))]
	}
	message = message[len(r.Start):]
	// The end of the stream may have cut the trailer short.
	for end := max(len(message)-r.Trailer, 0); end <= len(message); end++ {
		if terminator := suffixBytes(message[:end], r.terminators); terminator > 0 {
			return message[:end-terminator]
		}
	}
	return message
}

// suffixBytes returns the length of the first mark that data ends with, or 0.
func suffixBytes(data []byte, marks []string) int {
	for _, mark := range marks {
		if len(data) >= len(mark) && string(data[len(data)-len(mark):]) == mark {
			return len(mark)
		}
	}
	return 0
}

// String returns the framing as a rule would write it.
func (f *Framing) String() string {
	var alternatives []string
	for _, r := range f.orLines().rules {
		alternatives = append(alternatives, r.spelling())
	}
	return list(alternatives)
}

func list(items []string) string {
	if len(items) == 1 {
		return items[0]
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func (r *Rule) spelling() string {
	if r.Name != "" {
		return strconv.Quote(r.Name)
	}
	var members, terminators []string
	add := func(set bool, format string, v any) {
		if set {
			members = append(members, fmt.Sprintf(format, v))
		}
	}
	for _, t := range r.Until {
		terminators = append(terminators, quote(t))
	}
	add(r.Start != "", "start: %s", quote(r.Start))
	add(r.Until != nil, "until: %s", list(terminators))
	add(r.Trailer != 0, "trailer: %d", r.Trailer)
	add(r.Bytes != 0, "bytes: %d", r.Bytes)
	add(r.Length != "", "length: %q", r.Length)
	add(r.At != 0, "at: %d", r.At)
	add(r.Extra != 0, "extra: %d", r.Extra)
	add(r.End != "", "end: %s", quote(r.End))
	add(r.Quiet != 0, "quiet: %q", r.Quiet)
	add(r.Max != 0, "max: %d", r.Max)
	add(r.EOF, "eof: %t", r.EOF)
	add(r.Restart != nil, "restart: %t", r.isRestarted())
	return "{" + strings.Join(members, ", ") + "}"
}

func quote(mark string) string {
	if quoted := strconv.QuoteToASCII(mark); !strings.Contains(quoted, `\x`) && !strings.Contains(quoted, `\u`) {
		return quoted
	}
	return fmt.Sprintf(`x"%x"`, mark)
}

// UsesPauses reports whether a pause may end a message.
func (f *Framing) UsesPauses() bool {
	return slices.ContainsFunc(f.orLines().rules, func(r rule) bool { return r.Quiet > 0 })
}
