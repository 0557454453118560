package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

const maxHeaderBytes = 32 << 10

// Refusal is an HTTP status in place of the upgrade.
type Refusal struct {
	Status int
	Reason string
}

func (r *Refusal) Error() string { return fmt.Sprintf("HTTP %d: %s", r.Status, r.Reason) }

// AcceptOptions configures Accept.
type AcceptOptions struct {
	TLS       *tls.Config // nil for none
	Timeout   time.Duration
	Keepalive time.Duration
	// Admit returns why a request may not be upgraded, or nil.
	Admit func(*http.Request) *Refusal
}

// Accept answers the upgrade request that conn starts with. If it fails, the
// caller closes conn.
func Accept(conn net.Conn, options AcceptOptions) (Transport, error) {
	if err := conn.SetDeadline(time.Now().Add(options.Timeout)); err != nil {
		return nil, err
	}
	s := newSocket(conn)
	w := &response{conn: s, header: http.Header{}}
	if options.TLS != nil {
		w.conn = tls.Server(s, options.TLS)
	}
	w.in = bufio.NewReader(io.LimitReader(w.conn, maxHeaderBytes))
	request, err := http.ReadRequest(w.in)
	if err != nil {
		if !errors.Is(err, io.EOF) {
			http.Error(w, "expected a WebSocket upgrade request", http.StatusBadRequest)
		}
		return nil, withoutInput(err)
	}
	if refusal := options.Admit(request); refusal != nil {
		if refusal.Status == http.StatusUnauthorized {
			w.header.Set("WWW-Authenticate", "Bearer")
		}
		http.Error(w, refusal.Reason, refusal.Status)
		return nil, refusal
	}
	ws, err := websocket.Accept(w, request, &websocket.AcceptOptions{InsecureSkipVerify: true}) // Admit judged the Origin
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{}) // fails only on a closed socket, as the first Read will
	return newWebSocket(ws, s, options.Keepalive), nil
}

// withoutInput replaces a parse error of net/http, which would quote the
// request, and so perhaps its token.
func withoutInput(err error) error {
	_, network := errors.AsType[net.Error](err)
	_, inURL := errors.AsType[*url.Error](err)
	if network && !inURL || errors.Is(err, io.EOF) {
		return err
	}
	return errors.New("not a WebSocket upgrade: check that the client's ws:// or wss:// matches the listener")
}

// response is the http.ResponseWriter for a connection's only request.
type response struct {
	conn   net.Conn
	in     *bufio.Reader
	header http.Header
}

func (r *response) Header() http.Header         { return r.header }
func (r *response) Write(p []byte) (int, error) { return r.conn.Write(p) }

func (r *response) WriteHeader(status int) {
	if status != http.StatusSwitchingProtocols {
		r.header.Set("Connection", "close")
	}
	out := bufio.NewWriter(r.conn)
	fmt.Fprintf(out, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = r.header.Write(out)
	fmt.Fprint(out, "\r\n")
	_ = out.Flush() // a failure shows at the next use of the connection
}

func (r *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return acceptedConn{r.conn}, bufio.NewReadWriter(r.in, bufio.NewWriter(r.conn)), nil
}

// DialOptions configures Dial.
type DialOptions struct {
	Token     string
	TLS       *tls.Config // nil for the defaults
	Keepalive time.Duration
}

// Dial opens a WebSocket, through the proxy that the environment names, if any.
// A host's refusal is a *Refusal. No error shows the token.
func Dial(ctx context.Context, target url.URL, options DialOptions) (Transport, error) {
	header := http.Header{}
	if options.Token != "" {
		// Hosts differ in which of the two they read.
		header.Set("Authorization", "Bearer "+options.Token)
		query := target.Query()
		query.Set("tkn", options.Token)
		target.RawQuery = query.Encode()
	}
	var dialed atomic.Pointer[socket]
	rounds := &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: options.TLS,
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			dialed.Store(newSocket(conn))
			return dialed.Load(), nil
		},
	}
	client := &http.Client{
		Transport:     upgrader{rounds},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	ws, reply, err := websocket.Dial(ctx, target.String(), &websocket.DialOptions{HTTPClient: client, HTTPHeader: header}) //nolint:bodyclose // the library does
	if err == nil {
		return newWebSocket(ws, dialed.Load(), options.Keepalive), nil
	}
	if s := dialed.Load(); s != nil {
		s.Close() // net/http would go on with a handshake that nobody waits for
	}
	proxied := ""
	if proxy, _ := rounds.Proxy(&http.Request{URL: &url.URL{Scheme: strings.Replace(target.Scheme, "ws", "http", 1), Host: target.Host}}); proxy != nil {
		proxied = ", through or from the proxy " + proxy.Host
	}
	if reply != nil && reply.StatusCode != http.StatusSwitchingProtocols {
		return nil, &Refusal{reply.StatusCode, http.StatusText(reply.StatusCode) + proxied}
	}
	if inURL, ok := errors.AsType[*url.Error](err); ok {
		err = inURL.Err
	}
	if errors.Is(err, io.EOF) && target.Scheme == "ws" {
		err = errors.New("the host hung up, as one that expects wss:// would")
	}
	return nil, fmt.Errorf("%w%s", err, proxied)
}
