package sink

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/internal/txcl"
)

// open opens the Destination, with the secrets as they are now.
func (l *link) open(ctx context.Context) (err error) {
	row := l.row
	c := Config{
		Sink: row.Declared.Sink, ID: row.Tenant + "/" + row.Stack + "/" + row.Declared.Name, UserAgent: l.options.UserAgent,
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return l.options.Egress.Dial(ctx, row.Tenant, address)
		},
		Warn: func(cause string) { l.report("warns: "+l.describe(errors.New(cause)), "") },
	}
	if err := l.reveal(ctx, &c.Sink); err != nil {
		return err
	}
	c.Target, err = targetOf(c.Sink)
	if err != nil {
		return err
	}
	l.secrets = append(l.secrets, secretParts(c)...)
	slices.SortFunc(l.secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	c.TLS, err = tlsOf(c.Secrets)
	if err != nil {
		return err
	}
	open := l.options.Kinds[c.Kind]
	if open == nil {
		return fmt.Errorf("this version of txco has no sink for %s; upgrade every node", c.Kind)
	}
	destination, err := open(c)
	if err == nil {
		l.destination = destination
	}
	return err
}

// reveal puts each secret in place of its name.
func (l *link) reveal(ctx context.Context, s *txcl.Sink) error {
	s.Headers, l.secrets = slices.Clone(s.Headers), nil
	names := []*string{&s.Secrets.URL, &s.Secrets.Password, &s.Secrets.CA, &s.Secrets.ClientCert, &s.Secrets.Sign}
	for i := range s.Headers {
		names = append(names, &s.Headers[i].Secret)
	}
	for _, name := range names {
		if *name == "" {
			continue
		}
		secret, err := l.options.Vault.Reveal(ctx, l.row.Tenant, l.row.Stack, *name)
		if err != nil {
			return err
		}
		*name, l.secrets = secret, append(l.secrets, strings.TrimSpace(secret)) // a header has it trimmed
	}
	for i, h := range s.Headers {
		if h.Secret != "" {
			s.Headers[i].Text = strings.ReplaceAll(h.Text, "{}", h.Secret)
		}
	}
	return nil
}

func targetOf(s txcl.Sink) (*url.URL, error) {
	target, err := url.Parse(cmp.Or(strings.TrimSpace(s.Secrets.URL), s.URL))
	if err != nil || txcl.SinkKind(target.Scheme) != s.Kind || target.Hostname() == "" || mayHavePasswordAsHost(s, target) {
		scheme, _, _ := strings.Cut(s.URL, "://")
		return nil, fmt.Errorf("the secret in secrets.url must be a URL such as %s://USER:PASSWORD@HOST/…, with any @, /, ? or # in the password percent-encoded, and any @ after the host", scheme)
	}
	if s.Secrets.Password != "" {
		target.User = url.UserPassword(target.User.Username(), s.Secrets.Password)
	}
	return target, nil
}

// atAfterHost matches a URL that has a colon before its path, and an @ in its path, query or fragment.
var atAfterHost = regexp.MustCompile(`^[^/]*//[^/?#]*:[^/?#]*[/?#].*@`)

// mayHavePasswordAsHost reports whether a secret URL may be like u:p@ss/word@host, which parses with
// the host "ss". That part of the password would go to the DNS and appear in errors.
func mayHavePasswordAsHost(s txcl.Sink, target *url.URL) bool {
	if s.Kind == "http" && target.User == nil { // as in https://host:8443/users/@me
		return false
	}
	return atAfterHost.MatchString(s.Secrets.URL)
}

// secretParts returns the forms in which a destination might repeat a secret that is in its URL.
func secretParts(c Config) (parts []string) {
	if password, ok := c.Target.User.Password(); ok {
		basic := base64.StdEncoding.EncodeToString([]byte(c.Target.User.Username() + ":" + password))
		parts = append(parts, password, url.QueryEscape(password), basic)
	}
	if c.Secrets.URL == "" {
		return parts
	}
	parts = append(parts, c.Target.RawQuery, c.Target.Query().Get("password"))
	if c.Kind == "http" {
		parts = append(parts, c.Target.Path, c.Target.EscapedPath())
		for _, values := range c.Target.Query() {
			parts = append(parts, values...)
		}
	}
	return parts
}

func tlsOf(secrets txcl.SinkSecrets) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if secrets.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pemOf(secrets.CA)) {
			return nil, errors.New("the secret in secrets.ca must be a certificate in PEM; set it with txco secrets set NAME < ca.pem")
		}
	}
	if secrets.ClientCert != "" {
		pair, err := tls.X509KeyPair(pemOf(secrets.ClientCert), pemOf(secrets.ClientCert))
		if err != nil {
			return nil, errors.New("the secret in secrets.client_cert must be a certificate and its key in PEM; set it with cat cert.pem key.pem | txco secrets set NAME")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// clientCertAlert matches the alerts with which a server refuses a client's certificate, or the lack of one.
// crypto/tls exports no type for them, and in TLS 1.3 they come only with the first read.
var clientCertAlert = regexp.MustCompile(`^remote error: tls: .*(certificate|handshake failure)`)

// describe returns an error as one short line of text, with no secret in it.
func (l *link) describe(err error) string {
	const shortestSecret, longest = 4, 1000
	if dial, ok := errors.AsType[*net.OpError](err); ok && errors.Is(dial, egress.ErrDenied) {
		err = dial // without the advice to check the destination, which is not at fault
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && clientCertAlert.MatchString(alert.Error()) {
		err = fmt.Errorf("the destination refused the TLS handshake; if it wants a client certificate, put one that it trusts in secrets.client_cert: %w", alert)
	}
	text := err.Error()
	for _, secret := range l.secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "[REDACTED]")
		}
	}
	if len(text) > longest {
		text = text[:longest] + "…"
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

// pemOf drops byte-order marks, which would hide a block. Files that were joined may each have brought one.
func pemOf(secret string) []byte { return []byte(strings.ReplaceAll(secret, "\ufeff", "")) }
