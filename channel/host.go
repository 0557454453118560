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
	allow      policy.List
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
	return &Host{options, allow, make(chan struct{}, maxHandshakes)}, nil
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
	if h.options.Token == "" || !slices.ContainsFunc(presentedTokens(r), h.isToken) {
		return &transport.Refusal{Status: http.StatusUnauthorized, Reason: "wrong or missing token: send it as ?tkn= or as a bearer token"}
	}
	return nil
}

func presentedTokens(r *http.Request) []string {
	var tokens []string
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		tokens = append(tokens, strings.TrimSpace(token))
	}
	return append(tokens, r.URL.Query().Get("tkn"))
}

// isToken compares digests, so that not even the length shows in the time taken.
func (h *Host) isToken(presented string) bool {
	got, want := sha256.Sum256([]byte(presented)), sha256.Sum256([]byte(h.options.Token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
