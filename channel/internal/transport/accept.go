package transport

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/coder/websocket"

	"github.com/txco/txco/channel/internal/wire"
)

const maxHeaderBytes = 32 << 10

// Refusal is an HTTP status in place of the upgrade.
type Refusal struct {
	Status    int
	Reason    string
	Challenge string      // the WWW-Authenticate header
	Header    http.Header // of an answer that Dial got
	Bare      bool        // it came as a listener's status line, not as HTTP
}

func (r *Refusal) Error() string {
	if r.Bare {
		return fmt.Sprintf("%d %s", r.Status, r.Reason)
	}
	return fmt.Sprintf("HTTP %d: %s", r.Status, r.Reason)
}

// Send answers on conn, which the caller then closes.
func (r *Refusal) Send(conn net.Conn) {
	w := &response{conn: conn, header: http.Header{}}
	if r.Challenge != "" {
		w.header.Set("WWW-Authenticate", r.Challenge)
	}
	if r.Status == http.StatusTooManyRequests || r.Status == http.StatusServiceUnavailable {
		w.header.Set("Retry-After", "1")
	}
	http.Error(w, r.Reason, r.Status)
}

// AcceptOptions configures Accept.
type AcceptOptions struct {
	TLS       *tls.Config // nil for none
	Timeout   time.Duration
	Keepalive time.Duration
	// Admit returns why a request may not be upgraded, or nil.
	Admit func(*http.Request) *Refusal
	// Memory may be nil.
	Memory Memory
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
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		refusal := &Refusal{Status: http.StatusBadRequest, Reason: "this port speaks TLS: write wss:// in the URL"}
		refusal.Send(s)
		return nil, refusal
	}
	if err != nil {
		if !errors.Is(err, io.EOF) {
			http.Error(w, "expected a WebSocket upgrade request", http.StatusBadRequest)
		}
		return nil, withoutInput(err)
	}
	if refusal := options.Admit(request); refusal != nil {
		refusal.Send(w.conn)
		return nil, refusal
	}
	ws, err := websocket.Accept(w, request, acceptance())
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{}) // fails only on a closed socket, as the first Read will
	return newWebSocket(ws, s, options.Keepalive, options.Memory), nil
}

// acceptance leaves the Origin to whoever has admitted the request.
func acceptance() *websocket.AcceptOptions {
	return &websocket.AcceptOptions{InsecureSkipVerify: true, Subprotocols: []string{wire.Subprotocol}}
}

// Upgrade is Accept for a request that an HTTP server has read and admitted. Memory may be nil.
func Upgrade(w http.ResponseWriter, r *http.Request, keepalive time.Duration, memory Memory) (*WebSocket, error) {
	h := &hijacker{ResponseWriter: w}
	ws, err := websocket.Accept(h, r, acceptance())
	if err != nil {
		return nil, err
	}
	return newWebSocket(ws, h.socket, keepalive, memory), nil
}

// hijacker puts a socket between the library and an HTTP server's connection.
type hijacker struct {
	http.ResponseWriter
	socket *socket
}

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.socket = newSocket(conn)
	buffers.Writer.Reset(h.socket)
	return acceptedConn{h.socket}, buffers, nil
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
