package channel

import (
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
	// Gate, if not nil, decides in place of Token and Allow.
	Gate Gate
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
	fixed      *fixedGate // the Gate, unless the options gave one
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
	if options.Logger == nil {
		options.Logger = zap.NewNop()
	}
	if options.Observer == nil {
		options.Observer = unobserved{}
	}
	fixed := &fixedGate{List: allow}
	fixed.setTokens(options.Token)
	if options.Gate == nil {
		options.Gate = fixed
	}
	return &Host{options, fixed, make(chan struct{}, maxHandshakes)}, nil
}

// SetTokens replaces HostOptions.Token: from now on a client must present one of
// these. A client that was admitted with any other is disconnected, and its
// channels are reset.
func (h *Host) SetTokens(tokens ...string) { h.fixed.setTokens(tokens...) }

// ServeConn serves one WebSocket client, from its upgrade request until it
// leaves or ctx ends, and closes conn. It returns once the client's channels
// have all ended. The error, which it has logged, is nil for an orderly end.
func (h *Host) ServeConn(ctx context.Context, conn net.Conn) error {
	return h.ServeConnWith(ctx, conn, ConnOptions{})
}

// ServeConnWith is ServeConn for a client that is judged and logged in its own
// way. It counts towards the Host's limit on handshakes like any other.
func (h *Host) ServeConnWith(ctx context.Context, conn net.Conn, options ConnOptions) error {
	defer conn.Close()
	if options.Admit == nil && h.options.Gate == Gate(h.fixed) {
		var release func()
		ctx, options.Admit, release = h.fixed.admitter(ctx)
		defer release()
	}
	options = h.complete(options)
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
	options := h.complete(ConnOptions{Logger: h.options.Logger.With(zap.String("client", "stdio"))})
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
