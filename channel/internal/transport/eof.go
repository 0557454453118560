package transport

import (
	"errors"
	"io"
	"net"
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

type dialedConn struct {
	in io.Reader
	io.WriteCloser
}

func (c dialedConn) Read(p []byte) (int, error) { return readUnending(c.in, p) }
