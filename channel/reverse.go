package channel

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"go.uber.org/zap"

	"github.com/txco/txco/channel/internal/transport"
	"github.com/txco/txco/channel/internal/wire"
)

// A host that cannot be reached may open the WebSocket itself, with Host.Offer, to an HTTP
// server that calls AcceptHost. From then on the messages are the usual ones.

// OfferOptions say where a Host offers itself.
type OfferOptions struct {
	// URL is ws:// or wss://. The environment's proxies apply as in ClientOptions.
	URL *url.URL
	// AllowPlainHTTP is as in ClientOptions.
	AllowPlainHTTP bool
	// Token is sent as a bearer, beside Header.
	Token  string
	Header http.Header
	// TLS may be nil, to trust the system's roots.
	TLS *tls.Config
	// OnAccepted, if not nil, is given the header of the server's answer.
	OnAccepted func(http.Header)
	// OnDial, if not nil, is told of each channel's destination, and why it was not reached.
	OnDial func(address string, err error)
	// OnRelink, if not nil, is called when the server asks for a new link with RemoteHost.Relink,
	// at most once. It must not wait. This Offer goes on serving the channels that are open.
	OnRelink func()
}

// RefusedError is an HTTP answer in place of the upgrade.
type RefusedError struct {
	Status int
	Header http.Header
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("HTTP %d: %s", e.Status, http.StatusText(e.Status))
}

// ErrDismissed reports that the server has called RemoteHost.Dismiss. Its reason follows.
var ErrDismissed = errors.New("the server ended the link")

// ErrNoTLS reports a wss:// URL whose port answers without TLS.
var ErrNoTLS = transport.ErrNoTLS

// Offer connects to a server, and serves it until it leaves or ctx ends. The error is nil for
// an orderly end.
func (h *Host) Offer(ctx context.Context, options OfferOptions) error {
	if err := CheckEncrypted(options.URL); err != nil && !options.AllowPlainHTTP {
		return fmt.Errorf("%w; use wss://, or set AllowPlainHTTP", err)
	}
	limits := h.options.Limits
	opening, cancel := context.WithTimeout(ctx, limits.ConnectTimeout)
	defer cancel()
	t, answer, err := transport.Dial(opening, *options.URL, transport.DialOptions{
		Token: options.Token, Header: options.Header, TLS: options.TLS, Keepalive: limits.Keepalive,
	})
	if refusal, ok := errors.AsType[*transport.Refusal](err); ok {
		return &RefusedError{refusal.Status, refusal.Header}
	}
	if err != nil {
		return err
	}
	if options.OnAccepted != nil {
		options.OnAccepted(answer.Header)
	}
	dial := func(ctx context.Context, host string, port uint16) (net.Conn, error) {
		conn, err := h.conn.Dial(ctx, host, port)
		if options.OnDial != nil {
			options.OnDial(net.JoinHostPort(host, strconv.Itoa(int(port))), err)
		}
		return conn, err
	}
	logger := h.conn.Logger.With(zap.String("client", options.URL.Host))
	err = h.serve(ctx, t, ConnOptions{Dial: dial, Memory: h.conn.Memory, Logger: logger, onRelink: options.OnRelink})
	if dismissal, ok := errors.AsType[*transport.Dismissal](err); ok {
		return fmt.Errorf("%w: %s", ErrDismissed, dismissal.Reason)
	}
	return err
}

// AcceptOptions configures AcceptHost.
type AcceptOptions struct {
	Limits Limits
	// Memory, if not nil, bounds what the host's channels hold together with others.
	Memory Memory
	// Version is told to the host.
	Version string
	// OnEnd, if not nil, is called once the link is over, with why. It is not called if AcceptHost fails.
	OnEnd func(error)
}

// RemoteHost is a host that has offered itself. It is safe for concurrent use.
type RemoteHost struct {
	link   *clientLink
	socket *transport.WebSocket
}

// AcceptHost upgrades a request from Host.Offer, which the caller has admitted, and takes its
// connection from the HTTP server. It has answered the request even if it fails. The link lasts
// until the host leaves, or Dismiss: ctx covers only the handshake.
func AcceptHost(ctx context.Context, w http.ResponseWriter, r *http.Request, options AcceptOptions) (*RemoteHost, error) {
	limits, err := options.Limits.complete()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return nil, err
	}
	socket, err := transport.Upgrade(w, r, limits.Keepalive, options.Memory)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, limits.ConnectTimeout)
	defer cancel()
	link, err := openLink(ctx, socket, limits, options.Memory, options.Version)
	if err != nil {
		return nil, err
	}
	if options.OnEnd != nil {
		context.AfterFunc(link.ended, func() { options.OnEnd(link.cause()) })
	}
	return &RemoteHost{link, socket}, nil
}

// Dial has the host connect to address.
func (h *RemoteHost) Dial(ctx context.Context, address string) (*Conn, error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	return h.link.dial(ctx, host, port)
}

// Conns returns how many channels are open.
func (h *RemoteHost) Conns() int { return h.link.Live() }

// Relink asks the host to offer itself again, and to keep this link for its open channels.
// The error is ErrIncompatible if the host cannot: it will come back only once this link has ended.
func (h *RemoteHost) Relink(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, h.link.limits.ConnectTimeout)
	defer cancel()
	return h.link.call(ctx, wire.Relink, channelParams{wire.Root}, func(wire.Value) error { return nil })
}

// Shutdown ends the link once its channels have ended, or ctx has, and lets their last data
// arrive first. The caller must have stopped dialing.
func (h *RemoteHost) Shutdown(ctx context.Context) error {
	h.link.AwaitIdle(ctx)
	return h.link.leave()
}

// Dismiss begins to end the link, and returns at once. With a reason, which is a short line of
// ASCII, the host's Offer fails with ErrDismissed.
func (h *RemoteHost) Dismiss(reason string) {
	h.socket.Dismiss(reason)
	h.link.Close(errors.New(cmp.Or(reason, "this end closed the link")))
}
