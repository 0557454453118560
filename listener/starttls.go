package listener

import (
	"io"
	"time"
)

// startTLS is RoutedConn.StartTLS.
func (c *conn) startTLS(discarded int64, goAhead func() error) error {
	s := &c.stream
	// What came before the go-ahead must not pass for what came under TLS.
	early, _ := io.CopyN(io.Discard, s, int64(waiting(s.socket))) // if this fails, so will the handshake
	c.reportEarly(discarded + early)
	if err := goAhead(); err != nil {
		return err
	}
	_ = s.SetDeadline(deadline(c.listener.server.opts.HandshakeTimeout)) // on a closed socket, the handshake will say so
	secured, observed, err := c.listener.secure(c)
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
