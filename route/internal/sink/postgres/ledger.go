package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/stream"
)

// keptEpochs is how many rows the ledger keeps for one sink and table. An epoch's row is needed only
// while one of its batches is in doubt.
const keptEpochs = 100

// ledger is one sink's rows in txco_sinks, which hold the last record that a table has had in each
// epoch. It is in that table's schema, so that the two are dumped and restored together.
type ledger struct {
	identifier  string // of txco_sinks
	sink, table string
}

func newLedger(id string, t *table) ledger {
	return ledger{identifier: pgx.Identifier{t.schema, "txco_sinks"}.Sanitize(), sink: id, table: t.name}
}

func (l ledger) createSQL() string {
	return "CREATE TABLE IF NOT EXISTS " + l.identifier + " (sink text, table_name text, epoch text, position bigint NOT NULL, " +
		"record_time timestamptz NOT NULL, updated_at timestamptz NOT NULL, PRIMARY KEY (sink, table_name, epoch))"
}

// create makes txco_sinks if it is missing, and checks that the user may work with it.
func (l ledger) create(ctx context.Context, c *conn) error {
	const accessSQL = `SELECT current_user, bool_and(has_table_privilege(to_regclass($1), privilege))
		FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege`
	var user string
	var allowed *bool // nil if there is no such table
	if err := c.QueryRow(ctx, accessSQL, l.identifier).Scan(&user, &allowed); err != nil {
		return err
	}
	grantSQL := "GRANT SELECT, INSERT, UPDATE, DELETE ON " + l.identifier + " TO " + quote(user)
	if allowed != nil {
		if !*allowed {
			return fmt.Errorf("the sink may not keep its position in txco_sinks; have that table's owner run: %s", grantSQL)
		}
		return nil
	}
	// Without the lock, all but one of the sinks that start together would fail.
	var trip pgx.Batch
	trip.Queue("SELECT pg_advisory_xact_lock(hashtext($1))", l.identifier)
	trip.Queue(l.createSQL())
	err := c.roundTrip(ctx, &trip)
	if codeOf(err) == insufficientPrivilege {
		return fmt.Errorf("the sink may not create the table in which it keeps its position; have the schema's owner run: %s; %s", l.createSQL(), grantSQL)
	}
	return err
}

// lock waits for any other transaction that has the epoch's row, and reads that into had. A new
// epoch is at position 0.
func (l ledger) lock(trip *pgx.Batch, epoch string, had *sink.Ahead) {
	query := trip.Queue("INSERT INTO "+l.identifier+` (sink, table_name, epoch, position, record_time, updated_at) VALUES ($1, $2, $3, 0, now(), now())
		ON CONFLICT (sink, table_name, epoch) DO UPDATE SET updated_at = now()
		RETURNING position, round(extract(epoch FROM record_time) * 1e6)::bigint`, l.sink, l.table, epoch)
	query.QueryRow(func(row pgx.Row) error {
		var micros int64 // a number, which the server's DateStyle does not change
		err := row.Scan(&had.Position, &micros)
		had.Time = time.UnixMicro(micros)
		return err
	})
}

func (l ledger) advance(trip *pgx.Batch, epoch string, last stream.Record) {
	trip.Queue("UPDATE "+l.identifier+" SET position = $4, record_time = $5 WHERE sink = $1 AND table_name = $2 AND epoch = $3",
		l.sink, l.table, epoch, last.Position, last.Time)
}

// prune forgets all but the epochs that were used last.
func (l ledger) prune(trip *pgx.Batch) {
	trip.Queue(fmt.Sprintf(`DELETE FROM %[1]s WHERE sink = $1 AND table_name = $2 AND epoch IN
		(SELECT epoch FROM %[1]s WHERE sink = $1 AND table_name = $2 ORDER BY updated_at DESC OFFSET $3)`, l.identifier),
		l.sink, l.table, keptEpochs)
}
