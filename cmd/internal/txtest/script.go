package txtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
)

// script is a transcript in the making, and what a sandbox will have once it has played that.
type script struct {
	stack   string
	entries []*entry
	current *talk
	hidden  bool // whether it has been said that values are left out

	now     time.Time
	kv      map[string]route.SawEntry // by the name that a kv line gives
	kvKnown bool                      // whether a key that kv lacks is sure to be absent
	set     map[string]string         // the latest respond, secret and receivers lines, by what they are for
}

// entry is one line, with any that set it up and any that say what comes of it.
type entry struct {
	setUp    []string
	text     string
	effects  []string
	rung     []timer // which send before anything else does
	received string
	eol      string
	closed   bool
}

// timer is one that the sandbox will have.
type timer struct {
	due    time.Time
	number int    // counts up as timers are set
	sent   string // by its run
}

// replies returns all that the client gets. Timers that are due together ring in any order on a
// daemon, and in the order that they were set in a sandbox.
func (e *entry) replies() string {
	slices.SortStableFunc(e.rung, func(a, b timer) int { return cmp.Or(a.due.Compare(b.due), a.number-b.number) })
	var all strings.Builder
	for _, t := range e.rung {
		all.WriteString(t.sent)
	}
	return all.String() + e.received
}

// replyLines expects the replies line by line, unless they are not lines.
func (e *entry) replyLines() (lines []string) {
	replies := e.replies()
	if replies != "" && (!strings.HasSuffix(replies, "\n") || isBinary(replies)) {
		return []string{"<< " + quoted(replies)}
	}
	for _, p := range new(step).cut(outcome{received: replies, eol: e.eol}) {
		lines = append(lines, p.expectation(pattern{}))
	}
	return lines
}

func newScript(first route.Trace) *script {
	return &script{stack: first.Stack, now: timeOf(first), kv: map[string]route.SawEntry{}, kvKnown: true, set: map[string]string{}}
}

func (s *script) line(text string) *entry {
	e := &entry{text: text}
	s.entries = append(s.entries, e)
	return e
}

func (s *script) comment(format string, args ...any) {
	s.line("# " + plain.Line(fmt.Sprintf(format, args...)))
}

// madeID matches what &uuid returns.
var madeID = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`)

const cutShort = "# The rest is left out, since a transcript may be no longer.\n"

func (s *script) render() []byte {
	var b bytes.Buffer
	given := map[string]bool{} // the ids that came from outside, and so will be the same again
	for _, e := range s.entries {
		start := b.Len()
		for _, line := range append(e.setUp, e.text) {
			for _, id := range madeID.FindAllString(line, -1) {
				given[id] = true
			}
			b.WriteString(line + "\n")
		}
		for _, line := range slices.Concat(e.effects, e.replyLines()) {
			if !strings.HasPrefix(line, "<<") {
				line = madeID.ReplaceAllStringFunc(line, func(id string) string {
					if given[id] {
						return id
					}
					return wildcard
				})
			}
			b.WriteString(line + "\n")
		}
		if e.closed {
			b.WriteString("closed\n")
		}
		if b.Len()+len(cutShort) > maxBytes {
			return append(b.Bytes()[:start], cutShort...)
		}
	}
	return b.Bytes()
}

// setUp puts a line before an action, unless the latest one for the same subject says the same.
func (s *script) setUp(e *entry, subject, line string) {
	if s.set[subject] != line {
		s.set[subject] = line
		e.setUp = append(e.setUp, line)
	}
}

// seedKV has each key hold what a run found there, unless the transcript has seen to that.
func (s *script) seedKV(e *entry, entries []route.SawEntry) {
	met := map[string]bool{}
	for _, found := range entries {
		name := string(found.Key)
		if found.Namespace != s.stack {
			name = found.Namespace + "/" + name
		}
		name = nameText(name)
		held, known := s.kv[name]
		same := (known || s.kvKnown) && held.Value == found.Value && held.Expires == found.Expires
		switch {
		case found.Written:
		case same || met[name]:
			met[name] = true
			continue
		case found.Value == "":
			e.setUp = append(e.setUp, "unset "+name)
		default:
			e.setUp = append(e.setUp, "kv "+name+" "+printableJSON(found.Value))
		}
		s.kv[name], met[name] = found, true
	}
}

// addExchanges expects a run's requests, and sets up their answers. The latest respond line wins, so those go
// in reverse, and all but the last request to one place get an answer that is used up.
func (s *script) addExchanges(e *entry, exchanges []route.SawExchange) {
	answered := map[string]bool{}
	for _, x := range slices.Backward(exchanges) {
		for _, name := range x.Secrets {
			s.setUp(e, "secret "+name, "secret "+plain.Line(name)+" not-the-real-one")
		}
		if x.Failure == "failed" {
			e.setUp = append(e.setUp, "# A request got no answer here. Whatever the cause, refused stands for it.")
		}
		endpoint := endpointText(x)
		if answered[endpoint] {
			e.setUp = append(e.setUp, "respond once "+endpoint+" "+answerText(x))
		} else { // under one subject, since a wildcard may make a later line answer for an earlier one's URL
			s.setUp(e, "respond", "respond "+endpoint+" "+answerText(x))
		}
		answered[endpoint] = true
	}
	for _, x := range exchanges {
		body := loosened(string(x.Request))
		if parsed := newPattern(string(x.Request)); parsed.value != nil {
			body = printableJSON(steady(parsed))
		}
		e.effects = append(e.effects, strings.TrimSpace("request "+endpointText(x)+" "+body))
	}
}

var spaces = regexp.MustCompile(`\pZ+`)

// endpointText is the reverse of cutEndpoint. A password, and an id that may be new each time, become wildcards.
func endpointText(x route.SawExchange) string {
	url := strings.Replace(cmp.Or(x.URL, wildcard), ":xxxxx@", ":"+wildcard+"@", 1)
	url = spaces.ReplaceAllLiteralString(url, wildcard)
	return x.Method + " " + madeID.ReplaceAllLiteralString(loosened(url), wildcard)
}

func answerText(x route.SawExchange) string {
	switch x.Failure {
	case "":
		return strings.TrimSpace(strconv.Itoa(x.Status) + " " + bodyText(string(x.Body)))
	case "timeout":
		return x.Failure
	}
	return "refused"
}

func noticeLines(notices []route.Notice) (lines []string) {
	for _, n := range notices {
		switch n.Kind {
		case errlog.Unhandled:
			lines = append(lines, "unhandled")
		case errlog.Reported:
			lines = append(lines, "report "+loosened(strings.ReplaceAll(plain.Line(n.Text), "[REDACTED]", wildcard)))
		}
	}
	return slices.Compact(lines)
}

func connectOptions(t route.Trace) string {
	facts := t.Saw.Facts
	options := []string{"id=" + t.Conn, "client=" + t.Client, "local=" + facts.Local.String()}
	switch facts.TLS {
	case "":
	case "TLS 1.2":
		options = append(options, "tls=1.2")
	default:
		options = append(options, "tls")
	}
	if isWord(facts.SNI) {
		options = append(options, "sni="+facts.SNI)
	}
	if isWord(facts.SNI) && facts.Verified {
		options = append(options, "verified")
	}
	if isWord(facts.ALPN) {
		options = append(options, "alpn="+facts.ALPN)
	}
	return strings.Join(options, " ")
}

// withTimer returns the object of a resume line with one more timer.
func withTimer(before, name string, after time.Duration) string {
	verdicts, timers := map[string]json.RawMessage{}, map[string]string{}
	_ = json.Unmarshal([]byte(before), &verdicts)  // it is an object
	_ = json.Unmarshal(verdicts["timer"], &timers) // there may be none
	timers[name] = after.String()
	verdicts["timer"] = json.RawMessage(encode(timers))
	return printableJSON(encode(verdicts))
}

// isLine reports whether text can end a line of a transcript as it is.
func isLine(text string) bool { return text != "" && text == strings.TrimSpace(plain.Line(text)) }

func isWord(text string) bool { return isLine(text) && !strings.ContainsFunc(text, unicode.IsSpace) }

// quoted is the reverse of unquote.
func quoted(data string) string {
	if isBinary(data) {
		return fmt.Sprintf(`x"% x"`, data)
	}
	return strconv.Quote(data)
}

// nameText is the reverse of cutName.
func nameText(name string) string {
	if isWord(name) && name[0] != '"' {
		return name
	}
	return strconv.Quote(name)
}

// input returns the line that has the client send data.
func (k *talk) input(data string) string {
	if text, ended := strings.CutSuffix(data, k.eol); ended && isLine(text) {
		return "> " + text
	}
	return ">> " + quoted(data)
}

// messageText is the reverse of parseMessage.
func messageText(data string, isJSON bool) string {
	text, ended := strings.CutSuffix(data, "\n")
	switch {
	case isJSON:
		return "--json " + printableJSON(text)
	case ended && isLine(text) && !strings.HasPrefix(text, "--") && !waitOption.MatchString(text):
		return text
	}
	return "--bytes " + quoted(data)
}

// bodyText returns a body as a respond line has it.
func bodyText(body string) string {
	if body == "" || isLine(body) && !strings.HasPrefix(body, "--") {
		return body
	}
	return "--bytes " + quoted(body)
}

// loosened returns a pattern for text, with a wildcard for each stretch that a line cannot hold.
func loosened(text string) string {
	var b strings.Builder
	wild := false
	for i, r := range text {
		atEnd := i == 0 || i+utf8.RuneLen(r) == len(text)
		fits := r != utf8.RuneError && strconv.IsGraphic(r) && (!atEnd || !unicode.IsSpace(r))
		if fits {
			b.WriteRune(r)
		} else if !wild {
			b.WriteString(wildcard)
		}
		wild = !fits
	}
	return b.String()
}

// unfolder removes the white space that JSON can have only between tokens.
var unfolder = strings.NewReplacer("\t", "", "\r", "", "\n", "")

// printableJSON returns JSON on one line, with an escape for all that a terminal would act on.
func printableJSON(text string) string { return plain.JSON(unfolder.Replace(text)) }
