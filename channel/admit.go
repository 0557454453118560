package channel

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/txco/txco/channel/internal/transport"
)

// ConnOptions say how a Host treats some of its clients. A nil field changes nothing.
type ConnOptions struct {
	// Admit judges the token of an upgrade request, which is "" if it has none, in place of
	// HostOptions.Token. An *UnavailableError has the client try again, and any other error
	// refuses its token.
	Admit func(token string) error
	// Dial connects each channel, several at once, in place of HostOptions.Allow. An error that
	// matches ErrDenied is a refusal. The client is not told the error's text, unless it is
	// an *UnavailableError.
	Dial   func(ctx context.Context, host string, port uint16) (net.Conn, error)
	Logger *zap.Logger
	// Memory, if not nil, bounds what the client holds together with others. What is left in
	// it when the client has gone is the caller's to give back.
	Memory Memory

	onRelink func() // OfferOptions.OnRelink
}

// Memory is one client's share of a bound on memory. No method may wait.
type Memory interface {
	// Window sets aside from least to most bytes for a channel, or 0 if there is no room.
	Window(least, most int) (granted int, release func())
	// TryGrow takes n bytes for a long message, if it can, and Shrink gives them back.
	TryGrow(n int) bool
	Shrink(n int)
}

// UnavailableError turns a client or a channel away for now, through no fault of
// its token or its destination.
type UnavailableError struct {
	// RateLimited makes the status of a refused upgrade 429 instead of 503.
	RateLimited bool
	// Reason is told to the client.
	Reason string
}

func (e *UnavailableError) Error() string { return e.Reason }

// With returns a Host that serves its clients with other options. It shares h's tokens,
// and h's limit on handshakes.
func (h *Host) With(o ConnOptions) *Host {
	other := *h
	if o.Admit == nil {
		o.Admit = h.conn.Admit
	}
	if o.Dial == nil {
		o.Dial = h.conn.Dial
	}
	o.Logger, o.Memory = cmp.Or(o.Logger, h.conn.Logger), cmp.Or(o.Memory, h.conn.Memory)
	other.conn = o
	return &other
}

// judge returns why a request may not be upgraded, or nil.
func (h *Host) judge(r *http.Request, admit func(token string) error) *transport.Refusal {
	for _, origin := range r.Header.Values("Origin") {
		listed := func(allowed string) bool { return strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin) }
		if !slices.ContainsFunc(h.options.AllowOrigins, listed) {
			return &transport.Refusal{Status: http.StatusForbidden, Reason: "this Origin is not in the host's --allow-origin"}
		}
	}
	err := admit(presentedToken(r))
	unavailable, passing := errors.AsType[*UnavailableError](err)
	switch {
	case err == nil:
		return nil
	case passing && unavailable.RateLimited:
		return &transport.Refusal{Status: http.StatusTooManyRequests, Reason: unavailable.Reason}
	case passing:
		return &transport.Refusal{Status: http.StatusServiceUnavailable, Reason: unavailable.Reason}
	}
	return &transport.Refusal{Status: http.StatusUnauthorized, Reason: "wrong or missing token", Challenge: "Bearer"}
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
