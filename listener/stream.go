package listener

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/channel/ending"
	"github.com/txco/txco/listener/socket"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
)

// longAgo is a deadline that fails a blocked call at once.
var longAgo = time.Unix(1, 0)

// stream is the net.Conn that a handler is given. It meters the bytes, and lets
// the head overrule the handler's deadlines.
type stream struct {
	socket transport
	meter  meter

	session atomic.Pointer[route.Session] // nil until routed

	// Fixed before a handler sees the stream.
	client, local netip.AddrPort
	conn          net.Conn     // socket, or TLS over it; nil until start
	observer      WorkObserver // may be nil

	// The reader's.
	receiver receiver // chosen on first use
	replay   []byte   // read ahead by the head, and still to be delivered

	counting         sync.Mutex // makes one step of metering bytes and adding them to the totals
	countedElsewhere bool       // whether a stand-in adds them

	long atomic.Pointer[sustained] // nil outside Sustain

	// Set under mu, which orders them with the deadlines that they imply.
	stopped  atomic.Pointer[error] // why reads fail
	draining atomic.Bool
	ended    atomic.Bool

	gone atomic.Bool // whether the socket has gone over with its relay

	listening atomic.Bool // whether mail may cut the read in progress short

	unread atomic.Int32 // bytes that were waiting when the head closed the socket

	writers atomic.Int32 // calls in progress that may write to conn

	mu                sync.Mutex
	readErr, writeErr error     // the latest of each
	deadline          time.Time // for reads, as the handler set it
	writeDeadline     time.Time // likewise
}

// streamEnd is what went wrong on a stream. Any error may be nil.
type streamEnd struct {
	read, write error
	stopped     error // why the head stopped reading
	draining    bool
	broken      bool // whether the end must not pass for a clean one, as when a reply was cut short
}

// eof returns io.EOF if the client finished sending, or else nil.
func (t streamEnd) eof() error {
	if errors.Is(t.read, io.EOF) {
		return io.EOF
	}
	return nil
}

// start ends the handshake and its deadline, and reports whether shutdown began
// in the meantime.
//
// A client may take an orderly close for an acknowledgement. So from here on, a close that nobody
// has decided on, as when the process is killed, is a reset.
func (s *stream) start(conn net.Conn) (draining bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn = conn
	ending.ResetOnClose(s.socket, true)
	_ = s.socket.SetDeadline(time.Time{})
	return s.draining.Load()
}

// isSecured reports whether TLS ends in this process.
func (s *stream) isSecured() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, secured := s.conn.(*tls.Conn)
	return secured
}

func (s *stream) Read(p []byte) (int, error) {
	if why := s.stopped.Load(); why != nil {
		return 0, *why
	}
	if len(s.replay) > 0 {
		n := copy(p, s.replayed(len(p)))
		return n, s.noteRead(n, nil)
	}
	n, err := s.conn.Read(p)
	return n, s.noteRead(n, err)
}

// receive waits for input, and lends it until the next call. The caller must noteRead.
func (s *stream) receive() (data []byte, err error) {
	if s.receiver == nil {
		s.receiver = newReceiver(s.conn)
	}
	switch why := s.stopped.Load(); {
	case why != nil:
		return nil, *why
	case len(s.replay) > 0:
		return s.replayed(len(s.replay)), nil
	}
	return s.receiver.receive()
}

// noteRead accounts for a read, and returns what to tell the reader.
func (s *stream) noteRead(n int, err error) error {
	s.count(int64(n), 0)
	if err != nil {
		return s.readFailed(err)
	}
	return nil
}

// replayed takes up to n bytes of what the head has read ahead.
func (s *stream) replayed(n int) []byte {
	data := s.replay[:min(n, len(s.replay))]
	s.replay = s.replay[len(data):]
	if len(s.replay) == 0 {
		s.replay = nil
	}
	return data
}

// count meters bytes that have come from the client, and gone to it.
func (s *stream) count(in, out int64) {
	s.counting.Lock()
	defer s.counting.Unlock()
	s.meter.in.Add(in)
	s.meter.out.Add(out)
	s.billIfDue()
	if s.countedElsewhere {
		return
	}
	if session := s.session.Load(); session != nil {
		session.Moved(in, out)
	}
	if s.observer != nil {
		s.observer.Moved(in, out)
	}
}

// readFailed returns what to tell the reader: if the head cut the read short,
// its reason for that.
func (s *stream) readFailed(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if why := s.stopped.Load(); why != nil {
		return *why
	}
	s.readErr = err
	return err
}

// renewGrace gives each write during shutdown its own time, since a slow run's
// reply starts late.
func (s *stream) renewGrace() {
	if s.draining.Load() {
		_ = s.socket.SetWriteDeadline(time.Now().Add(drainGrace))
	}
}

func (s *stream) Write(p []byte) (int, error) {
	s.renewGrace()
	s.writers.Add(1)
	n, err := s.conn.Write(p)
	s.writers.Add(-1)
	s.count(0, int64(n))
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.writeErr = err
	}
	return n, err
}

// CloseWrite tells the client that nothing more will be sent.
func (s *stream) CloseWrite() error {
	if _, ok := s.conn.(*tls.Conn); !ok {
		return s.socket.CloseWrite()
	}
	err := s.endTLS()
	if err == nil {
		_ = s.socket.CloseWrite() // the client may have taken the alert for the end, and left
	}
	return err
}

// endTLS sends the closing alert, if the stream has TLS. A later call repeats how that went.
func (s *stream) endTLS() error {
	conn, ok := s.conn.(*tls.Conn)
	if !ok {
		return nil
	}
	s.renewGrace()
	s.writers.Add(1)
	defer s.writers.Add(-1)
	return conn.CloseWrite()
}

func (s *stream) Close() error {
	if session := s.session.Load(); session != nil && session.Pending() != nil {
		return s.socket.Close() // which is a reset, with no closing alert
	}
	ending.ResetOnClose(s.socket, false)
	if _, ok := s.conn.(*tls.Conn); ok {
		_ = s.socket.SetWriteDeadline(time.Now().Add(lingerTimeout)) // for the alert
	}
	s.writers.Add(1)
	defer s.writers.Add(-1)
	return s.conn.Close()
}

// Control lets a handler set options on the client's socket. Unlike SyscallConn,
// it does not invite package io to read and write past the meter.
func (s *stream) Control(use func(fd uintptr)) error {
	return socket.Control(s.socket, func(fd int) { use(uintptr(fd)) })
}

func (s *stream) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(s.local) }
func (s *stream) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(s.client) }

func (s *stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

func (s *stream) SetReadDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped.Load() != nil {
		return nil
	}
	s.deadline = t
	return s.socket.SetReadDeadline(t)
}

func (s *stream) SetWriteDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeDeadline = t
	return s.applyWriteDeadlineLocked(t)
}

func (s *stream) applyWriteDeadlineLocked(t time.Time) error {
	if s.draining.Load() {
		return nil
	}
	return s.socket.SetWriteDeadline(t)
}

// stopReading fails every read with why, from a blocked one onwards. The first
// reason stands.
func (s *stream) stopReading(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopReadingLocked(why)
}

func (s *stream) stopReadingLocked(why error) {
	if s.stopped.CompareAndSwap(nil, &why) {
		s.interrupt(why)
	}
}

// interrupt ends a blocked read, and the work of a sustained stream.
func (s *stream) interrupt(why error) {
	if long := s.long.Load(); long != nil {
		long.cancel(why)
	}
	_ = s.socket.SetReadDeadline(longAgo)
}

// reset closes the socket so that the client sees an error.
func (s *stream) reset() {
	if s.gone.Load() {
		return
	}
	s.countUnread()
	ending.ResetOnClose(s.socket, true)
	_ = s.socket.Close()
}

// countUnread returns the input that is waiting, or was when the socket was closed.
func (s *stream) countUnread() int {
	if n := waiting(s.socket); n > 0 {
		s.unread.Store(int32(n))
	}
	return int(s.unread.Load())
}

// drain stops reading and hurries writing. A handshake gets a moment to finish,
// so that its client can be told why it is refused.
func (s *stream) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining.Store(true)
	grace := time.Now().Add(drainGrace)
	if s.conn == nil {
		_ = s.socket.SetDeadline(grace)
		return
	}
	s.stopReadingLocked(tcp.ErrShutdown)
	_ = s.socket.SetWriteDeadline(grace)
}

// kill stops reading, and resets the socket if that does not end the connection
// soon. It reports false if the stream has ended or been killed already.
func (s *stream) kill(why error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended.Load() || s.killed() {
		return false
	}
	s.stopped.Store(&why) // over any earlier reason, which has not sufficed
	s.interrupt(why)
	time.AfterFunc(killGrace, func() {
		if !s.ended.Swap(true) {
			s.reset()
		}
	})
	return true
}

func (s *stream) killed() bool {
	why := s.stopped.Load()
	return why != nil && errors.Is(*why, errKilled)
}

// end takes the stream back from its handler, and returns how it fared.
func (s *stream) end() streamEnd {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := streamEnd{read: s.readErr, write: s.writeErr, draining: s.draining.Load()}
	if why := s.stopped.Load(); why != nil {
		t.stopped = *why
	}
	s.ended.Store(true)
	s.stopReadingLocked(net.ErrClosed)
	return t
}

// hangUp closes an ended stream. Closing a socket that has unread input resets
// it, which can cost the client the last reply, so hangUp half-closes first and
// discards input until the client closes too or lingerTimeout has passed. It
// returns how many bytes it discarded.
func (s *stream) hangUp(t streamEnd) (discarded int64) {
	defer func() { _ = s.socket.Close() }()
	if t.broken || s.conn == nil {
		return 0
	}
	_ = s.socket.SetDeadline(time.Now().Add(lingerTimeout))
	_ = s.CloseWrite() // the handler may have done so
	discarded, _ = io.Copy(io.Discard, s.socket)
	return discarded
}
