// Package postgres is the sink that inserts each record into a table, exactly once.
//
// A batch is one transaction, in one round trip. It inserts the rows and moves the sink's position,
// which fails if the table has had those records already, or has changed since they were encoded.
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

// settingsSQL ends a statement after $1 milliseconds, and keeps the server from acknowledging a commit
// that is not on its disk.
const settingsSQL = `SELECT set_config('statement_timeout', $1, true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'local', true) END`

type destination struct {
	config     sink.Config
	connConfig *pgx.ConnConfig
	strayKeys  []string              // those that have been reported
	planned    atomic.Pointer[table] // a copy of table, for Prepare
	pruned     string                // the epoch in which the ledger was last pruned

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
	err := d.try(ctx, batch, p)
	if err != nil && kept && d.conn.IsClosed() && ctx.Err() == nil { // servers close idle connections
		d.Close()
		err = d.try(ctx, batch, p)
	}
	return err
}

// try inserts a batch. If that fails, it finds out whether the table has had the records, or has changed.
func (d *destination) try(ctx context.Context, batch *sink.Batch, p plan) error {
	if d.conn == nil {
		if err := d.open(ctx); err != nil {
			return err
		}
	}
	d.conn.socket.received.Store(0)
	for {
		if p.table != d.table {
			d.planned.Store(d.table)
			p = d.table.plan(batch.Records)
		}
		failure := d.insert(ctx, batch, p)
		if failure == nil || d.conn.IsClosed() {
			return failure
		}
		if err := d.ledger.checkUnsent(ctx, d.conn, batch); err != nil {
			return err
		}
		latest, err := describe(ctx, d.conn, d.config.Sink)
		if err != nil {
			return err
		}
		if latest.version == d.table.version {
			return failure
		}
		d.table = latest
	}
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

// insert runs a batch's transaction. The position comes last, so that a node which stalls while it
// sends the rows does not hold that locked.
func (d *destination) insert(ctx context.Context, batch *sink.Batch, p plan) error {
	if p.refusal != nil {
		return p.refusal
	}
	var trip pgx.Batch
	trip.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	trip.Queue(settingsSQL, strconv.FormatInt(d.config.Timeout.Milliseconds(), 10))
	trip.QueuedQueries = append(trip.QueuedQueries, p.inserts...)
	d.ledger.advance(&trip, batch, p.table)
	pruned := d.pruned
	if batch.Trial {
		trip.Queue("SET CONSTRAINTS ALL IMMEDIATE")
		trip.Queue("ROLLBACK")
	} else {
		if pruned != batch.Epoch {
			d.ledger.prune(&trip)
			pruned = batch.Epoch
		}
		trip.Queue("COMMIT")
	}
	if err := d.conn.roundTrip(ctx, &trip); err != nil {
		_, _ = d.conn.Exec(ctx, "ROLLBACK") // if it fails, so does the next statement
		return refusalOr(err)
	}
	d.pruned = pruned
	d.warn(p.strayKeys)
	return nil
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
