// Package txtest reads transcripts, plays them against rules, and brings them up to date.
package txtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/sandbox"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

const byteOrderMark = "\ufeff"

// Transcript is a parsed file.
type Transcript struct {
	name  string
	lines []string // as they were saved, with their endings
	steps []*step
	start time.Time // of the clock; zero for the real time
}

// A step is a line that does something, and the lines that say what must come of it.
type step struct {
	line   int
	action action

	requests []*wantedRequest
	appends  []*wantedRecord
	notices  []*wantedNotice
	replies  []wantedReply
	silent   int // the line that says so, or 0
	closed   int
}

type action interface {
	do(p *player) error
}

type (
	seedKV struct {
		namespace, key string
		value          json.RawMessage
	}
	unsetKV       struct{ namespace, key string }
	seedReceivers struct {
		to    string
		count int
	}
	seedSecret struct{ name, value string }
	connect    struct {
		name  string
		facts sandbox.Facts
		eol   string
		at    time.Time // what the clock is set to; zero leaves it
	}
	use  struct{ name string }
	send struct {
		data string
		raw  bool // whether to add no line ending
	}
	post struct {
		processor.Message
		wait time.Duration // for an answer; zero if it is no call
	}
	eof  struct{}
	drop struct{}
	wait struct{ time.Duration }
)

type wantedReply struct {
	line int
	raw  bool
	pattern
}

type wantedRequest struct {
	line        int
	method, url string
	body        pattern // empty for any
	headers     []wantedHeader
}

type wantedHeader struct {
	line        int
	name, value string
}

// Parse reads a transcript. Its errors start with name and a line number.
func Parse(name string, text []byte) (*Transcript, error) {
	p := parser{Transcript: &Transcript{name: name, lines: slices.Collect(strings.Lines(string(text)))}, conns: map[string]bool{}}
	for n := 1; n <= len(p.lines); n++ {
		if err := p.parseLine(n); err != nil {
			return nil, p.errorAt(n, err)
		}
	}
	return p.Transcript, nil
}

// text returns what line n says.
func (t *Transcript) text(n int) string {
	return strings.TrimSpace(strings.TrimPrefix(t.lines[n-1], byteOrderMark))
}

func (t *Transcript) errorAt(n int, err error) error {
	return fmt.Errorf("%s:%d: %w", plain.Line(t.name), n, err)
}

type parser struct {
	*Transcript
	conns   map[string]bool // the names given so far; "" is any connection
	open    *step           // what expectations belong to
	request *wantedRequest  // what headers belong to
}

func (p *parser) parseLine(n int) error {
	text := p.text(n)
	switch {
	case !utf8.ValidString(text):
		return errors.New(`this is not UTF-8; save the file as UTF-8, and write raw bytes as >> "\xff"`)
	case strings.Contains(text, "\r"):
		return errors.New(`a carriage return is inside the line; end lines with LF or CRLF, and send one as >> "\r"`)
	case text == "" || text[0] == '#':
		return nil
	}
	verb, rest := cutVerb(text)
	if verb != "header" {
		p.request = nil
	}
	if rest != "" && (verb == "eof" || verb == "drop" || verb == "closed" || verb == "silent" || verb == "unhandled") {
		return fmt.Errorf("%s stands alone; put a comment on a line of its own", verb)
	}
	switch verb {
	case "clock":
		return p.parseClock(rest)
	case "<", "<<", "request", "header", "append", "answer", "report", "unhandled", "silent", "closed":
		if p.open == nil {
			return fmt.Errorf("%s must follow the connect, use, >, >>, send, wait or eof that causes it", verb)
		}
		return p.parseExpectation(n, verb, rest)
	}
	do, err := p.parseAction(verb, rest)
	s := &step{line: n, action: do}
	p.steps, p.open = append(p.steps, s), nil
	if s.exchanges() {
		p.open = s
	} else if verb != "drop" {
		return err
	}
	if err == nil && !p.conns[""] {
		return errors.New("there is no connection yet; add a line that says connect")
	}
	return err
}

func parseTime(verb, text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if err != nil || t.Year() < 1970 || t.Year() > 2200 {
		return t, fmt.Errorf("%s takes a time from 1970 to 2200 with its zone, such as 2026-03-04T12:30:00Z", verb)
	}
	return t, nil
}

func (p *parser) parseClock(text string) error {
	start, err := parseTime("clock", text)
	switch {
	case err != nil:
		return err
	case p.conns[""] || !p.start.IsZero():
		return errors.New("clock comes once, before the first connect; move the time on with wait")
	}
	p.start = start
	return nil
}

// exchanges reports whether the step may have expectations.
func (s *step) exchanges() bool {
	switch s.action.(type) {
	case connect, use, send, post, wait, eof:
		return true
	}
	return false
}

func cutVerb(text string) (verb, rest string) {
	for _, arrow := range []string{">>", "<<", ">", "<"} {
		if rest, ok := strings.CutPrefix(text, arrow); ok {
			return arrow, strings.TrimSpace(rest)
		}
	}
	verb, rest = cutWord(text)
	return strings.ToLower(verb), rest
}

func cutWord(text string) (word, rest string) {
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

func (p *parser) parseAction(verb, rest string) (action, error) {
	switch verb {
	case ">":
		return send{data: rest}, nil
	case ">>":
		data, err := unquote(verb, rest)
		return send{data: data, raw: true}, err
	case "eof":
		return eof{}, nil
	case "drop":
		return drop{}, nil
	case "send":
		return parsePost(rest)
	case "deliver":
		return parseDelivery(verb, rest)
	case "wait":
		d, err := time.ParseDuration(rest)
		if err != nil || d <= 0 {
			return nil, errors.New("wait takes a duration, as in: wait 30s")
		}
		return wait{d}, nil
	case "connect", "resume":
		parse := map[string]func(string) (connect, error){"connect": parseConnect, "resume": parseResume}[verb]
		c, err := parse(rest)
		if c.name != "" && p.conns[c.name] {
			return nil, fmt.Errorf("there is a connection named %q already; go back to it with use, or choose another name", c.name)
		}
		p.conns[""], p.conns[c.name] = true, true
		return c, err
	case "use":
		if rest == "" || !p.conns[rest] {
			return nil, fmt.Errorf("no connection is named %q; name one as in: connect as=alice", rest)
		}
		return use{rest}, nil
	case "kv":
		return parseKV(rest)
	case "unset":
		name, rest := cutName(rest)
		if name == "" || rest != "" {
			return nil, errors.New("write unset [NAMESPACE/]KEY")
		}
		namespace, key := splitKey(name)
		return unsetKV{namespace, key}, nil
	case "receivers":
		to, digits := cutName(rest)
		count, err := strconv.Atoi(digits)
		if err != nil || count < 0 {
			return nil, errors.New("write receivers TOPIC COUNT, as in: receivers lobby 3")
		}
		return seedReceivers{to, count}, nil
	case "secret":
		name, value := cutWord(rest)
		if value == "" {
			return nil, errors.New("write secret NAME VALUE")
		}
		return seedSecret{name, value}, nil
	case "respond":
		return parseResponse(rest)
	}
	// The line is not quoted, since it may be a secret's.
	return nil, errors.New("a line starts with #, connect, resume, use, >, >>, send, deliver, wait, eof, drop, <, <<, silent, closed, clock, kv, unset, secret, receivers, respond, request, header, append, answer, report or unhandled")
}

func (p *parser) parseExpectation(n int, verb, rest string) (err error) {
	s := p.open
	switch verb {
	case "report", "unhandled":
		s.notices = append(s.notices, &wantedNotice{n, errlog.Kind(verb), pattern{text: cmp.Or(rest, wildcard)}})
	case "<":
		s.replies = append(s.replies, wantedReply{line: n, pattern: newPattern(rest)})
	case "<<":
		rest, err = unquote(verb, rest)
		s.replies = append(s.replies, wantedReply{line: n, raw: true, pattern: pattern{text: rest}})
	case "silent", "closed":
		at := map[string]*int{"silent": &s.silent, "closed": &s.closed}[verb]
		if *at != 0 {
			return fmt.Errorf("line %d says %s already", *at, verb)
		}
		*at = n
	case "request":
		method, url, body := cutEndpoint(rest)
		if url == "" {
			return errors.New(`write request METHOD URL [BODY], as in: request POST https://example.com/orders {"qty":2}`)
		}
		p.request = &wantedRequest{line: n, method: method, url: url, body: newPattern(body)}
		s.requests = append(s.requests, p.request)
	case "append":
		var record *wantedRecord
		record, err = parseAppend(n, rest)
		s.appends = append(s.appends, record)
	case "answer":
		var answer *wantedRecord
		answer, err = parseAnswer(n, rest)
		s.appends = append(s.appends, answer)
	case "header":
		name, value, ok := strings.Cut(rest, ":")
		if !ok || name == "" || p.request == nil {
			return errors.New("write header NAME: VALUE, straight after its request")
		}
		p.request.headers = append(p.request.headers, wantedHeader{n, strings.TrimSpace(name), strings.TrimSpace(value)})
	}
	if s.silent != 0 && s.replies != nil {
		return fmt.Errorf("line %d says silent, but line %d expects a reply; remove one", s.silent, s.replies[0].line)
	}
	return err
}

func unquote(verb, text string) (string, error) {
	if digits, ok := strings.CutPrefix(strings.ToLower(text), `x"`); ok {
		digits, closed := strings.CutSuffix(digits, `"`)
		data := plain.Unhex(digits)
		if data == nil || !closed {
			return "", fmt.Errorf(`%s takes pairs of hex digits, as in: %[1]s x"78 78 0d0a"`, verb)
		}
		return string(data), nil
	}
	data, err := strconv.Unquote(text)
	if err != nil || text[0] != '"' || data == "" {
		return "", fmt.Errorf(`%s takes some bytes in double quotes, as in: %[1]s "\x00ping\r\n"`, verb)
	}
	return data, nil
}

// cutEndpoint reads METHOD URL. url is empty if that is not how text starts.
func cutEndpoint(text string) (method, url, rest string) {
	method, rest = cutWord(text)
	url, rest = cutWord(rest)
	if !strings.Contains(url, "://") && !strings.HasPrefix(url, wildcard) {
		url = ""
	}
	return strings.ToUpper(method), url, rest
}

// parsePost reads what follows send, much as txco send reads its arguments.
func parsePost(text string) (post, error) {
	topic, text := cutName(text)
	if topic == "" {
		text = ""
	}
	p, err := parseDelivery("send TOPIC", text)
	p.Topic = topic
	return p, err
}

// parseDelivery reads a message, and the --wait that makes a call of it.
func parseDelivery(verb, text string) (post, error) {
	text, wait, err := cutWait(text)
	if err != nil {
		return post{}, err
	}
	message, err := parseMessage(verb, text)
	return post{message, wait}, err
}

func parseMessage(verb, text string) (m processor.Message, err error) {
	switch option, rest := cutWord(text); {
	case text == "":
		err = fmt.Errorf("write %s TEXT, %[1]s --json VALUE or %[1]s --hex DIGITS", verb)
	case option == "--json":
		m, err = control.JSONMessage(json.RawMessage(rest))
	case option == "--hex":
		m.Data, err = unquote(verb+" --hex", `x"`+rest+`"`)
	case option == "--bytes":
		m.Data, err = unquote(verb+" --bytes", rest)
	default:
		m.Data = text + "\n"
	}
	return m, err
}

// cutName is cutWord for a word that may be in double quotes.
func cutName(text string) (name, rest string) {
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil || text[0] != '"' {
		return cutWord(text)
	}
	name, _ = strconv.Unquote(quoted)
	return name, strings.TrimSpace(text[len(quoted):])
}

func parseKV(text string) (seed seedKV, err error) {
	name, value := cutName(text)
	seed.namespace, seed.key = splitKey(name)
	if value == "" {
		return seed, errors.New("write kv [NAMESPACE/]KEY VALUE")
	}
	value, err = asJSON(value)
	seed.value = json.RawMessage(value)
	return seed, err
}

func splitKey(name string) (namespace, key string) {
	slash := strings.LastIndexByte(name, '/')
	return name[:max(slash, 0)], name[slash+1:]
}

// asJSON returns a value that is not empty as JSON. One that is not JSON already is a string.
func asJSON(value string) (string, error) {
	switch {
	case json.Valid([]byte(value)):
		return value, nil
	case strings.ContainsAny(value[:1], `{["`):
		return "", errors.New("the value starts like JSON but is not; mend it, or quote it as a JSON string")
	}
	return encode(value), nil
}
