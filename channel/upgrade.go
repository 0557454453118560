package channel

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"

	"github.com/txco/txco/channel/hostname"
	"github.com/txco/txco/channel/internal/transport"
	"github.com/txco/txco/channel/trust"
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

// distrusts returns why a host that was trusted under earlier credentials is not under these, or nil.
func (c credentials) distrusts(host []*x509.Certificate) error {
	config := cmp.Or(c.tls, new(tls.Config))
	if len(host) == 0 || config.InsecureSkipVerify {
		return nil
	}
	if err := trust.Verify(host, config.RootCAs, x509.ExtKeyUsageServerAuth); err != nil {
		return fmt.Errorf("the host's certificate is no longer trusted: %w", err)
	}
	return nil
}

// ErrPlainHTTP reports a ws:// URL that leads beyond loopback.
var ErrPlainHTTP = errors.New("ws:// would send the token and the data unencrypted")

// tokenInURLAdvice names the option in each of its forms, since a Client also logs its errors.
const tokenInURLAdvice = "if the host reads its token only from the URL, where proxies may log it, give --token-in-url (;token-in-url for an upstream, TokenInURL in Go)"

// CheckEncrypted returns ErrPlainHTTP if others on the network could overhear a
// connection to target, or else nil.
func CheckEncrypted(target *url.URL) error {
	if target.Scheme == "wss" || hostname.IsLoopback(target.Hostname()) {
		return nil
	}
	return fmt.Errorf("%w to %s", ErrPlainHTTP, target.Hostname())
}

// target parses URL, and checks it against the other options.
func (o *ClientOptions) target() (*url.URL, error) {
	target, err := url.Parse(o.URL)
	if err != nil || target.Scheme != "ws" && target.Scheme != "wss" || target.Host == "" {
		return nil, errors.New("the host's URL must look like ws://host:8765 or wss://host:8765")
	}
	if target.User != nil && o.Token != "" && !o.TokenInURL {
		return nil, errors.New("the host's URL has a user and password, which cannot be sent: the token takes their header\nremove them from the URL or, for a proxy that needs them, give --token-in-url (TokenInURL in Go)")
	}
	if err := CheckEncrypted(target); err != nil && !o.AllowPlainHTTP {
		return nil, fmt.Errorf("%w; use wss://, or set AllowPlainHTTP", err)
	}
	return target, nil
}

// upgrade opens a WebSocket, and returns the host's certificates if it has any.
func (c *Client) upgrade(ctx context.Context, with credentials) (transport.Transport, []*x509.Certificate, error) {
	t, answer, err := transport.Dial(ctx, c.url, transport.DialOptions{
		Token: with.token, InQuery: c.options.TokenInURL, TLS: with.tls, Keepalive: c.options.Limits.Keepalive,
	})
	if refusal, refused := errors.AsType[*transport.Refusal](err); refused {
		return nil, nil, c.explain(refusal, with)
	}
	return t, answer.Certificates, err
}

func deniesAccess(r *transport.Refusal) bool {
	return !r.Bare && (r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden)
}

// explain says whose refusal it is likely to be, and so what to change.
func (c *Client) explain(r *transport.Refusal, shown credentials) error {
	challenged := r.Status == http.StatusUnauthorized && bearerChallenge.MatchString(r.Challenge)
	switch {
	case r.Bare || r.Status == http.StatusTooManyRequests:
		return fmt.Errorf("the host takes no client for now (%w)", r)
	case deniesAccess(r) && c.wasConnected && !challenged:
		return fmt.Errorf("access is now denied (%w), by the host or by a proxy in front of it", r)
	case deniesAccess(r) && !challenged && basicChallenge.MatchString(r.Challenge):
		return fmt.Errorf("%w (%w): a proxy in front of it asks for a user and password", ErrUnauthorized, r)
	case deniesAccess(r) && !bearerChallenge.MatchString(r.Challenge) && shown.token != "" && !c.options.TokenInURL:
		return fmt.Errorf("%w (%w), or a proxy in front of it did; %s", ErrUnauthorized, r, tokenInURLAdvice)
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
