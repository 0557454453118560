package listener

import (
	"errors"
	"io"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/internal/line"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
)

// lineConn is a connection as its line.Session sees it.
type lineConn struct{ *conn }

func (c lineConn) Receive(use func([]byte)) error {
	data, err := c.stream.receive()
	if len(data) > 0 {
		use(data)
	}
	c.stream.receiver.release()
	return err
}

func (c lineConn) Arrivals() (line.Arrivals, bool)    { return arrivals(c.stream.socket) }
func (c lineConn) Received(n int, err error) error    { return c.stream.noteRead(n, err) }
func (c lineConn) Write(p []byte) (int, error)        { return c.stream.Write(p) }
func (c lineConn) SetReadDeadline(t time.Time) error  { return c.stream.SetReadDeadline(t) }
func (c lineConn) SetWriteDeadline(t time.Time) error { return c.stream.SetWriteDeadline(t) }
func (c lineConn) Annotate(fields ...zap.Field)       { c.annotate(fields...) }

func (c lineConn) Finish(why error, panicked any) {
	c.err = why
	c.finish(panicked)
}

func (c lineConn) Secure(discarded int64, goAhead func() error) error {
	s := &c.stream
	// What came before the go-ahead must not pass for what came under TLS.
	early, _ := io.CopyN(io.Discard, s, int64(waiting(s.socket))) // if this fails, so will the handshake
	c.reportEarly(discarded + early)
	if err := goAhead(); err != nil {
		return err
	}
	_ = s.SetDeadline(deadline(c.listener.server.opts.HandshakeTimeout)) // on a closed socket, the handshake will say so
	secured, observed, err := c.listener.secure(c.conn)
	if err != nil {
		return s.readFailed(err)
	}
	_ = s.SetDeadline(time.Time{})
	s.mu.Lock()
	s.conn, s.receiver = secured, nil
	s.mu.Unlock()
	c.session().Secured(observed)
	return nil
}

// runClose runs the close event of a line connection, and sends what it says if that can be done.
// It fails only if what the event wrote was not saved.
func (c *conn) runClose(session *route.Session, why reason, client streamEnd) error {
	if c.lines == nil {
		return nil
	}
	farewell, err := session.RunClose(c.listener.server.ctx, string(why), c.batchOptions())
	if err != nil { // at shutdown, the log is all that is left to tell of it
		c.annotate(zap.NamedError("close_event_error", err))
	}
	if err != nil && c.listener.server.ctx.Err() != nil {
		c.listener.server.lostCloseEvents.Add(1)
	}
	if len(farewell) > 0 && client.write == nil {
		_ = c.say(farewell) // the client may well have gone
	}
	if errors.Is(err, route.ErrUnsaved) {
		return err
	}
	return nil
}

// makeWayForClose ends the runs of a connection that has a close event to come, so that its backlog
// does not take the whole of the drain.
func (c *conn) makeWayForClose() {
	if session := c.session(); session != nil && c.listener.handler == nil && session.Settings().CloseEvent {
		c.abort(tcp.ErrShutdown)
	}
}
