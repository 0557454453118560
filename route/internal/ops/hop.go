package ops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/txco/txco/route/internal/txcl/builtin"
)

const (
	maxRedirects = 10
	// maxDiscard is how much of a redirect's body is read to keep its connection.
	maxDiscard = 2 << 10
)

var (
	errRedirects = fmt.Errorf("the server redirected more than %d times", maxRedirects)
	errLocation  = errors.New("the server redirected to something other than an http:// or https:// URL")

	credentialHeaders = []string{"Authorization", "Proxy-Authorization", "Cookie", "Cookie2"}
	bodyHeaders       = []string{"Content-Type", "Content-Encoding", "Content-Language", "Content-Location"}
)

// hop is one request on the wire: the rule's own, or one that a redirect led to.
// http.Client is not used, since it turns a POST into a GET after a 301, and
// lets credentials go to other ports and to subdomains.
type hop struct {
	method  string
	url     *url.URL
	header  http.Header
	body    []byte
	trusted bool // whether it still carries secrets and credentials
}

func (h hop) send(ctx context.Context, transport http.RoundTripper) (*http.Response, error) {
	var reused atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(conn httptrace.GotConnInfo) { reused.Store(conn.Reused) },
	})
	req, err := http.NewRequestWithContext(ctx, h.method, h.url.String(), bytes.NewReader(h.body))
	if err != nil {
		return nil, err
	}
	req.Header, req.Host = h.header, h.header.Get("Host")
	if user := h.url.User; user != nil && h.header.Get("Authorization") == "" {
		password, _ := user.Password()
		req.Header = h.header.Clone()
		req.SetBasicAuth(user.Username(), password)
	}
	response, err := transport.RoundTrip(req)
	if pool, ok := transport.(*http.Transport); ok && reused.Load() && errors.Is(err, context.DeadlineExceeded) {
		// What silenced this connection may have silenced the whole pool, and
		// HTTP/1 has no ping: each would cost an op its timeout.
		pool.CloseIdleConnections()
	}
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		// Its Body is the connection itself, and the end of ctx would not stop a read of that.
		response.Body.Close()
		response.Body = http.NoBody
	}
	return response, err
}

// follows reports whether a response is a redirect to follow. After a 302 there is no telling whether
// the server has taken a body, so that is left to the rule.
func (h hop) follows(response *http.Response) bool {
	if response.Header.Get("Location") == "" {
		return false
	}
	switch response.StatusCode {
	case http.StatusMovedPermanently, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	}
	return response.StatusCode == http.StatusFound && !builtin.SendsBody(h.method)
}

func discard(response *http.Response) {
	if response.ContentLength <= maxDiscard {
		_, _ = io.CopyN(io.Discard, response.Body, maxDiscard)
	}
	response.Body.Close()
}

// follow returns the hop that a redirect asks for.
func (r *request) follow(from hop, redirect *http.Response, room *Allowance) (hop, error) {
	location, err := url.Parse(builtin.EscapeUnsafe(redirect.Header.Get("Location")))
	if err != nil {
		return hop{}, errLocation
	}
	next := from
	next.url, next.header = from.url.ResolveReference(location), from.header.Clone()
	if !builtin.IsHTTP(next.url) {
		return hop{}, errLocation
	}
	if location.Host != "" {
		next.header.Del("Host")
	}
	if redirect.StatusCode == http.StatusFound || redirect.StatusCode == http.StatusSeeOther {
		next.dropBody()
	}
	switch {
	case !from.trusted:
	case keepsTrust(from.url, next.url):
		next.url.User = cmp.Or(next.url.User, from.url.User)
	default:
		err = r.distrust(&next, room)
	}
	return next, err
}

func (h *hop) dropBody() {
	if h.method != http.MethodHead {
		h.method = http.MethodGet
	}
	h.body = nil
	for _, name := range bodyHeaders {
		h.header.Del(name)
	}
}

// distrust takes the secrets and credentials out of h, and so out of every later hop.
func (r *request) distrust(h *hop, room *Allowance) error {
	h.trusted = false
	for _, name := range credentialHeaders {
		h.header.Del(name)
	}
	for _, use := range r.secrets {
		h.header.Del(use.header)
	}
	if h.body == nil || len(r.secrets) == 0 {
		return nil
	}
	clean, ok := r.encode(r.body, room)
	if !ok {
		return room.err()
	}
	h.body = clean
	return nil
}

// keepsTrust reports whether to is the origin of from, or its https form.
func keepsTrust(from, to *url.URL) bool {
	if !strings.EqualFold(from.Hostname(), to.Hostname()) {
		return false
	}
	samePort := portOf(from) == portOf(to)
	if from.Scheme == to.Scheme {
		return samePort
	}
	return to.Scheme == "https" && (samePort || portOf(from) == "80" && portOf(to) == "443")
}

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}
