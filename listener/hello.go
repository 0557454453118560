package listener

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/txco/txco/route"
)

// maxHelloBytes bounds a ClientHello with its record headers, however it is cut up.
const maxHelloBytes = 64 << 10

var errHelloSeen = errors.New("the ClientHello has been read")

// peek is peekHello for the connection's client, once it has come to its ClientHello.
func (c *conn) peek() (replay []byte, observed route.TLS, _ error) {
	socket, err := c.awaitTLS()
	if err != nil {
		return nil, observed, err
	}
	return peekHello(socket)
}

// peekHello reads a ClientHello and answers nothing. It returns every byte that
// it has read, for the backend.
func peekHello(socket net.Conn) (replay []byte, observed route.TLS, _ error) {
	var read bytes.Buffer
	in := io.TeeReader(io.LimitReader(socket, maxHelloBytes), &read)
	err := tls.Server(mute{socket, in}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		observed = route.TLS{Enabled: true, SNI: hello.ServerName}
		return nil, errHelloSeen
	}}).Handshake()
	switch {
	case observed.Enabled:
		return read.Bytes(), observed, nil
	case read.Len() == 0 && peerLeft(err):
		return nil, observed, errProbe
	case read.Len() == maxHelloBytes:
		err = fmt.Errorf("the ClientHello is over %d bytes", maxHelloBytes)
	}
	return nil, observed, fmt.Errorf("TLS %w: %w", errHandshake, err)
}

// mute is a connection that keeps crypto/tls's alerts to itself.
type mute struct {
	net.Conn
	in io.Reader
}

func (m mute) Read(p []byte) (int, error) { return m.in.Read(p) }
func (mute) Write(p []byte) (int, error)  { return len(p), nil }
