package listener

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

// A handler waits in a read. Mail cuts that read short by moving
// the socket's deadline into the past, and the reader then puts its handler's deadline back.

const (
	// maxMailRounds is how often in a row mail goes before the client's input.
	maxMailRounds = 8
	// The time for a read that is not to wait: when there may be no input, and when there is some.
	briefRead = 200 * time.Microsecond
	sureRead  = time.Second
)

// mailReader is a connection as its mailbox sees it.
type mailReader struct{ *conn }

func (r mailReader) Wake() {
	if r.lines != nil {
		r.lines.Wake()
		return
	}
	s := &r.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listening.Swap(false) {
		_ = s.socket.SetReadDeadline(longAgo)
	}
}

func (r mailReader) Full() bool { return full(r.stream.socket) }

func (r mailReader) Evict() {
	r.stream.stopReading(processor.ErrSlow)
	r.stream.reset() // which ends the write that is blocked
}

// mailbox is RoutedConn.Mailbox.
func (c *conn) mailbox() processor.Mailbox { return c.session().OpenMailbox(mailReader{c}) }

// receive is RoutedConn.Receive. An idle connection waits under its frame, which is why all but
// the read itself is in calls that have returned.
func (c *conn) receive() ([]byte, error) {
	if !c.listen() {
		return c.receiveBusy()
	}
	data, err := c.stream.receiver.receive()
	return data, c.heard(len(data), err)
}

// listen reports whether there is nothing to do but wait for input. From then on, mail cuts that short.
func (c *conn) listen() bool {
	s, box := &c.stream, c.session().Mailbox()
	s.listening.Store(true)
	if !s.mustRead() || box.IsOpen() && (box.Ready() || c.mailRounds > 0 && s.overdue(c.listener.clock)) {
		return false
	}
	c.mailRounds = 0
	return true
}

// heard accounts for a read that listen has allowed.
func (c *conn) heard(n int, err error) error {
	woken := c.stream.stopListening()
	return c.readEnded(c.stream.noteRead(n, err), woken)
}

// receiveBusy shares the connection's time between its mail and its client. Input that came
// while mail was being handled is found, even if the handler's deadline has passed since.
func (c *conn) receiveBusy() ([]byte, error) {
	s, box := &c.stream, c.session().Mailbox()
	s.stopListening()
	switch why := s.stopped.Load(); {
	case why != nil:
		return nil, c.readEnded(*why, false)
	case len(s.replay) > 0:
		return s.replayed(len(s.replay)), nil
	case box.Ready() && c.mailRounds < maxMailRounds:
		c.mailRounds++
		return nil, tcp.ErrMail
	}
	c.mailRounds = 0
	s.overrideDeadline(c.glanceDeadline())
	data, err := s.receiver.receive()
	s.restoreDeadline()
	return data, c.readEnded(s.noteRead(len(data), err), !s.overdue(c.listener.clock))
}

func (c *conn) glanceDeadline() time.Time {
	switch {
	case c.listener.clock != processor.RealClock{}: // which stands still, and whose connections give input first
		return longAgo
	case waiting(c.stream.socket) > 0:
		return time.Now().Add(sureRead)
	}
	return time.Now().Add(briefRead)
}

// readEnded returns what a read's error means. What is queued goes out before an orderly end.
func (c *conn) readEnded(err error, cutShort bool) error {
	box := c.session().Mailbox()
	if err == nil || !box.IsOpen() {
		return err
	}
	orderly := errors.Is(err, io.EOF) || errors.Is(err, tcp.ErrShutdown)
	if cutShort && errors.Is(err, os.ErrDeadlineExceeded) || orderly && box.Seal() {
		c.mailRounds = 1
		return tcp.ErrMail
	}
	return err
}

// stopListening reports whether mail has moved the deadline, which it puts back.
func (s *stream) stopListening() (woken bool) {
	woken = !s.listening.Swap(false)
	if woken {
		s.restoreDeadline()
	}
	return woken
}

func (s *stream) restoreDeadline() { s.overrideDeadline(s.readDeadline()) }

func (s *stream) overrideDeadline(t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped.Load() == nil {
		_ = s.socket.SetReadDeadline(t) // on a closed socket, the read will say so
	}
}

func (s *stream) readDeadline() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deadline
}

// overdue reports whether the handler's read deadline has passed.
func (s *stream) overdue(clock processor.Clock) bool {
	deadline := s.readDeadline()
	return !deadline.IsZero() && !clock.Now().Before(deadline)
}

// closeMailbox takes the connection out of its topics, and accounts for what it never got.
func (c *conn) closeMailbox(session *route.Session) {
	box := session.Mailbox()
	if !box.IsOpen() {
		return
	}
	if dropped := box.Close(); dropped > 0 {
		c.annotate(zap.Int("undelivered_messages", dropped))
		session.Report(errlog.Dropped, "messages were not delivered, because the connection ended first", fmt.Sprintf("%d of them", dropped))
	}
}
