package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/txco/txco/route/internal/sink"
)

const (
	// maxAnswerBytes is the most that a server may send for one batch. An error can quote a whole record.
	maxAnswerBytes = 4 << 20
	goodbyeTimeout = time.Second
)

var errLongAnswer = errors.New("the server sent more than 4 MiB in answer to one batch; have the table's triggers raise fewer notices, or lower the sink's batch")

// conn is a connection to the database.
type conn struct {
	*pgx.Conn
	socket *socket
}

func connect(ctx context.Context, c sink.Config, config *pgx.ConnConfig) (*conn, error) {
	var s socket
	config = config.Copy()
	config.DialFunc = func(ctx context.Context, _, address string) (_ net.Conn, err error) {
		// pgx dials again to cancel a statement, in a goroutine that cannot be stopped. The
		// transaction's statement_timeout does that job.
		if s.Conn != nil {
			return nil, net.ErrClosed
		}
		s.Conn, err = c.Dial(ctx, address)
		return &s, err
	}
	connected, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, explainConnect(err, c.Target.Host)
	}
	return &conn{connected, &s}, nil
}

// roundTrip runs statements, and stops at the first that fails.
func (c *conn) roundTrip(ctx context.Context, trip *pgx.Batch) error {
	err := c.SendBatch(ctx, trip).Close()
	switch { // pgx may say no more than "conn closed"
	case err == nil || !c.IsClosed() || codeOf(err) != "":
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case c.socket.received.Load() > maxAnswerBytes:
		return errLongAnswer
	}
	return fmt.Errorf("the connection to the database broke; see its log if that goes on: %w", err)
}

func (c *conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTimeout)
	defer cancel()
	_ = c.Close(ctx)
	c.socket.Close() // after a failure, pgx would wait for the server to do so
	<-c.PgConn().CleanupDone()
}

// socket bounds what a server can make pgx hold.
type socket struct {
	net.Conn
	received atomic.Int64 // bytes, since the batch began
}

func (s *socket) Read(p []byte) (int, error) {
	if s.received.Load() > maxAnswerBytes {
		return 0, errLongAnswer
	}
	n, err := s.Conn.Read(p)
	s.received.Add(int64(n))
	return n, err
}
