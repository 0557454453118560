package store

import (
	"context"
	"time"
)

// Rejected is a record that a sink has set aside.
type Rejected struct {
	Position int64
	Time     time.Time
	Value    []byte
	Answer   string
	// Pass is empty unless it is to be sent again, and then tells that apart from any earlier time.
	Pass string
}

func (r *Rejected) columns() []any {
	return []any{&r.Position, millis{&r.Time}, &r.Value, &r.Answer, &r.Pass}
}

const (
	selectRejected = `SELECT position, time, value, answer, pass FROM rejected WHERE sink = $1 `
	// rejectedSize is what a row counts against its tenant.
	rejectedSize = `octet_length(value) + octet_length(answer) + 64`
)

// Rejected returns the records that a sink has set aside after a position: at least one if there is
// any, and at most so many records and bytes. With retrying, they are those to be sent again.
func (r Reader) Rejected(ctx context.Context, sink, after int64, retrying bool, records, bytes int) ([]Rejected, error) {
	wanted := `AND position > $2 `
	if retrying {
		wanted += `AND pass <> '' `
	}
	return list[Rejected](ctx, r, selectRejected+`AND position IN (
		SELECT position FROM (SELECT position, SUM(size) OVER (ORDER BY position) - size AS earlier FROM (
			SELECT position, octet_length(value) AS size FROM rejected WHERE sink = $1 `+wanted+`ORDER BY position LIMIT $3) page
		) sums WHERE earlier < $4) ORDER BY position`, sink, after, records, bytes)
}

// RejectedBytes returns what the records that a tenant's sinks have set aside count against it.
func (r Reader) RejectedBytes(ctx context.Context, tenant string) (int64, error) {
	return r.number(ctx, `SELECT CAST(COALESCE(SUM(rejected_bytes), 0) AS BIGINT) FROM sinks WHERE tenant = $1`, tenant)
}

// Reject sets a record aside, in place of any earlier copy.
func (t *Tx) Reject(ctx context.Context, sink int64, r Rejected) error {
	if err := t.Unreject(ctx, sink, r.Position, r.Position); err != nil {
		return err
	}
	err := t.exec(ctx, `INSERT INTO rejected VALUES ($1, $2, $3, '', $4, $5)`, sink, r.Position, r.Time.UnixMilli(), r.Answer, r.Value)
	if err != nil {
		return err
	}
	return t.countRejected(ctx, 1, sink, r.Position, r.Position)
}

// Unreject deletes what a sink has set aside, from one position to another.
func (t *Tx) Unreject(ctx context.Context, sink, first, last int64) error {
	if err := t.countRejected(ctx, -1, sink, first, last); err != nil {
		return err
	}
	return t.exec(ctx, `DELETE FROM rejected WHERE sink = $1 AND position BETWEEN $2 AND $3`, sink, first, last)
}

// countRejected adds some rows to their sink's sums, or with a sign of -1 takes them out.
func (t *Tx) countRejected(ctx context.Context, sign, sink, first, last int64) error {
	return t.exec(ctx, `UPDATE sinks SET rejected = rejected + $1 * n, retrying = retrying + $1 * again, rejected_bytes = rejected_bytes + $1 * bytes
		FROM (SELECT COUNT(*) AS n, COUNT(NULLIF(pass, '')) AS again, COALESCE(SUM(`+rejectedSize+`), 0) AS bytes
			FROM rejected WHERE sink = $2 AND position BETWEEN $3 AND $4) sums WHERE id = $2`, sign, sink, first, last)
}

// Retry has a locked sink send again all that it has set aside. Those that it is about to keep their Pass.
func (t *Tx) Retry(ctx context.Context, sink int64) error {
	if err := t.exec(ctx, `UPDATE rejected SET pass = $1 WHERE sink = $2 AND pass = ''`, NewEpoch(), sink); err != nil {
		return err
	}
	return t.exec(ctx, `UPDATE sinks SET retrying = rejected, revision = $1 WHERE id = $2`, t.revision, sink)
}
