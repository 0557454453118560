package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/txco/txco/route/internal/sink"
)

const ledgerName = "txco_sinks"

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
	return ledger{identifier: pgx.Identifier{t.schema, ledgerName}.Sanitize(), sink: id, table: t.name}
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

// advance moves the position to the end of a batch. If the position is within the batch already, or
// the table is no longer t, it sets NULL instead. The column refuses that, and so ends the transaction.
//
// A rewound sink goes on in the epoch "EPOCH-PASS". If it is removed and added again it is back in
// EPOCH, so what the table has had in any pass counts for that too.
func (l ledger) advance(trip *pgx.Batch, batch *sink.Batch, t *table) {
	hadInPass := "EXISTS (SELECT FROM " + l.identifier + " WHERE sink = $3 AND table_name = $4 AND starts_with(epoch, $5 || '-') AND position >= $6)"
	trip.Queue("INSERT INTO "+l.identifier+` AS had (sink, table_name, epoch, position, record_time, updated_at)
		VALUES ($3, $4, $5, CASE WHEN coalesce((`+versionSQL+`), '') = $2 AND NOT `+hadInPass+` THEN $7::bigint END, $8, now())
		ON CONFLICT (sink, table_name, epoch) DO UPDATE
		SET position = CASE WHEN had.position < $6 THEN $7::bigint END, record_time = $8, updated_at = now()`,
		t.identifier(), t.version, l.sink, l.table, batch.Epoch, batch.First().Position, batch.Last().Position, batch.Last().Time)
}

// checkUnsent fails with a *sink.Ahead if the table has had a batch's first record.
func (l ledger) checkUnsent(ctx context.Context, c *conn, batch *sink.Batch) error {
	var position, micros int64 // the time as a number, which the server's DateStyle does not change
	err := c.QueryRow(ctx, "SELECT position, round(extract(epoch FROM record_time) * 1e6)::bigint FROM "+l.identifier+
		" WHERE sink = $1 AND table_name = $2 AND (epoch = $3 OR starts_with(epoch, $3 || '-')) AND position >= $4 ORDER BY position DESC LIMIT 1",
		l.sink, l.table, batch.Epoch, batch.First().Position).Scan(&position, &micros)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	case err != nil:
		return err
	}
	return &sink.Ahead{Position: position, Time: time.UnixMicro(micros)}
}

// prune forgets all but the epochs that were used last.
func (l ledger) prune(trip *pgx.Batch) {
	trip.Queue(fmt.Sprintf(`DELETE FROM %[1]s WHERE sink = $1 AND table_name = $2 AND epoch IN
		(SELECT epoch FROM %[1]s WHERE sink = $1 AND table_name = $2 ORDER BY updated_at DESC OFFSET $3)`, l.identifier),
		l.sink, l.table, keptEpochs)
}
