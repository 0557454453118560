package channel

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/channel/internal/policy"
	"github.com/txco/txco/channel/internal/transport"
	"github.com/txco/txco/channel/syserr"
)

const (
	// maxHandshakes bounds the connections that have yet to show a token.
	maxHandshakes = 1024
	// refusalTime is how long a client that must go has to take its refusal.
	refusalTime = 250 * time.Millisecond
)

var errBusy = &transport.Refusal{Status: http.StatusServiceUnavailable, Reason: "too many handshakes in progress"}

// HostOptions configures a Host.
type HostOptions struct {
	// Token is what a WebSocket client must present. Without one, none is admitted.
	Token string
	// AllowOrigins lists the origins, such as "https://ide.example", whose pages may
	// connect. A request with no Origin needs only the token.
	AllowOrigins []string
	// Allow lists the destinations, as host[:port[-port]] separated by commas. A host
	// is localhost, a name, an address or a network. The default is localhost.
	Allow []string
	// TLS, if not nil, has ServeConn begin with a TLS handshake.
	TLS    *tls.Config
	Limits Limits
	// Version is told to clients.
	Version string
	// Logger and Observer may be nil.
	Logger   *zap.Logger
	Observer HostObserver
}

// Host serves TCP channels to any number of clients at once.
type Host struct {
	options    HostOptions
	conn       ConnOptions // whose Admit is nil if tokens decides
	tokens     *tokenList
	handshakes chan struct{}
}

// NewHost checks the options and returns a Host.
func NewHost(options HostOptions) (*Host, error) {
	if len(options.Allow) == 0 {
		options.Allow = []string{"localhost"}
	}
	allow, err := policy.Parse(options.Allow)
	if err != nil {
		return nil, err
	}
	options.Limits, err = options.Limits.complete()
	if err != nil {
		return nil, err
	}
	if options.Observer == nil {
		options.Observer = unobserved{}
	}
	h := &Host{options: options, tokens: new(tokenList), handshakes: make(chan struct{}, maxHandshakes)}
	h.conn = ConnOptions{Dial: allow.Dial, Logger: cmp.Or(options.Logger, zap.NewNop())}
	h.SetTokens(options.Token)
	return h, nil
}

// SetTokens replaces HostOptions.Token: from now on a client must present one of
// these. A client that was admitted with any other is disconnected, and its
// channels are reset.
func (h *Host) SetTokens(tokens ...string) { h.tokens.set(tokens...) }

// ServeConn serves one WebSocket client, from its upgrade request until it
// leaves or ctx ends, and closes conn. It returns once the client's channels
// have all ended. The error, which it has logged, is nil for an orderly end.
func (h *Host) ServeConn(ctx context.Context, conn net.Conn) error {
	defer conn.Close()
	options := h.conn
	if options.Admit == nil {
		var release func()
		ctx, options.Admit, release = h.tokens.admitter(ctx)
		defer release()
	}
	options.Logger = options.Logger.With(zap.Stringer("client", conn.RemoteAddr()))
	t, err := h.upgrade(ctx, conn, options)
	if err != nil {
		level := zap.InfoLevel
		if errors.Is(err, io.EOF) || syserr.IsReset(err) || ctx.Err() != nil {
			level = zap.DebugLevel // a health probe
		} else {
			h.options.Observer.Refused(refusalReason(err))
		}
		options.Logger.Log(level, "client refused", zap.Error(err))
		return err
	}
	return h.serve(ctx, t, options)
}

// ServeStream is ServeConn for a client at the other end of a byte stream, such
// as standard input and output, with a message on each line and no token.
// Closing the stream must make its Read and Write return.
func (h *Host) ServeStream(ctx context.Context, stream io.ReadWriteCloser) error {
	options := h.conn
	options.Logger = options.Logger.With(zap.String("client", "stdio"))
	return h.serve(ctx, transport.Lines(stream, 0), options)
}

func (h *Host) upgrade(ctx context.Context, conn net.Conn, options ConnOptions) (transport.Transport, error) {
	select {
	case h.handshakes <- struct{}{}:
		defer func() { <-h.handshakes }()
	default:
		if h.options.TLS == nil { // else answering would take the handshake that there is no room for
			_ = conn.SetWriteDeadline(time.Now().Add(refusalTime))
			errBusy.Send(conn)
		}
		return nil, errBusy
	}
	// What refuses a client may also end ctx, so the refusal gets time to be written.
	finished := make(chan struct{})
	defer close(finished)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-finished:
		case <-time.After(refusalTime):
			conn.Close()
		}
	})()
	limits := h.options.Limits
	return transport.Accept(conn, transport.AcceptOptions{
		TLS: h.options.TLS, Timeout: limits.ConnectTimeout, Keepalive: limits.Keepalive,
		Admit:  func(r *http.Request) *transport.Refusal { return h.judge(r, options.Admit) },
		Memory: options.Memory,
	})
}
