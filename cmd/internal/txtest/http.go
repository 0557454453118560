package txtest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// response is what a respond line has HTTP ops get.
type response struct {
	method, url string
	status      int
	body        string
	err         error
	once        bool // whether it answers one request only
}

var failures = map[string]error{"refused": syscall.ECONNREFUSED, "timeout": context.DeadlineExceeded}

func parseResponse(text string) (response, error) {
	var r response
	if word, rest := cutWord(text); strings.EqualFold(word, "once") {
		r.once, text = true, rest
	}
	r.method, r.url, text = cutEndpoint(text)
	outcome, body := cutWord(text)
	r.status, _ = strconv.Atoi(outcome)
	r.body, r.err = body, failures[strings.ToLower(outcome)]
	if answers, fails := r.status >= 200 && r.status <= 599, r.err != nil && body == ""; r.url == "" || !answers && !fails {
		return r, errors.New(`write respond METHOD URL, then a status and any body, or refused, or timeout, as in: respond POST https://example.com/orders 200 {"id":7}`)
	}
	var err error
	if option, quoted := cutWord(body); option == "--bytes" {
		r.body, err = unquote("respond --bytes", quoted)
	}
	return r, err
}

// request is one that an op made.
type request struct {
	method, url string
	header      http.Header
	body        pattern
	answered    bool
}

// services stands in for the network.
type services struct {
	mu        sync.Mutex
	responses []response
	requests  []request
	receivers map[string]int // by topic or connection id
}

func (r response) do(p *player) error {
	p.services.mu.Lock()
	defer p.services.mu.Unlock()
	p.services.responses = append(p.services.responses, r)
	return nil
}

func (a seedReceivers) do(p *player) error {
	p.services.mu.Lock()
	defer p.services.mu.Unlock()
	p.services.receivers[a.to] = a.count
	return nil
}

func (s *services) countReceivers(to string, count int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if set, ok := s.receivers[to]; ok {
		return set
	}
	return count
}

func (s *services) RoundTrip(req *http.Request) (*http.Response, error) {
	sent := cmp.Or[io.ReadCloser](req.Body, http.NoBody)
	defer sent.Close()
	body, err := io.ReadAll(sent)
	if err != nil {
		return nil, err
	}
	made := request{method: req.Method, url: req.URL.String(), header: req.Header, body: newPattern(string(body))}

	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.requests = append(s.requests, made) }()
	for i, r := range slices.Backward(s.responses) {
		made.answered = r.method == made.method && matchText(r.url, made.url)
		if !made.answered {
			continue
		}
		if r.once {
			s.responses = slices.Delete(s.responses, i, i+1)
		}
		if r.err != nil {
			return nil, r.err
		}
		return &http.Response{StatusCode: r.status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(r.body)), Request: req}, nil
	}
	return nil, errors.New("no response is set")
}

// take returns the requests since the last call. They are sorted, since the ops
// of a scope run in no fixed order.
func (s *services) take() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.requests
	s.requests = nil
	slices.SortStableFunc(taken, func(a, b request) int {
		return cmp.Or(cmp.Compare(a.url, b.url), cmp.Compare(a.method, b.method), cmp.Compare(a.body.text, b.body.text))
	})
	return taken
}
