package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// The channels of LISTEN and NOTIFY: for changes to the routing state, and for streams that have grown.
const (
	topic        = "txco"
	appendsTopic = "txco_appends"
)

const (
	pingEvery     = 500 * time.Millisecond
	answerTimeout = 3 * time.Second
	redialAfter   = 250 * time.Millisecond
)

var errSilent = fmt.Errorf("PostgreSQL has not answered for %v", answerTimeout)

// monitor keeps one connection to PostgreSQL, to hear of changes and to notice
// silence. A server that refuses fails a query at once; one that is frozen or cut
// off would hold every query until its own timeout.
type monitor struct {
	announced chan struct{}
	onAppend  atomic.Pointer[func(key string)]
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu        sync.Mutex
	answering context.Context // ends when the server falls silent
	silence   context.CancelFunc
}

// start connects, and stays connected until close. It calls lost after losing a connection.
func (m *monitor) start(ctx context.Context, d *dialer, lost func()) error {
	m.announced = make(chan struct{}, 1)
	m.answering, m.silence = context.WithCancel(context.Background())
	var life context.Context
	life, m.stop = context.WithCancel(context.Background())
	conn, err := listen(ctx, d)
	if err == nil {
		m.running.Go(func() { m.run(life, conn, d, lost) })
	}
	return err
}

func (m *monitor) stopListening() {
	m.stop()
	m.running.Wait()
}

func listen(ctx context.Context, d *dialer) (*pgx.Conn, error) {
	conn, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	if encoding := conn.PgConn().ParameterStatus("server_encoding"); encoding != "UTF8" && encoding != "SQL_ASCII" {
		err = fmt.Errorf("the database's encoding is %s: create one with ENCODING 'UTF8'", encoding)
	} else {
		err = ask(ctx, conn, dropIfFrozen+showPresence+`LISTEN `+topic+`; LISTEN `+appendsTopic)
	}
	if err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

func ask(ctx context.Context, conn *pgx.Conn, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, err := conn.Exec(ctx, statement)
	return err
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	_ = conn.Close(ctx) // the socket closes either way
}

func (m *monitor) run(ctx context.Context, conn *pgx.Conn, d *dialer, lost func()) {
	for {
		err := m.hear(ctx, conn)
		hangUp(conn)
		lost()
		for err != nil {
			m.setSilent(errors.Is(err, context.DeadlineExceeded) || pgconn.Timeout(err) && ctx.Err() == nil)
			select {
			case <-ctx.Done():
				return
			case <-time.After(redialAfter):
			}
			conn, err = listen(ctx, d)
		}
		m.setSilent(false)
		m.wake() // for what was missed
	}
}

// hear passes announcements on until the connection fails.
func (m *monitor) hear(ctx context.Context, conn *pgx.Conn) error {
	for {
		quiet, cancel := context.WithTimeout(ctx, pingEvery)
		heard, err := conn.WaitForNotification(quiet)
		cancel()
		if err == nil {
			m.pass(heard)
		} else if err := ask(ctx, conn, `-- ping`); err != nil {
			return err
		}
	}
}

func (m *monitor) pass(heard *pgconn.Notification) {
	if heard.Channel == topic {
		m.wake()
	} else if onAppend := m.onAppend.Load(); onAppend != nil {
		(*onAppend)(heard.Payload)
	}
}

func (m *monitor) wake() {
	select {
	case m.announced <- struct{}{}:
	default:
	}
}

func (m *monitor) setSilent(silent bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if silent {
		m.silence()
	} else if m.answering.Err() != nil {
		m.answering, m.silence = context.WithCancel(context.Background())
	}
}

func (m *monitor) guard(ctx context.Context) (context.Context, func()) {
	m.mu.Lock()
	answering := m.answering
	m.mu.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	if answering.Err() != nil {
		cancel(errSilent) // before the query is sent
	}
	stop := context.AfterFunc(answering, func() { cancel(errSilent) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
