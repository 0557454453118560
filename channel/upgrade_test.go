package channel

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// front stands before a host, as a proxy does, and notes how each request shows its token.
type front struct {
	url string

	mu     sync.Mutex
	shown  []string
	answer func(*http.Request) string // "" passes the request on
}

func startFront(t *testing.T, answer func(*http.Request) string) *front {
	f, host := &front{answer: answer}, newHost(t, HostOptions{})
	f.url = "ws://" + serve(t, func(conn *net.TCPConn) {
		defer conn.Close()
		var read strings.Builder
		r, err := http.ReadRequest(bufio.NewReader(io.TeeReader(conn, &read)))
		if err != nil {
			return
		}
		f.mu.Lock()
		f.shown = append(f.shown, r.Header.Get("Authorization")+"?"+r.URL.RawQuery)
		text := f.answer(r)
		f.mu.Unlock()
		if text != "" {
			_, _ = io.WriteString(conn, text)
			return
		}
		_ = host.ServeConn(t.Context(), replayed{conn, io.MultiReader(strings.NewReader(read.String()), conn)})
	})
	return f
}

func (f *front) requests() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.shown)
}

type replayed struct {
	net.Conn
	in io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.in.Read(p) }

func refusal(status int, headers ...string) string {
	return fmt.Sprintf("HTTP/1.1 %d No\r\n%s\r\n", status, strings.Join(append(headers, "Content-Length: 0\r\n"), "\r\n"))
}

func TestTokenStaysOutOfTheQuery(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answer      string
		namesOption bool
	}{
		"a proxy's or another vendor's 403": {refusal(403), true},
		"another vendor's 401":              {refusal(401), true},
		"a challenge":                       {refusal(401, "WWW-Authenticate: Bearer"), false},
		"a challenge among others":          {refusal(403, `WWW-Authenticate: Digest realm="a", bearer realm="b"`), false},
		"a proxy's login":                   {refusal(401, `WWW-Authenticate: Basic realm="a"`), false},
	} {
		f := startFront(t, func(*http.Request) string { return c.answer })
		_, err := startClient(t, ClientOptions{URL: f.url, Token: testToken}).Dial(t.Context(), serve(t, echo))
		if !errors.Is(err, ErrUnauthorized) || strings.Contains(err.Error(), "--token-in-url") != c.namesOption {
			t.Errorf("%s: got %v", name, err)
		}
		if got := f.requests(); !slices.Equal(got, []string{"Bearer secret?"}) {
			t.Errorf("%s: the client sent %q", name, got)
		}
	}
}

func TestTokenInURL(t *testing.T) {
	t.Parallel()
	for login, want := range map[string]string{"": "Bearer secret?tkn=secret", "ada:pw@": "Basic YWRhOnB3?tkn=secret"} {
		f := startFront(t, func(*http.Request) string { return "" })
		client := startClient(t, ClientOptions{URL: strings.Replace(f.url, "//", "//"+login, 1), Token: testToken, TokenInURL: true})
		wantEcho(t, dial(t, client, serve(t, echo)), noise(10))
		if got := f.requests(); !slices.Equal(got, []string{want}) {
			t.Errorf("the client sent %q, want %q", got, want)
		}
	}
}

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]error{
		"ws://LocalHost:1": nil, "ws://127.0.0.9": nil, "ws://[::1]:1": nil, "wss://box.example": nil,
		"ws://box.example": ErrPlainHTTP, "ws://10.1.0.7:1": ErrPlainHTTP, "ws://0.0.0.0:1": ErrPlainHTTP, "ws://127.0.0.1.example": ErrPlainHTTP,
	} {
		options := ClientOptions{URL: text} // of which no Client is made, so nothing is dialled
		if _, err := options.target(); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", text, err, want)
		}
		options.AllowPlainHTTP = true
		if _, err := options.target(); err != nil {
			t.Errorf("%s with AllowPlainHTTP: %v", text, err)
		}
	}

	// This name counts as beyond loopback, and no resolver would look it up.
	target := &url.URL{Scheme: "ws", Host: "not..a.name"}
	if _, err := NewClient(ClientOptions{URL: target.String()}); !errors.Is(err, ErrPlainHTTP) {
		t.Errorf("NewClient gave %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := newHost(t, HostOptions{}).Offer(cancelled, OfferOptions{URL: target}); !errors.Is(err, ErrPlainHTTP) {
		t.Errorf("Offer gave %v", err)
	}
}

func TestPassingRefusalsAreExplainedAndRetried(t *testing.T) {
	t.Parallel()
	const text = "HTTP/1.1 503 No\r\nContent-Type: text/plain\r\n\r\n"
	for _, c := range []struct{ answer, want string }{
		{refusal(502), "a proxy in front of the host cannot reach it (HTTP 502"},
		{refusal(429), "no client for now (HTTP 429"},
		{refusal(404), "check the URL"},
		{"HTTP/1.1 103 Early Hints\r\n\r\n" + refusal(503), "not available (HTTP 503"},
		{text + "back soon\n", "(HTTP 503: back soon)"},
		{text + "\x1b[2J", "(HTTP 503: Service Unavailable)"},
		{text + "you sent secret", "(HTTP 503: Service Unavailable)"},
		{"403 suspended\n", "no client for now (403 suspended)"},
		{"Bearer secret\n", "not HTTP"},
	} {
		answers := []string{c.answer, ""}
		f := startFront(t, func(*http.Request) (next string) {
			next, answers = answers[0], answers[1:]
			return next
		})
		failures := make(chan error, 1)
		client := startClient(t, ClientOptions{URL: f.url, Token: testToken, OnFailure: func(err error) { failures <- err }})
		wantEcho(t, dial(t, client, serve(t, echo)), noise(10))
		client.Close()
		got := (<-failures).Error() + fmt.Sprint(f.requests())
		if !strings.Contains(got, c.want) || strings.Contains(got, "wss://") || strings.Contains(got, "tkn") {
			t.Errorf("%q: got %s, want %q", c.answer, got, c.want)
		}
	}
}

func TestConnectedClientOutlivesAProxysRefusal(t *testing.T) {
	t.Parallel()
	answers := []string{"", refusal(403), refusal(401), "", refusal(401, "WWW-Authenticate: Bearer")}
	f := startFront(t, func(*http.Request) (next string) {
		next, answers = answers[0], answers[1:]
		return next
	})
	client, destination := startClient(t, ClientOptions{URL: f.url, Token: testToken}), serve(t, echo)
	for range 2 {
		wantEcho(t, dial(t, client, destination), noise(10))
		link, err := client.await(t.Context(), nil)
		check(t, err)
		link.Close(errors.New("cut by the test"))
	}
	<-client.Done()
	if got := f.requests(); !errors.Is(client.Err(), ErrUnauthorized) || !slices.Equal(got, slices.Repeat([]string{"Bearer secret?"}, 5)) {
		t.Errorf("ended with %v after %q", client.Err(), got)
	}
}

func TestUnavailableCostsOnlyWhatWasAskedFor(t *testing.T) {
	t.Parallel()
	host, destination := newHost(t, HostOptions{}), serve(t, echo)
	var upgrades atomic.Int32
	options := ConnOptions{
		Admit: func(string) error {
			if upgrades.Add(1) == 1 {
				return &UnavailableError{RateLimited: true, Reason: "slow down"}
			}
			return nil
		},
		Dial: func(ctx context.Context, _ string, port uint16) (net.Conn, error) {
			if port == 1 {
				return nil, fmt.Errorf("%w: private detail", &UnavailableError{Reason: "come back"})
			}
			return new(net.Dialer).DialContext(ctx, "tcp", destination)
		},
	}
	address := serve(t, func(conn *net.TCPConn) { _ = host.With(options).ServeConn(t.Context(), conn) })
	failures := make(chan error, 8)
	client := startClient(t, ClientOptions{URL: "ws://" + address, OnFailure: func(err error) { failures <- err }})
	conn := dial(t, client, "localhost:2")
	if err := <-failures; !strings.Contains(err.Error(), "HTTP 429: slow down") {
		t.Errorf("the upgrade failed with %v", err)
	}
	_, err := client.Dial(t.Context(), "localhost:1")
	if !errors.Is(err, ErrUnreachable) || !strings.Contains(err.Error(), "come back") || strings.Contains(err.Error(), "private") {
		t.Errorf("the channel failed with %v", err)
	}
	wantEcho(t, conn, noise(10))
}
