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

const (
	// maxMailRounds is how often in a row mail goes before the client's input.
	maxMailRounds = 8
	// briefRead is how long a read then has to find input.
	briefRead = 200 * time.Microsecond
)

// mailReader is a connection as its mailbox sees it.
type mailReader struct{ *conn }

func (r mailReader) Wake() {
	if r.lines != nil {
		r.lines.Wake()
	} else {
		r.stream.cutReadShort(longAgo)
	}
}

func (r mailReader) Full() bool { return full(r.stream.socket) }

func (r mailReader) Evict() {
	r.stream.stopReading(processor.ErrSlow)
	r.stream.reset() // which ends the write that is blocked
}

// mailbox is RoutedConn.Mailbox.
func (c *conn) mailbox() processor.Mailbox {
	link := c.resident.enterBriefly()
	defer c.resident.exit()
	if link != nil {
		c.endForUpgrade()
		return noMailbox{}
	}
	return c.session().OpenMailbox(mailReader{c})
}

// receive is RoutedConn.Receive. It shares the handler's time between its mail and its client.
func (c *conn) receive() ([]byte, error) {
	s, box, clock := &c.stream, c.session().Mailbox(), c.listener.clock
	s.listening.Store(true)
	switch {
	case !box.IsOpen() || !box.Ready():
	case c.mailRounds < maxMailRounds || clock != processor.RealClock{}: // in which no brief time passes
		c.mailRounds++
		s.stopListening()
		return nil, tcp.ErrMail
	default:
		s.cutReadShort(time.Now().Add(briefRead))
	}
	c.mailRounds = 0
	data, err := s.receive()
	err = s.noteRead(len(data), err)
	deadline, cutShort := s.stopListening()
	inTime := deadline.IsZero() || clock.Now().Before(deadline)
	orderly := errors.Is(err, io.EOF) || errors.Is(err, tcp.ErrShutdown) // before which what is queued goes out
	if cutShort && inTime && errors.Is(err, os.ErrDeadlineExceeded) || orderly && box.IsOpen() && box.Seal() {
		return nil, tcp.ErrMail
	}
	return data, err
}

// cutReadShort moves the deadline of a handler's Receive, if one is under way.
func (s *stream) cutReadShort(deadline time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listening.Swap(false) && s.stopped.Load() == nil {
		_ = s.socket.SetReadDeadline(deadline) // on a closed socket, the read will say so
	}
}

// stopListening returns the handler's own deadline, and puts that back if it has been moved.
func (s *stream) stopListening() (deadline time.Time, moved bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	moved = !s.listening.Swap(false)
	if moved && s.stopped.Load() == nil {
		_ = s.socket.SetReadDeadline(s.deadline)
	}
	return s.deadline, moved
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
