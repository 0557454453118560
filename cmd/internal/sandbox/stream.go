package sandbox

import (
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/txco/txco/route/processor"
)

// network is all of a sandbox's streams. It knows when the node has nothing left to do
// on any of them.
type network struct {
	clock   processor.Clock
	onPause func() // called before each write, and each wait for input

	mu      sync.Mutex // guards the streams too
	changed sync.Cond
	streams []*stream
}

func (n *network) newStream(facts Facts, out io.Writer) *stream {
	s := &stream{network: n, facts: facts, out: out, stopAlarm: func() bool { return false }}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.streams = append(n.streams, s)
	return s
}

// settle waits until the node has ended each connection, or wants more input on it.
func (n *network) settle() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for slices.ContainsFunc(n.streams, func(s *stream) bool { return (!s.blocked || s.work > 0) && !s.ended }) {
		n.changed.Wait()
	}
}

// stream is the node's end of a connection.
type stream struct {
	*network
	facts Facts
	out   io.Writer

	unread   []byte
	finished bool // whether the client has sent its last
	closed   bool
	blocked  bool // whether a Read is waiting, and has seen the latest change
	work     int  // what the node is doing besides reading
	ended    bool // whether the node is done with the connection

	deadline  time.Time
	stopAlarm func() bool
}

// change makes a change that a waiting Read must see.
func (s *stream) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	s.blocked = false
	s.changed.Broadcast()
}

func (s *stream) addWork(delta int) {
	if delta < 0 {
		s.onPause()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.work += delta
	s.changed.Broadcast()
}

// Read hands over what has been sent even after a deadline, so that the head can count it.
func (s *stream) Read(p []byte) (int, error) {
	s.onPause()
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unread) == 0 {
		switch {
		case s.closed:
			return 0, net.ErrClosed
		case s.finished:
			return 0, io.EOF
		case !s.deadline.IsZero() && !s.clock.Now().Before(s.deadline):
			return 0, os.ErrDeadlineExceeded
		case !s.blocked:
			s.blocked = true
			s.changed.Broadcast()
		}
		s.changed.Wait()
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *stream) Write(p []byte) (int, error) {
	s.onPause()
	return s.out.Write(p)
}

func (s *stream) Close() error {
	s.change(func() { s.closed = true })
	return s.SetReadDeadline(time.Time{})
}

func (s *stream) SetReadDeadline(t time.Time) error {
	s.change(func() {
		s.deadline = t
		s.stopAlarm()
		if now := s.clock.Now(); t.After(now) {
			s.stopAlarm = s.clock.AfterFunc(t.Sub(now), func() { s.change(func() {}) })
		}
	})
	return nil
}

func (s *stream) SetDeadline(t time.Time) error  { return s.SetReadDeadline(t) }
func (*stream) SetWriteDeadline(time.Time) error { return nil }
func (s *stream) LocalAddr() net.Addr            { return net.TCPAddrFromAddrPort(s.facts.Local) }
func (s *stream) RemoteAddr() net.Addr           { return net.TCPAddrFromAddrPort(s.facts.Client) }
