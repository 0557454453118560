package store

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// maxQueuedBytes is about what a socket takes at once. The server's timeout for an idle transaction
// covers only the first statement that it is sent. So a node that froze partway through sending a
// later one would keep its locks for good.
const maxQueuedBytes = 64 << 10

// pipeline is a transaction on PostgreSQL that makes few round trips, since clients wait for each.
// A statement is only queued, and goes with the next that must be answered, or with the commit. So
// its failure is that one's.
type pipeline struct {
	conn   *sql.Conn
	queued pgx.Batch
	bytes  int // of the text in its arguments
}

// transactInPipeline is Transact on PostgreSQL.
func (s *Store) transactInPipeline(ctx context.Context, work func(context.Context, *Tx) error) error {
	guarded, release := s.dialect.guard(ctx)
	defer release()
	conn, err := s.writers.Conn(guarded)
	if err != nil {
		return s.dialect.explain(guarded, err, false)
	}
	p := &pipeline{conn: conn}
	defer p.close(guarded)
	p.queued.Queue("BEGIN")
	if err := work(ctx, &Tx{Reader: Reader{q: p, dialect: s.dialect}, store: s, tx: p}); err != nil {
		return err
	}
	return s.commit(guarded, func() error { return p.commit(guarded) })
}

func (p *pipeline) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	_, err := p.add(ctx, query, args)
	return driver.ResultNoRows, err
}

// add queues a statement. If the queue would be too long, it first sends that.
func (p *pipeline) add(ctx context.Context, query string, args []any) (*pgx.QueuedQuery, error) {
	bytes := textBytes(args)
	if p.bytes+bytes > maxQueuedBytes {
		if err := p.send(ctx); err != nil {
			return nil, err
		}
	}
	p.bytes += bytes
	return p.queued.Queue(query, args...), nil
}

func textBytes(args []any) (total int) {
	for _, arg := range args {
		switch arg := arg.(type) {
		case []byte:
			total += len(arg)
		case []string:
			total += totalLength(arg)
		case [][]byte:
			total += totalLength(arg)
		}
	}
	return total
}

func totalLength[Text string | []byte](texts []Text) (total int) {
	for _, text := range texts {
		total += len(text)
	}
	return total
}

func (p *pipeline) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := p.send(ctx); err != nil {
		return nil, err
	}
	return p.conn.QueryContext(ctx, query, args...)
}

// send runs what is queued.
func (p *pipeline) send(ctx context.Context) error {
	batch := p.queued
	p.queued, p.bytes = pgx.Batch{}, 0
	if batch.Len() == 0 {
		return nil
	}
	return p.use(func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
}

func (p *pipeline) commit(ctx context.Context) error {
	p.queued.Queue("COMMIT").Exec(func(outcome pgconn.CommandTag) error {
		if outcome.String() == "ROLLBACK" { // which is how a transaction that has failed ends
			return pgx.ErrTxCommitRollback
		}
		return nil
	})
	return p.send(ctx)
}

// close rolls back what has not been committed. If it cannot, the connection leaves the pool.
func (p *pipeline) close(ctx context.Context) {
	const idle = 'I'
	_ = p.use(func(conn *pgx.Conn) error {
		if conn.PgConn().TxStatus() != idle {
			_, _ = conn.Exec(ctx, "ROLLBACK") // the status tells
		}
		if conn.IsClosed() || conn.PgConn().TxStatus() != idle {
			return driver.ErrBadConn
		}
		return nil
	})
	_ = p.conn.Close() // fails only if it has left the pool
}

func (p *pipeline) use(work func(*pgx.Conn) error) error {
	return p.conn.Raw(func(conn any) error { return work(conn.(*stdlib.Conn).Conn()) })
}

// queue has visit called at each row of a query, once the pipeline of a fleet's Transact is sent.
func (t *Tx) queue(ctx context.Context, visit func(pgx.Row) error, query string, args ...any) error {
	ctx, release := t.dialect.guard(ctx)
	defer release()
	queued, err := t.tx.(*pipeline).add(ctx, query, args)
	if err != nil {
		return t.dialect.explain(ctx, err, false)
	}
	queued.Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if err := visit(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
	return nil
}

// send runs all that a fleet's Transact has queued.
func (t *Tx) send(ctx context.Context) error {
	ctx, release := t.dialect.guard(ctx)
	defer release()
	return t.dialect.explain(ctx, t.tx.(*pipeline).send(ctx), false)
}
