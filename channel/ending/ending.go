// Package ending keeps a connection that broke from passing for one that finished. Both the
// relay between sockets and the relay into a channel use it.
package ending

import (
	"errors"
	"net"
	"sync/atomic"
)

// ErrReset is what Side.Judge gives for an end of input that was none.
var ErrReset = errors.New("connection reset by peer")

// Side is one of a relay's connections.
type Side struct {
	// Socket is the connection, or what lies under it.
	Socket net.Conn
	shut   atomic.Bool
}

// Shutting comes before a half-close, once every write has succeeded.
func (s *Side) Shutting() { s.shut.Store(true) }

// Judge follows a read that gave io.EOF. The kernel reports a reset only once, so if a write
// has had the error, that is all a read sees. Judge asks the kernel whether the socket is still
// connected. It is not sure if there is no socket to ask about.
func (s *Side) Judge() (sure bool, err error) {
	connected, sure := isConnected(s.Socket)
	if sure && !connected && !s.shut.Load() {
		return true, ErrReset
	}
	return sure, nil
}

// ResetOnClose sets whether closing conn resets it, even if it is the kernel that closes it for
// a process that has died.
func ResetOnClose(conn net.Conn, reset bool) {
	linger := -1
	if reset {
		linger = 0
	}
	if socket, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = socket.SetLinger(linger) // fails only once it is closed
	}
}

// Abort closes a socket or a channel so that its peer does not take what it has for complete.
func Abort(conn net.Conn) {
	ResetOnClose(conn, true)
	if channel, ok := conn.(interface{ Reset() }); ok {
		channel.Reset()
	}
	_ = conn.Close()
}
