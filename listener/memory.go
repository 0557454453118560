package listener

import (
	"cmp"
	"encoding/json"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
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
	// Clock is that of the idle timeout and of Conn's read deadline.
	Clock processor.Clock
	// Busy is given 1 when the node has work to do on the connection besides reading, and -1 when
	// it has done that.
	Busy func(delta int)
	// Handler is as in Spec.
	Handler string
	// TLS is what rules are told of a handshake, though none is made. If it is not
	// Enabled, the verdict "starttls" enables it.
	TLS route.TLS
	// Standing is as in route.Conn.
	Standing json.RawMessage
}

// ServeMemory takes a connection through the life cycle of one that the listener
// "default" has accepted, and returns when it has ended. The error is that of its
// close line. The Server need not have any Specs, or be serving.
func (s *Server) ServeMemory(m MemoryConn) error {
	l, err := s.newListener(Spec{Addr: "localhost:0", Handler: m.Handler}.withDefaults(), m.Clock)
	if err != nil {
		return err
	}
	l.spec.StartTLS, l.lines.Busy, l.ended = !m.TLS.Enabled, m.Busy, make(chan error, 1)
	l.standing = m.Standing
	l.secure = func(c *conn) (net.Conn, route.TLS, error) {
		observed := m.TLS
		observed.Enabled, observed.Version = true, cmp.Or(observed.Version, "TLS 1.3")
		return c.stream.socket, observed, nil
	}
	c := newConn(l, socketless{m.Conn})
	c.id = m.ID
	var tracked bool
	tracked, c.err = s.roster.add(c, held.Plenty)
	if !tracked {
		return c.err
	}
	if l.handler == nil { // which reads from before its connect run
		m.Busy(1)
	}
	c.serve()
	if l.handler == nil {
		m.Busy(-1)
	}
	return <-l.ended
}

// socketless is a transport with no socket options. It does not linger, and no
// handshake needs a deadline, so the only deadlines are its handler's.
type socketless struct{ net.Conn }

func (socketless) SyscallConn() (syscall.RawConn, error) { return nil, errors.ErrUnsupported }
func (socketless) CloseWrite() error                     { return nil }
func (socketless) SetLinger(int) error                   { return nil }
func (socketless) SetDeadline(time.Time) error           { return nil }
