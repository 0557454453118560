package channel

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/txco/txco/channel/internal/transport"
)

var (
	bearerChallenge = regexp.MustCompile(`(?i)(^|,)\s*bearer(\s|,|$)`)
	basicChallenge  = regexp.MustCompile(`(?i)(^|,)\s*basic(\s|,|$)`)
)

// credentials are what a Client's handshake shows and trusts.
type credentials struct {
	token string
	tls   *tls.Config
}

// upgrade opens a WebSocket. The token goes as a bearer, since proxies log a query.
// Other vendors' hosts read only the query, so it goes there after a refusal,
// unless this host is known to read the header.
func (c *Client) upgrade(ctx context.Context, with credentials) (transport.Transport, error) {
	options := transport.DialOptions{Token: with.token, TLS: with.tls, Keepalive: c.options.Limits.Keepalive}
	t, _, err := transport.Dial(ctx, c.url, options)
	refusal, refused := errors.AsType[*transport.Refusal](err)
	if err == nil || refused && bearerChallenge.MatchString(refusal.Challenge) {
		c.readsBearer = true
	}
	if refused && with.token != "" && !c.readsBearer && deniesAccess(refusal) && !basicChallenge.MatchString(refusal.Challenge) {
		options.InQuery = true
		t, _, err = transport.Dial(ctx, c.url, options)
		refusal, refused = errors.AsType[*transport.Refusal](err)
	}
	if refused {
		return nil, c.explain(refusal)
	}
	return t, err
}

func deniesAccess(r *transport.Refusal) bool {
	return !r.Bare && (r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden)
}

// explain says whose refusal it is likely to be, and so what to change.
func (c *Client) explain(r *transport.Refusal) error {
	challenged := r.Status == http.StatusUnauthorized && bearerChallenge.MatchString(r.Challenge)
	switch {
	case r.Bare || r.Status == http.StatusTooManyRequests:
		return fmt.Errorf("the host takes no client for now (%w)", r)
	case deniesAccess(r) && c.wasConnected && !challenged:
		return fmt.Errorf("access is now denied (%w), by the host or by a proxy in front of it", r)
	case deniesAccess(r) && !challenged && basicChallenge.MatchString(r.Challenge):
		return fmt.Errorf("%w (%w): a proxy in front of it asks for a user and password", ErrUnauthorized, r)
	case deniesAccess(r):
		return fmt.Errorf("%w (%w)", ErrUnauthorized, r)
	case r.Status == http.StatusBadGateway || r.Status == http.StatusGatewayTimeout:
		return fmt.Errorf("a proxy in front of the host cannot reach it (%w): check that the host is running, at the address that the proxy has for it", r)
	case r.Status >= http.StatusInternalServerError:
		return fmt.Errorf("the host is not available (%w): its log says why, or that of a proxy in front of it", r)
	}
	return fmt.Errorf("the answer is no WebSocket (%w): check the URL, and that any proxy in front of the host passes on the Upgrade header", r)
}

// isFinal reports whether connecting again with the same credentials cannot help.
func (c *Client) isFinal(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	wrongScheme := errors.Is(err, transport.ErrNoTLS) && !c.wasConnected
	return untrusted || wrongScheme || errors.Is(err, ErrUnauthorized) || errors.Is(err, ErrIncompatible)
}
