// Package postgres is the sink that inserts each record into a table, exactly once.
//
// A batch is one transaction of two round trips. The first locks the sink's position, and checks
// that the table is as it was. The second inserts the rows, moves the position and commits.
package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/txco/txco/route/internal/sink"
)

// settingsSQL keeps a node that has gone from holding the lock for longer than $1 milliseconds, and
// the server from acknowledging a commit that is not on its disk.
const settingsSQL = `SELECT set_config('statement_timeout', $1, true), set_config('idle_in_transaction_session_timeout', $1, true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'local', true) END`

type destination struct {
	config     sink.Config
	connConfig *pgx.ConnConfig
	strayKeys  []string              // those that have been reported
	planned    atomic.Pointer[table] // a copy of table, for Prepare

	// Set by open.
	conn   *conn
	table  *table
	ledger ledger
}

// Open returns the Destination for a postgres:// URL.
func Open(c sink.Config) (sink.Destination, error) {
	connConfig, err := configure(c)
	if err != nil {
		return nil, err
	}
	return &destination{config: c, connConfig: connConfig}, nil
}

func (d *destination) Close() {
	if d.conn != nil {
		d.conn.close()
		d.conn = nil
	}
}

func (d *destination) Prepare(batch *sink.Batch) (sink.Send, error) {
	var p plan
	if t := d.planned.Load(); t != nil {
		p = t.plan(batch.Records)
	}
	return func(ctx context.Context) error { return d.explain(d.send(ctx, batch, p)) }, nil
}

func (d *destination) send(ctx context.Context, batch *sink.Batch, p plan) error {
	kept := d.conn != nil
	had, err := d.begin(ctx, batch.Epoch)
	if err != nil && kept && d.conn.IsClosed() && ctx.Err() == nil { // servers close idle connections
		d.Close()
		had, err = d.begin(ctx, batch.Epoch)
	}
	if err != nil {
		return err
	}
	if had.Position >= batch.First().Position {
		return d.rollBack(ctx, &had)
	}
	if p.table != d.table {
		d.planned.Store(d.table)
		p = d.table.plan(batch.Records)
	}
	if p.refusal != nil {
		return d.rollBack(ctx, p.refusal)
	}
	if err := d.finish(ctx, batch, p, had.Position == 0); err != nil {
		return d.rollBack(ctx, refusalOr(err))
	}
	d.warn(p.strayKeys)
	return nil
}

// open connects, reads the table's columns, and makes sure of the ledger.
func (d *destination) open(ctx context.Context) (err error) {
	d.conn, err = connect(ctx, d.config, d.connConfig)
	if err != nil {
		return err
	}
	d.table, err = describe(ctx, d.conn, d.config.Sink)
	if err != nil {
		return err
	}
	d.ledger = newLedger(d.config.ID, d.table)
	return d.ledger.create(ctx, d.conn)
}

// begin starts a transaction in which the sink's position is locked and d.table is up to date. It
// returns the last record that the table has had.
func (d *destination) begin(ctx context.Context, epoch string) (had sink.Ahead, err error) {
	if d.conn == nil {
		if err := d.open(ctx); err != nil {
			return had, err
		}
	}
	d.conn.socket.received.Store(0)
	var trip pgx.Batch
	var version string
	trip.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	trip.Queue(settingsSQL, strconv.FormatInt(d.config.Timeout.Milliseconds(), 10))
	trip.Queue(versionSQL, d.table.identifier()).QueryRow(func(row pgx.Row) error { return row.Scan(&version) })
	d.ledger.lock(&trip, epoch, &had)
	err = d.conn.roundTrip(ctx, &trip)
	if err == nil && version != d.table.version {
		d.table, err = describe(ctx, d.conn, d.config.Sink)
	}
	return had, err
}

// finish inserts the rows and ends the transaction.
func (d *destination) finish(ctx context.Context, batch *sink.Batch, p plan, newEpoch bool) error {
	trip := pgx.Batch{QueuedQueries: p.inserts}
	if batch.Trial {
		trip.Queue("SET CONSTRAINTS ALL IMMEDIATE")
		trip.Queue("ROLLBACK")
		return d.conn.roundTrip(ctx, &trip)
	}
	d.ledger.advance(&trip, batch.Epoch, batch.Last())
	if newEpoch {
		d.ledger.prune(&trip)
	}
	trip.Queue("COMMIT")
	return d.conn.roundTrip(ctx, &trip)
}

// rollBack ends the transaction, and returns the reason for that. A connection on which it fails is
// closed, which does as well.
func (d *destination) rollBack(ctx context.Context, reason error) error {
	if _, err := d.conn.Exec(ctx, "ROLLBACK"); err != nil {
		d.Close()
	}
	return reason
}

// warn reports the keys that are left out, if any of them is new.
func (d *destination) warn(strayKeys []string) {
	d.strayKeys = slices.DeleteFunc(d.strayKeys, d.table.takes)
	known := len(d.strayKeys)
	for _, key := range strayKeys {
		d.strayKeys = withKey(d.strayKeys, key)
	}
	if len(d.strayKeys) > known {
		d.config.Warn(fmt.Sprintf("keys are left out because the table %s has no column of their name, or generates it; add columns or rename the keys to keep them: %q",
			d.config.Table, d.strayKeys))
	}
}
