package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/txco/txco/route"
)

// tlsConfig returns a listener's TLS settings, or nil if it has none. Each
// listener has a Config of its own, and so session ticket keys of its own.
func tlsConfig(spec Spec, opts *Options) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case !spec.TLS:
		return nil, nil
	case spec.SelfSigned && opts.SelfSigned == nil:
		return nil, errors.New(";self-signed needs Options.SelfSigned")
	case spec.SelfSigned:
		config.Certificates = []tls.Certificate{*opts.SelfSigned}
	case opts.GetCertificate == nil:
		return nil, errors.New(";tls has no source of certificates; for development, use ;self-signed")
	default:
		config.GetCertificate = opts.GetCertificate
	}
	return config, nil
}

// handshake ends TLS on socket, within the deadline that it already has.
func handshake(ctx context.Context, socket net.Conn, config *tls.Config) (net.Conn, route.TLS, error) {
	conn := tls.Server(socket, config)
	if err := conn.HandshakeContext(ctx); peerLeft(err) {
		return nil, route.TLS{}, errProbe
	} else if err != nil {
		return nil, route.TLS{}, fmt.Errorf("TLS %w: %w", errHandshake, err)
	}
	state := conn.ConnectionState()
	return conn, route.TLS{
		Enabled: true,
		SNI:     state.ServerName,
		ALPN:    state.NegotiatedProtocol,
		Version: tls.VersionName(state.Version),
	}, nil
}
