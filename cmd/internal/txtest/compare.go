package txtest

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route"
)

// lookahead is how many unexpected lines may come before an expected one is given up on.
const lookahead = 100

// outcome is what came of a step.
type outcome struct {
	requests []request
	records  []record
	notices  []route.Notice
	received string
	eol      string
	closed   bool
}

// An edit removes a line of the transcript, adds text after it, or both.
type edit struct {
	line   int
	remove bool
	text   string
}

// compare returns the edits that would make the step pass, in the order of their lines.
func (s *step) compare(got outcome) []edit {
	edits := slices.Concat(s.compareRequests(got.requests), s.compareRecords(got.records), s.compareNotices(got.notices))
	if s.silent != 0 && got.received != "" {
		edits = append(edits, edit{line: s.silent, remove: true})
	}
	edits = append(edits, s.compareReplies(got)...)
	switch {
	case s.closed != 0 && !got.closed:
		edits = append(edits, edit{line: s.closed, remove: true})
	case s.closed == 0 && got.closed:
		edits = append(edits, edit{line: s.lastLine(), text: "closed"})
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return a.line - b.line })
	return edits
}

func (s *step) lastRequestLine() int {
	if len(s.requests) == 0 {
		return s.line
	}
	last := s.requests[len(s.requests)-1]
	if len(last.headers) == 0 {
		return last.line
	}
	return last.headers[len(last.headers)-1].line
}

// lastEffectLine returns the last line that expects a request or a record, which come before any reply.
func (s *step) lastEffectLine() int {
	if len(s.appends) == 0 {
		return s.lastRequestLine()
	}
	return max(s.lastRequestLine(), s.appends[len(s.appends)-1].line)
}

func (s *step) lastLine() int {
	last := max(s.lastEffectLine(), s.silent, s.closed)
	for _, reply := range s.replies {
		last = max(last, reply.line)
	}
	for _, notice := range s.notices {
		last = max(last, notice.line)
	}
	return last
}

// piece is a line that was received, or else as many bytes as a << line holds.
type piece struct {
	raw    string
	isLine bool // whether a < line can stand for it
	pattern
}

func (s *step) cut(got outcome) (pieces []piece) {
	for rest := got.received; rest != ""; {
		n := strings.IndexByte(rest, '\n') + 1
		if i := len(pieces); i < len(s.replies) && s.replies[i].raw && strings.HasPrefix(rest, s.replies[i].text) {
			n = len(s.replies[i].text)
		} else if n == 0 || isBinary(rest[:n]) {
			n = len(rest)
		}
		p := piece{raw: rest[:n], pattern: newPattern(strings.TrimSpace(rest[:n]))}
		// JSON is JSON whatever ends its line.
		p.isLine = p.value != nil && strings.HasSuffix(p.raw, "\n")
		if !p.isLine {
			text, ended := strings.CutSuffix(p.raw, got.eol)
			p.pattern, p.isLine = pattern{text: text}, ended
		}
		p.isLine = p.isLine && strings.Count(p.raw, "\n") == 1
		pieces, rest = append(pieces, p), rest[n:]
	}
	return pieces
}

func (w wantedReply) accepts(p piece) bool {
	if w.raw {
		return w.text == p.raw
	}
	return p.isLine && w.matches(p.pattern)
}

// expectation returns the line that expects p, in the place of old.
func (p piece) expectation(old pattern) string {
	if p.isLine && p.text == strings.TrimSpace(plain.Line(p.text)) && !strings.Contains(p.text, wildcard) {
		return strings.TrimSpace("< " + old.mended(p.pattern))
	}
	return "<< " + quoted(p.raw)
}

// isBinary reports whether data is better read in hex: a quarter of it, or more, is not text.
func isBinary(data string) bool {
	odd := 0
	for _, r := range data {
		if r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r) {
			odd++
		}
	}
	return 4*odd >= len(data)
}

func (s *step) compareReplies(got outcome) (edits []edit) {
	after := max(s.lastEffectLine(), s.silent)
	if len(s.replies) > 0 {
		after = min(after, s.replies[0].line-1)
	}
	var unmet []wantedReply
	replaceUnmet := func(with []piece) {
		for i, w := range unmet {
			e := edit{line: w.line, remove: true}
			after = w.line
			if i < len(with) {
				e.text = with[i].expectation(w.pattern)
			}
			edits = append(edits, e)
		}
		for _, p := range with[min(len(unmet), len(with)):] {
			edits = append(edits, edit{line: after, text: p.expectation(pattern{})})
		}
		unmet = nil
	}
	pieces := s.cut(got)
	for _, w := range s.replies {
		i := slices.IndexFunc(pieces[:min(len(pieces), len(unmet)+lookahead)], w.accepts)
		if i < 0 {
			unmet = append(unmet, w)
			continue
		}
		replaceUnmet(pieces[:i])
		after, pieces = w.line, pieces[i+1:]
	}
	replaceUnmet(pieces)
	return edits
}

func (s *step) compareRequests(got []request) (edits []edit) {
	owners := pair(s.requests, got, (*wantedRequest).accepts)
	for _, w := range s.requests {
		if slices.Contains(owners, w) {
			continue
		}
		// The one that it most likely meant: to the same place, or else any left over.
		meant := -1
		for i, r := range got {
			if owners[i] == nil && (meant < 0 || w.reaches(r) && !w.reaches(got[meant])) {
				meant = i
			}
		}
		if meant >= 0 {
			owners[meant], edits = w, append(edits, w.editsFor(got[meant])...)
			continue
		}
		edits = append(edits, edit{line: w.line, remove: true})
		for _, h := range w.headers {
			edits = append(edits, edit{line: h.line, remove: true})
		}
	}
	for i, r := range got {
		if owners[i] == nil {
			edits = append(edits, edit{line: s.lastRequestLine(), text: requestLine(r.method, r.url, steady(r.body))})
		}
	}
	return edits
}

// pair returns the expectation that each request or record meets, or nil. They
// have no order, so a loose expectation gives way to one that has no other choice.
func pair[W, G any](wanted []*W, got []G, accepts func(*W, G) bool) []*W {
	owners, tried := make([]*W, len(got)), make([]bool, len(got))
	var claim func(w *W) bool
	claim = func(w *W) bool {
		for i := range got {
			if owners[i] == nil && accepts(w, got[i]) {
				owners[i] = w
				return true
			}
		}
		for i := range got {
			if owners[i] == nil || tried[i] || !accepts(w, got[i]) {
				continue
			}
			tried[i] = true
			if claim(owners[i]) {
				owners[i] = w
				return true
			}
		}
		return false
	}
	for _, w := range wanted {
		if claim(w) { // until then, what has been tried in vain stays so
			clear(tried)
		}
	}
	return owners
}

func (w *wantedRequest) reaches(r request) bool {
	return w.method == r.method && matchText(w.url, r.url)
}

func (w *wantedRequest) acceptsBody(r request) bool {
	return w.body.text == "" || w.body.matches(r.body)
}

func (h wantedHeader) accepts(r request) bool {
	return r.header.Values(h.name) != nil && matchText(h.value, r.header.Get(h.name))
}

func (w *wantedRequest) accepts(r request) bool {
	return w.reaches(r) && w.acceptsBody(r) && !slices.ContainsFunc(w.headers, func(h wantedHeader) bool { return !h.accepts(r) })
}

func (w *wantedRequest) editsFor(r request) (edits []edit) {
	if !w.reaches(r) || !w.acceptsBody(r) {
		url, body := w.url, w.body.text
		if !matchText(url, r.url) {
			url = r.url
		}
		if !w.acceptsBody(r) {
			body = w.body.mended(r.body)
		}
		edits = append(edits, edit{w.line, true, requestLine(r.method, url, body)})
	}
	for _, h := range w.headers {
		if r.header.Values(h.name) == nil {
			edits = append(edits, edit{line: h.line, remove: true})
		} else if !h.accepts(r) {
			edits = append(edits, edit{h.line, true, "header " + h.name + ": " + strings.ToValidUTF8(r.header.Get(h.name), wildcard)})
		}
	}
	return edits
}

func requestLine(method, url, body string) string {
	return strings.TrimSpace("request " + method + " " + url + " " + body)
}

// steady returns a body with wildcards for what an op adds anew on every run.
func steady(body pattern) string {
	members, _ := body.value.(map[string]any)
	if _, stamped := members["_ts"]; !stamped {
		return body.text
	}
	members = maps.Clone(members)
	for _, key := range []string{"_ts", "_txc"} {
		if _, ok := members[key]; ok {
			members[key] = wildcard
		}
	}
	return encode(members)
}
