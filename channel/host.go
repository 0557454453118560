package channel

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/txco/txco/channel/internal/policy"
	"github.com/txco/txco/channel/internal/transport"
)

// maxHandshakes bounds the connections that have yet to show a token.
const maxHandshakes = 1024

var errBusy = errors.New("too many handshakes in progress")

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

// Gate decides who may connect to a Host, and makes their connections.
type Gate interface {
	// Admit judges the token of an upgrade request, which is "" if it has none.
	Admit(token string) bool
	// Dial is called for each channel, several at once. An error that matches
	// ErrDenied is a refusal. The client is not told the error's text.
	Dial(ctx context.Context, host string, port uint16) (net.Conn, error)
}

// fixedGate is the Gate of one token and one allow list.
type fixedGate struct {
	policy.List
	token string
}

// Admit compares digests, so that not even the length shows in the time taken.
func (g fixedGate) Admit(presented string) bool {
	got, want := sha256.Sum256([]byte(presented)), sha256.Sum256([]byte(g.token))
	return g.token != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// Host serves TCP channels to any number of clients at once.
type Host struct {
	options    HostOptions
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
	if options.Limits, err = options.Limits.complete(); err != nil {
		return nil, err
	}
	if options.Logger == nil {
		options.Logger = zap.NewNop()
	}
	if options.Observer == nil {
		options.Observer = unobserved{}
	}
	if options.Gate == nil {
		options.Gate = fixedGate{allow, options.Token}
	}
	return &Host{options, make(chan struct{}, maxHandshakes)}, nil
}

// ServeConn serves one WebSocket client, from its upgrade request until it
// leaves or ctx ends, and closes conn. It returns once the client's channels
// have all ended. The error, which it has logged, is nil for an orderly end.
func (h *Host) ServeConn(ctx context.Context, conn net.Conn) error {
	defer conn.Close()
	logger := h.options.Logger.With(zap.Stringer("client", conn.RemoteAddr()))
	t, err := h.upgrade(ctx, conn)
	if err != nil {
		level := zap.InfoLevel
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || ctx.Err() != nil {
			level = zap.DebugLevel // a health probe
		} else {
			h.options.Observer.Refused(refusalReason(err))
		}
		logger.Log(level, "client refused", zap.Error(err))
		return err
	}
	return h.serve(ctx, t, logger)
}

// ServeStream is ServeConn for a client at the other end of a byte stream, such
// as standard input and output, with a message on each line and no token.
// Closing the stream must make its Read and Write return.
func (h *Host) ServeStream(ctx context.Context, stream io.ReadWriteCloser) error {
	return h.serve(ctx, transport.Lines(stream, 0), h.options.Logger.With(zap.String("client", "stdio")))
}

func (h *Host) upgrade(ctx context.Context, conn net.Conn) (transport.Transport, error) {
	select {
	case h.handshakes <- struct{}{}:
		defer func() { <-h.handshakes }()
	default:
		return nil, errBusy
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	limits := h.options.Limits
	return transport.Accept(conn, transport.AcceptOptions{
		TLS: h.options.TLS, Timeout: limits.ConnectTimeout, Keepalive: limits.Keepalive, Admit: h.admit,
	})
}

func (h *Host) admit(r *http.Request) *transport.Refusal {
	for _, origin := range r.Header.Values("Origin") {
		listed := func(allowed string) bool { return strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin) }
		if !slices.ContainsFunc(h.options.AllowOrigins, listed) {
			return &transport.Refusal{Status: http.StatusForbidden, Reason: "this Origin is not in the host's --allow-origin"}
		}
	}
	if !h.options.Gate.Admit(presentedToken(r)) {
		return &transport.Refusal{Status: http.StatusUnauthorized, Reason: "wrong or missing token: send it as ?tkn= or as a bearer token"}
	}
	return nil
}

// presentedToken prefers the protocol's own place for it, since a proxy on the way
// may use the header for credentials of its own.
func presentedToken(r *http.Request) string {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token := r.URL.Query().Get("tkn"); token != "" || !strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return strings.TrimSpace(bearer)
}
