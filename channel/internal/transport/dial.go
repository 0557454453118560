package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/txco/txco/channel/internal/wire"
)

// ErrNoTLS reports a wss:// URL whose port answers without TLS.
var ErrNoTLS = errors.New("the port does not speak TLS: write ws:// in the URL, or give the host ;tls")

const (
	// maxReasonBytes bounds the text that is read from a refusal's body, and
	// reasonTimeout the wait for it.
	maxReasonBytes = 200
	reasonTimeout  = 250 * time.Millisecond
)

var (
	// bareRefusal is how a txco listener turns a connection away in any protocol.
	bareRefusal = regexp.MustCompile(`^([45]\d\d) ([\w .-]{1,64})\r?\n`)
	printable   = regexp.MustCompile(`^[ -~]+$`)
)

// DialOptions configures Dial.
type DialOptions struct {
	// Token is sent as a bearer, unless the URL's user needs that header. InQuery
	// sends it as ?tkn= too.
	Token     string
	InQuery   bool
	Header    http.Header // more for the request; may be nil
	TLS       *tls.Config // nil for the defaults
	Keepalive time.Duration
}

// Answer is what the server showed of itself.
type Answer struct {
	Header http.Header
	// Certificates begin with the server's own. Without TLS there are none.
	Certificates []*x509.Certificate
}

// Dial opens a WebSocket, through the proxy that the environment names, if any.
// An answer to the upgrade request other than a WebSocket is a *Refusal. No error
// shows the token.
func Dial(ctx context.Context, target url.URL, options DialOptions) (Transport, Answer, error) {
	header := http.Header{}
	maps.Copy(header, options.Header)
	if options.Token != "" {
		if target.User == nil {
			header.Set("Authorization", "Bearer "+options.Token)
		}
		query := target.Query()
		query.Del("tkn")
		if options.InQuery {
			query.Set("tkn", options.Token)
		}
		target.RawQuery = query.Encode()
	}
	conn, s, err := connect(ctx, target, options.TLS)
	if err != nil {
		return nil, Answer{}, err
	}
	client := &http.Client{Transport: upgrader{conn, options.Token}}
	stop := context.AfterFunc(ctx, func() { s.Close() })
	offer := &websocket.DialOptions{HTTPClient: client, HTTPHeader: header, Subprotocols: []string{wire.Subprotocol}}
	ws, reply, err := websocket.Dial(ctx, target.String(), offer) //nolint:bodyclose // the body is the connection
	stop()
	if err != nil {
		s.Close()
		return nil, Answer{}, explainUpgrade(ctx, target, err)
	}
	answer := Answer{Header: reply.Header}
	if secured, ok := conn.(*tls.Conn); ok && target.Scheme == "wss" { // or else the TLS is a proxy's
		answer.Certificates = secured.ConnectionState().PeerCertificates
	}
	return newWebSocket(ws, s, options.Keepalive, nil), answer, nil
}

func explainUpgrade(ctx context.Context, target url.URL, err error) error {
	if inURL, ok := errors.AsType[*url.Error](err); ok {
		err = inURL.Err // the URL may hold the token
	}
	_, refused := errors.AsType[*Refusal](err)
	_, broken := errors.AsType[*os.SyscallError](err)
	hungUp := broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case refused:
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("no answer to the upgrade request: %w", ctx.Err())
	case !hungUp:
		return err
	case target.Scheme == "ws":
		return errors.New("the host hung up without an answer: it may expect wss://, or be a ;handler=ahp listener with no route; its log says which")
	case isAddress(target.Hostname()):
		return errors.New("the host hung up after the TLS handshake: " + nameAdvice)
	}
	return fmt.Errorf("the host hung up after the TLS handshake: a ;handler=ahp listener does so if the hostname %s leads to no active _ahp stack; its log says why", target.Hostname())
}

// upgrader makes the one request of a connection. The body of its 101 response is
// the connection, and any other response is a *Refusal.
type upgrader struct {
	conn  net.Conn
	token string
}

func (u upgrader) RoundTrip(request *http.Request) (*http.Response, error) {
	// A host may refuse and close before it reads, so its answer outranks this error.
	writeErr := request.Write(u.conn)
	limited := &io.LimitedReader{R: u.conn, N: maxHeaderBytes}
	in := bufio.NewReader(limited)
	reply, err := readReply(in, request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusSwitchingProtocols {
		return nil, u.refusal(request, reply)
	}
	if writeErr != nil {
		return nil, writeErr
	}
	limited.N = math.MaxInt64
	reply.Body = dialedConn{in, u.conn}
	return reply, nil
}

// readReply returns the final response to a request.
func readReply(in *bufio.Reader, request *http.Request) (*http.Response, error) {
	for {
		_, err := in.Peek(1)
		if err != nil {
			return nil, err
		}
		start, _ := in.Peek(in.Buffered())
		if line := bareRefusal.FindSubmatch(start); line != nil {
			status, _ := strconv.Atoi(string(line[1]))
			return nil, &Refusal{Status: status, Reason: string(line[2]), Bare: true}
		}
		reply, err := http.ReadResponse(in, request)
		_, network := errors.AsType[net.Error](err)
		switch {
		case network:
			return nil, err
		case err != nil: // its text would quote the answer, which may be an echo of the token
			return nil, errors.New("the answer is not HTTP: check the port in the URL, and that a ;handler=ahp stack sends no greeting")
		case reply.StatusCode >= http.StatusOK || reply.StatusCode == http.StatusSwitchingProtocols:
			return reply, nil
		}
	}
}

// refusal describes a response, in the server's own words if they are one short
// line that cannot be an echo of the token.
func (u upgrader) refusal(request *http.Request, reply *http.Response) *Refusal {
	r := &Refusal{
		Status:    reply.StatusCode,
		Header:    reply.Header,
		Reason:    http.StatusText(reply.StatusCode),
		Challenge: strings.Join(reply.Header.Values("WWW-Authenticate"), ", "),
	}
	if !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/plain") || request.URL.RawQuery != "" || request.URL.User != nil {
		return r
	}
	_ = u.conn.SetReadDeadline(time.Now().Add(reasonTimeout)) // fails only if closed, as the read will
	body, _ := io.ReadAll(io.LimitReader(reply.Body, maxReasonBytes))
	words := strings.TrimSpace(string(body))
	echoed := u.token != "" && strings.Contains(words, u.token)
	if len(body) < maxReasonBytes && printable.MatchString(words) && !echoed {
		r.Reason = words
	}
	return r
}
