package transport

import (
	"errors"
	"io"
	"net"
	"net/http"
)

// readUnending reads for the WebSocket library, which would take the end of its
// input for the end of a message. It must lie above TLS, which has an end of its own.
func readUnending(r io.Reader, p []byte) (int, error) {
	n, err := r.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

type acceptedConn struct{ net.Conn }

func (c acceptedConn) Read(p []byte) (int, error) { return readUnending(c.Conn, p) }

type dialedConn struct{ io.ReadWriteCloser }

func (c dialedConn) Read(p []byte) (int, error) { return readUnending(c.ReadWriteCloser, p) }

// upgrader makes the body of a 101 response a dialedConn.
type upgrader struct{ http.RoundTripper }

func (u upgrader) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := u.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if conn, ok := reply.Body.(io.ReadWriteCloser); ok {
		reply.Body = dialedConn{conn}
	}
	return reply, nil
}
