package channel

import (
	"io"
	"net"
	"time"

	"github.com/txco/txco/channel/internal/mux"
)

// ErrReset matches the error of a Conn that ended without its data being
// complete: either side reset it, or the AHP connection was lost.
var ErrReset = mux.ErrReset

// Conn is a TCP connection that a host has made for a Client. It behaves as a
// net.TCPConn does, and is as safe for concurrent use.
type Conn struct {
	stream        *mux.Stream
	local, remote addr
}

var _ net.Conn = (*Conn)(nil)

// Read returns io.EOF only if the destination ended its direction in good order.
func (c *Conn) Read(p []byte) (int, error) { return c.stream.Read(p) }

// Write waits while the channel's window is full.
func (c *Conn) Write(p []byte) (int, error) { return c.stream.Write(p) }

// WriteTo implements io.WriterTo, and spares io.Copy a copy.
func (c *Conn) WriteTo(w io.Writer) (int64, error) { return c.stream.WriteTo(w) }

// CloseWrite ends the direction to the destination, after what has been written.
func (c *Conn) CloseWrite() error { return c.stream.CloseWrite() }

// Close returns at once, and what has been written is still delivered. If data
// from the destination is unread or arrives later, the connection is reset.
func (c *Conn) Close() error { return c.stream.Close() }

// Reset aborts the connection, so that the destination does not take what it has
// received for complete.
func (c *Conn) Reset() { c.stream.Reset(&mux.Ending{Reason: mux.Aborted}) }

// Ended reports whether the connection has finished, or has been reset.
func (c *Conn) Ended() bool { return c.stream.Ended().Err() != nil }

// Join carries bytes both ways between c and conn until both directions have
// ended, and closes both. It passes on a half-close if conn has CloseWrite, and a
// reset if conn has SetLinger. It takes over conn's read deadline. The error is nil
// if both directions ended in good order, or if a reset only followed the closing
// alert of a TLS session between the two.
func (c *Conn) Join(conn net.Conn) error {
	defer c.Close()
	return c.stream.Join(conn)
}

// LocalAddr returns the channel's URI.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns the destination as it was asked for.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error { return c.stream.SetDeadlines(t, true, true) }

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.stream.SetDeadlines(t, true, false) }

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.stream.SetDeadlines(t, false, true) }

type addr string

func (addr) Network() string  { return "ahp" }
func (a addr) String() string { return string(a) }
