package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// yieldEvery is how often a busy node spends a round trip on yieldSizes.
const yieldEvery = 10 * time.Millisecond

// Ledger is some keys of a fleet's kv, which one transaction has locked in order to change them.
type Ledger struct {
	// Sizes are those of the keys' tenants. Other nodes may be adding to them.
	Sizes map[string]int64

	rows   map[Key]*ledgerRow
	growth map[string]int64
}

type ledgerRow struct {
	Entry              // without its Value, unless that was asked for or has been set
	place   pgtype.TID // in the table; the lock keeps the row there
	size    int64      // 0 for a row that only holds the lock
	changed bool
}

// keyColumns are keys as arrays, which make one statement of any number.
type keyColumns struct {
	tenants           []string
	namespaces, names [][]byte
}

const unnestKeys = `unnest($1::text[], $2::bytea[], $3::bytea[]`

func (c *keyColumns) add(key Key) {
	c.tenants = append(c.tenants, key.Tenant)
	c.namespaces = append(c.namespaces, []byte(key.Namespace))
	c.names = append(c.names, []byte(key.Name))
}

func (c *keyColumns) args(more ...any) []any {
	return append([]any{c.tenants, c.namespaces, c.names}, more...)
}

// from returns the keys from an index on.
func (c *keyColumns) from(i int) *keyColumns {
	return &keyColumns{c.tenants[i:], c.namespaces[i:], c.names[i:]}
}

// shareSizes reads the sizes of tenants, and takes a shared lock on each. That keeps out only whoever
// changes its row of kv_sizes, as its deletion does. After a wait for the lock, s.bytes is newer than
// what the rest of the statement sees, so it is read again. The subquery hides how many tenants there
// are, or the server would plan this anew each time.
const shareSizes = `SELECT tenant, (SELECT CAST(SUM(bytes) AS BIGINT) FROM ` + sizeParts + ` WHERE tenant = s.tenant)
	FROM kv_sizes s WHERE tenant = ANY(ARRAY(SELECT unnest($1::text[]))) ORDER BY tenant FOR SHARE`

const addSizes = `INSERT INTO kv_sizes (tenant) SELECT unnest($1::text[]) EXCEPT SELECT tenant FROM kv_sizes ORDER BY 1 ON CONFLICT DO NOTHING`

// lockRows locks and reads the rows of keys in their order, and stops at the first key that has no
// row. It can, because a WITH query runs only as far as it is read. Sizes are locked before rows, so
// it does nothing until each of the tenants in $5 has one.
const lockRows = `WITH locked AS MATERIALIZED (
		SELECT i, place, CASE WHEN wanted THEN value ELSE '' END AS value, expires, octet_length(value) AS bytes
		FROM ` + unnestKeys + `, $4::bool[]) WITH ORDINALITY AS k (t, s, n, wanted, i)
		LEFT JOIN LATERAL (SELECT ctid AS place, value, expires FROM kv WHERE tenant = t AND namespace = s AND name = n FOR NO KEY UPDATE) found ON TRUE
		WHERE NOT EXISTS (SELECT FROM unnest($5::text[]) slug WHERE (SELECT bytes FROM kv_sizes WHERE tenant = slug) IS NULL))
	SELECT place, value, expires, bytes FROM locked LIMIT (SELECT i - 1 FROM locked WHERE bytes IS NULL LIMIT 1)`

// addRows locks the rows of keys in their order, and adds an empty row to lock where there is none.
const addRows = `INSERT INTO kv SELECT *, '', 0 FROM ` + unnestKeys + `)
	ON CONFLICT (tenant, namespace, name) DO UPDATE SET expires = 0 WHERE FALSE`

// OpenLedger locks the keys, and reads the values of those that map to true.
func (t *Tx) OpenLedger(ctx context.Context, keys map[Key]bool) (*Ledger, error) {
	sorted := slices.SortedFunc(maps.Keys(keys), Key.Compare) // so that two nodes lock in one order
	var columns keyColumns
	var read []bool
	for _, key := range sorted {
		columns.add(key)
		read = append(read, keys[key])
	}
	if err := t.yieldSizes(ctx); err != nil {
		return nil, err
	}
	l := &Ledger{Sizes: map[string]int64{}, rows: make(map[Key]*ledgerRow, len(keys)), growth: map[string]int64{}}
	scanNext := func(row pgx.Row) error { return l.scanRow(row, sorted[len(l.rows)]) }
	tenants := slices.Compact(slices.Clone(columns.tenants))
	for { // with one round trip for each turn, and one turn unless something must be added
		next := len(l.rows)
		err := t.queue(ctx, l.scanSize, shareSizes, tenants)
		if err == nil {
			err = t.queue(ctx, scanNext, lockRows, columns.from(next).args(read[next:], tenants)...)
		}
		if err == nil {
			err = t.send(ctx)
		}
		switch {
		case err != nil:
		case len(l.Sizes) < len(tenants):
			err = t.exec(ctx, addSizes, tenants)
		case len(l.rows) < len(keys):
			err = t.exec(ctx, addRows, columns.from(len(l.rows)).args()...)
		default:
			return l, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// yieldSizes waits briefly for transactions that are changing kv_sizes: a tenant's deletion, or any
// write to kv by a node of schema 5. PostgreSQL lets a shared lock on a row pass those who wait to
// change it, so the overlapping commits of a few busy nodes would keep them out for ever. Locks on a
// table are granted in order. The exception releases this one as soon as it is granted.
func (t *Tx) yieldSizes(ctx context.Context) (err error) {
	t.dialect.(*postgres).yields.Do(func() {
		err = t.exec(ctx, `DO $$ BEGIN
			SET LOCAL lock_timeout = '100ms';
			LOCK TABLE kv_sizes IN SHARE MODE;
			RAISE lock_not_available;
		EXCEPTION WHEN lock_not_available THEN
		END $$`)
	})
	return err
}

// HasGrowth reports whether MergeGrowth has anything to do.
func (r Reader) HasGrowth(ctx context.Context) (bool, error) {
	n, err := r.number(ctx, `SELECT COUNT(*) FROM (SELECT 1 FROM kv_growth LIMIT 1) one`)
	return n > 0, err
}

// MergeGrowth moves kv_growth into kv_sizes, for the tenants that nobody is writing to just now.
// Their commits then have fewer rows to add up, and a node of schema 5 reads only kv_sizes.
func (t *Tx) MergeGrowth(ctx context.Context) error {
	return t.exec(ctx, `WITH idle AS (SELECT tenant FROM kv_sizes WHERE tenant IN (SELECT tenant FROM kv_growth) FOR NO KEY UPDATE SKIP LOCKED),
		moved AS (DELETE FROM kv_growth WHERE tenant IN (SELECT tenant FROM idle) RETURNING tenant, bytes)
		UPDATE kv_sizes s SET bytes = s.bytes + m.bytes FROM (SELECT tenant, SUM(bytes) AS bytes FROM moved GROUP BY tenant) m WHERE m.tenant = s.tenant`)
}

func (l *Ledger) scanSize(found pgx.Row) error {
	var tenant string
	var bytes int64
	err := found.Scan(&tenant, &bytes)
	l.Sizes[tenant] = bytes
	return err
}

func (l *Ledger) scanRow(found pgx.Row, key Key) error {
	var row ledgerRow
	var bytes int
	err := found.Scan(&row.place, &row.Value, &row.Expires, &bytes)
	row.size = key.sizeWith(bytes)
	l.rows[key] = &row
	return err
}

// Get returns what a key holds, and its size.
func (l *Ledger) Get(key Key) (Entry, int64) { return l.rows[key].Entry, l.rows[key].size }

// Set changes a key.
func (l *Ledger) Set(key Key, e Entry) {
	row := l.rows[key]
	growth := e.Size(key) - row.size
	l.Sizes[key.Tenant] += growth
	l.growth[key.Tenant] += growth
	row.Entry, row.size, row.changed = e, e.Size(key), true
}

// SaveLedger writes what has changed.
func (t *Tx) SaveLedger(ctx context.Context, l *Ledger) error {
	var removed, saved []pgtype.TID
	var values []string
	var expiries []int64
	for _, row := range l.rows {
		if row.size == 0 {
			removed = append(removed, row.place)
		} else if row.changed {
			saved = append(saved, row.place)
			values, expiries = append(values, row.Value), append(expiries, row.Expires)
		}
	}
	var err error
	if removed != nil {
		err = t.exec(ctx, `DELETE FROM kv WHERE ctid = ANY($1::tid[])`, removed)
	}
	if err == nil && saved != nil {
		err = t.exec(ctx, `UPDATE kv SET value = v, expires = e FROM unnest($1::tid[], $2::text[], $3::bigint[]) AS k (place, v, e)
			WHERE ctid = place`, saved, values, expiries)
	}
	if err != nil {
		return err
	}
	return t.grow(ctx, l.growth)
}
