package listener

import (
	"cmp"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/held"
)

// transport is what the head needs of a client's socket.
type transport interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

// MemoryConn is a connection that no socket carries, as when rules are tried.
type MemoryConn struct {
	// Conn must obey SetReadDeadline. Its addresses are *net.TCPAddr.
	Conn net.Conn
	// ID is the connection's, in hex digits.
	ID string
	// Now is as in tcp.RoutedConn.
	Now func() time.Time
	// Handler is as in Spec.
	Handler string
	// TLS is what rules are told of a handshake, though none is made. If it is not
	// Enabled, the verdict "starttls" enables it.
	TLS route.TLS
}

// ServeMemory takes a connection through the life cycle of one that the listener
// "default" has accepted, and returns when it has ended. The error is that of its
// close line. The Server need not have any Specs, or be serving.
func (s *Server) ServeMemory(m MemoryConn) error {
	l, err := s.newListener(Spec{Addr: "localhost:0", Handler: m.Handler}.withDefaults())
	if err != nil {
		return err
	}
	l.spec.StartTLS, l.now = !m.TLS.Enabled, m.Now
	l.secure = func(c *conn) (net.Conn, route.TLS, error) {
		observed := m.TLS
		observed.Enabled, observed.Version = true, cmp.Or(observed.Version, "TLS 1.3")
		return c.stream.socket, observed, nil
	}
	c := newConn(l, socketless{m.Conn})
	c.id = m.ID
	var tracked bool
	tracked, c.err = s.roster.add(c, held.Plenty)
	if tracked {
		c.serve()
	}
	return c.err
}

// socketless is a transport with no socket options. It does not linger, and no
// handshake needs a deadline, so the only deadlines are its handler's.
type socketless struct{ net.Conn }

func (socketless) SyscallConn() (syscall.RawConn, error) { return nil, errors.ErrUnsupported }
func (socketless) CloseWrite() error                     { return nil }
func (socketless) SetLinger(int) error                   { return nil }
func (socketless) SetDeadline(time.Time) error           { return nil }
