package sandbox

import (
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// stream is the node's end of a connection. It tells the client's end when the node
// has read all there is, and is waiting for more.
type stream struct {
	facts    Facts
	out      io.Writer
	realTime bool   // whether deadlines pass by themselves, and not only by wait
	onPause  func() // called before each write, and each wait for input

	mu       sync.Mutex
	changed  sync.Cond
	unread   []byte
	finished bool // whether the client has sent its last
	closed   bool
	blocked  bool // whether a Read is waiting, and has seen the latest change
	ended    bool // whether the node is done with the connection

	deadline time.Time
	clock    time.Time   // unless realTime; only the client's waits move it
	timer    *time.Timer // in real time
}

func newStream(facts Facts, out io.Writer, realTime bool, onPause func()) *stream {
	s := &stream{facts: facts, out: out, realTime: realTime, onPause: onPause, clock: time.Now()}
	s.changed.L = &s.mu
	return s
}

// change makes a change that a waiting Read must see.
func (s *stream) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	s.blocked = false
	s.changed.Broadcast()
}

// settle waits until the node has ended the connection, or wants more input.
func (s *stream) settle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.blocked && !s.ended {
		s.changed.Wait()
	}
}

func (s *stream) now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nowLocked()
}

func (s *stream) nowLocked() time.Time {
	if s.realTime {
		return time.Now()
	}
	return s.clock
}

func (s *stream) expiredLocked() bool {
	return !s.deadline.IsZero() && !s.nowLocked().Before(s.deadline)
}

// advanceLocked moves the clock to until, or to the deadline if that comes first.
func (s *stream) advanceLocked(until time.Time) {
	if s.deadline.After(s.clock) && s.deadline.Before(until) {
		until = s.deadline
	}
	s.clock = until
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
		case s.expiredLocked():
			return 0, os.ErrDeadlineExceeded
		}
		s.blocked = true
		s.changed.Broadcast()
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
		if s.timer != nil {
			s.timer.Stop()
		}
		if s.realTime && !t.IsZero() {
			s.timer = time.AfterFunc(time.Until(t), func() { s.change(func() {}) })
		}
	})
	return nil
}

func (s *stream) SetDeadline(t time.Time) error  { return s.SetReadDeadline(t) }
func (*stream) SetWriteDeadline(time.Time) error { return nil }
func (s *stream) LocalAddr() net.Addr            { return net.TCPAddrFromAddrPort(s.facts.Local) }
func (s *stream) RemoteAddr() net.Addr           { return net.TCPAddrFromAddrPort(s.facts.Client) }
