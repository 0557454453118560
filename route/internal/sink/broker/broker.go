// Package broker has what the sinks for MQTT and Kafka have in common.
package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/value"
)

// Dial connects to "host:port" as the sink's egress policy allows, and if secure, verifies that host by TLS.
func Dial(ctx context.Context, c *sink.Config, address string, secure bool) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	conn, err := c.Dial(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to the broker at %s: %w", address, err)
	}
	if !secure {
		return conn, nil
	}
	config := c.TLS.Clone()
	config.ServerName = host
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		fix := "check that this port speaks TLS, and whether it wants secrets.client_cert"
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			fix = "use a name that is in its certificate, and put a private CA in secrets.ca"
		}
		return nil, fmt.Errorf("TLS with the broker at %s failed; %s: %w", address, fix, err)
	}
	return tlsConn{secured}, nil
}

// tlsConn closes at once. A tls.Conn would wait seconds for a stalled peer to take its closing alert.
type tlsConn struct{ *tls.Conn }

func (c tlsConn) Close() error { return c.NetConn().Close() }

// Parse returns a record's value. Its error is a Refusal.
func Parse(record stream.Record) (value.Value, error) {
	v, err := value.Heap.ParseStored(string(record.Value))
	if err != nil {
		return v, sink.Refuse("the record cannot be read: %v", err)
	}
	return v, nil
}
