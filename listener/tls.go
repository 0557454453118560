package listener

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/txco/txco/channel/trust"
	"github.com/txco/txco/route"
)

// challengeProtocol is all that a CA offers when it checks a name by TLS-ALPN-01.
const challengeProtocol = "acme-tls/1"

// tlsConfig returns a listener's TLS settings, or nil if it has none. Each
// listener has a Config of its own, and so session ticket keys of its own.
func tlsConfig(spec Spec, opts *Options) (_ *tls.Config, err error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: spec.ALPN}
	if spec.Postgres {
		config.NextProtos = []string{postgresProtocol}
	}
	switch {
	case !spec.TLS:
		return nil, nil
	case spec.SelfSigned && opts.GetSelfSigned == nil:
		return nil, errors.New(";self-signed needs Options.GetSelfSigned")
	case spec.SelfSigned:
		config.GetCertificate = opts.GetSelfSigned
	case opts.GetCertificate == nil:
		return nil, errors.New(";tls has no source of certificates; for development, use ;self-signed")
	default:
		config.GetCertificate = opts.GetCertificate
		answerChallenges(config)
	}
	if spec.ClientCA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs, err = readClientCAs(spec.ClientCA)
	}
	return config, err
}

// ReloadClientCAs reads each listener's ClientCA again, and ends the connections
// whose certificates it no longer vouches for. A listener whose file is broken keeps
// the authorities that it had.
func (s *Server) ReloadClientCAs() error {
	var errs []error
	for _, l := range s.listeners {
		if l.spec.ClientCA == "" {
			continue
		}
		config, err := tlsConfig(l.spec, &s.opts)
		if err != nil {
			errs = append(errs, fmt.Errorf("listener %q: %w", l.spec.Name, err))
		} else if !config.ClientCAs.Equal(l.tls.Load().ClientCAs) {
			// Its ticket keys are new too, so no session outlives the authority that admitted it.
			l.tls.Store(config)
			l.endDistrusted(config.ClientCAs)
		}
	}
	return errors.Join(errs...)
}

func (l *listener) endDistrusted(authorities *x509.CertPool) {
	for _, c := range l.server.roster.list() {
		if c.listener == l && c.isDistrusted(authorities) {
			c.kill(errRevoked)
		}
	}
}

// isDistrusted reports whether the client has shown a certificate from none of the authorities.
func (c *conn) isDistrusted(authorities *x509.CertPool) bool {
	chain := c.certificates.Load()
	return chain != nil && trust.Verify(*chain, authorities, x509.ExtKeyUsageClientAuth) != nil
}

// answerChallenges gives a CA's hello settings of its own. It is asked for no
// certificate, so it must get no ticket, and handshake lets it no further.
func answerChallenges(config *tls.Config) {
	challenge := &tls.Config{
		MinVersion:             config.MinVersion,
		GetCertificate:         config.GetCertificate,
		NextProtos:             []string{challengeProtocol},
		SessionTicketsDisabled: true,
	}
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Equal(hello.SupportedProtos, challenge.NextProtos) {
			return challenge, nil
		}
		return nil, nil
	}
}

func readClientCAs(file string) (*x509.CertPool, error) {
	text, err := os.ReadFile(file)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, fmt.Errorf(";client-ca: %w", err)
	}
	text = bytes.ReplaceAll(text, []byte("\ufeff"), nil) // files that were joined may each have brought one
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf(";client-ca: %s holds no PEM certificate; give that of the CA that signs the clients'", file)
	}
	if isCutShort(text) {
		return nil, fmt.Errorf(";client-ca: a PEM block in %s is cut short or damaged; copy it again whole", file)
	}
	return pool, nil
}

// isCutShort reports a block that begins but does not decode, which package pem passes over.
func isCutShort(text []byte) bool {
	begun := bytes.Count(append([]byte("\n"), text...), []byte("\n-----BEGIN "))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		begun--
	}
	return begun > 0
}

// underTLS keeps crypto/tls from setting write deadlines. It would give its closing
// alert five seconds, and so fail a complete reply that the client is slow to take.
type underTLS struct {
	net.Conn
	owner   *conn       // nil during the handshake
	drained atomic.Bool // whether a read has come to the end of the socket
}

func (*underTLS) SetWriteDeadline(time.Time) error { return nil }

func (u *underTLS) Write(p []byte) (int, error) {
	if c := u.owner; c != nil && c.stream.writers.Load() == 0 {
		return c.stream.writeDuringRead(p, c.listener.server.opts.RespTimeout)
	}
	return u.Conn.Write(p)
}

// writeDuringRead sends what crypto/tls says of its own accord, such as its answer to a request for
// new keys. That needs a deadline of its own: the last write's may have passed, or there may be none.
func (s *stream) writeDuringRead(p []byte, timeout time.Duration) (int, error) {
	s.mu.Lock()
	_ = s.applyWriteDeadlineLocked(deadline(timeout)) // on a closed socket, the write will say so
	s.mu.Unlock()
	s.renewGrace()
	n, err := s.socket.Write(p)

	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.applyWriteDeadlineLocked(s.writeDeadline)
	if errors.Is(err, os.ErrDeadlineExceeded) { // crypto/tls would read on, and wait as long for each further request
		s.writeErr = err
		s.stopReadingLocked(err)
		s.reset()
	}
	return n, err
}

func (u *underTLS) Read(p []byte) (int, error) {
	n, err := u.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		u.drained.Store(true)
	}
	return n, err
}

// sentCloseNotify reports whether the client's input has ended with TLS's closing alert.
// crypto/tls gives the same io.EOF for a socket that ends between two records.
func (s *stream) sentCloseNotify() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	secured, ok := s.conn.(*tls.Conn)
	return ok && errors.Is(s.readErr, io.EOF) && !secured.NetConn().(*underTLS).drained.Load()
}

// handshake ends TLS on the socket, within the deadline that it already has.
func (c *conn) handshake() (net.Conn, route.TLS, error) {
	socket, err := c.awaitTLS()
	if err != nil {
		return nil, route.TLS{}, err
	}
	config := c.listener.tls.Load()
	under := &underTLS{Conn: socket}
	conn := tls.Server(under, config)
	if err := conn.HandshakeContext(c.listener.server.ctx); peerLeft(err) {
		return nil, route.TLS{}, errProbe
	} else if err != nil {
		return nil, route.TLS{}, fmt.Errorf("TLS %w: %w", errHandshake, err)
	}
	under.owner = c
	state := conn.ConnectionState()
	if state.NegotiatedProtocol == challengeProtocol {
		return nil, route.TLS{}, errChallenge
	}
	observed := route.TLS{
		Enabled: true,
		SNI:     state.ServerName,
		ALPN:    state.NegotiatedProtocol,
		Version: tls.VersionName(state.Version),
	}
	if len(state.VerifiedChains) > 0 {
		observed.Client = state.VerifiedChains[0][0]
		c.certificates.Store(new(state.PeerCertificates))
	}
	// A reload during the handshake has not seen the certificates.
	if latest := c.listener.tls.Load(); latest != config && c.isDistrusted(latest.ClientCAs) {
		return nil, route.TLS{}, errRevoked
	}
	return conn, observed, nil
}
