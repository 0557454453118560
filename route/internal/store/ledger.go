package store

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"time"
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
	Entry         // without its Value, unless that was asked for or has been set
	size    int64 // 0 for a row that only holds the lock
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

// OpenLedger locks the keys, and reads the values of those that map to true.
func (t *Tx) OpenLedger(ctx context.Context, keys map[Key]bool) (*Ledger, error) {
	var columns keyColumns
	var read []bool
	for _, key := range slices.SortedFunc(maps.Keys(keys), Key.Compare) { // so that two nodes lock in one order
		columns.add(key)
		read = append(read, keys[key])
	}
	if err := t.yieldSizes(ctx); err != nil {
		return nil, err
	}
	sizes, err := t.shareSizes(ctx, slices.Compact(slices.Clone(columns.tenants)))
	if err != nil {
		return nil, err
	}
	// This locks each row that is there, and adds an empty one to lock where there is none.
	err = t.exec(ctx, `INSERT INTO kv SELECT *, '', 0 FROM `+unnestKeys+`)
		ON CONFLICT (tenant, namespace, name) DO UPDATE SET expires = 0 WHERE FALSE`, columns.args()...)
	if err != nil {
		return nil, err
	}
	l := &Ledger{Sizes: sizes, rows: make(map[Key]*ledgerRow, len(keys)), growth: map[string]int64{}}
	err = t.each(ctx, l.scan, `SELECT t, s, n, CASE WHEN wanted THEN value ELSE '' END, expires, octet_length(value)
		FROM `+unnestKeys+`, $4::bool[]) AS k (t, s, n, wanted),
		LATERAL (SELECT value, expires FROM kv WHERE tenant = t AND namespace = s AND name = n LIMIT 1) found`, columns.args(read)...)
	return l, err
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

// shareSizes returns the sizes of tenants, and takes a shared lock on each. That keeps out only
// whoever changes its row of kv_sizes, as its deletion does.
func (t *Tx) shareSizes(ctx context.Context, tenants []string) (map[string]int64, error) {
	for {
		// After a wait for the lock, s.bytes is newer than what the rest of the statement sees, so it is read again.
		sizes, err := t.sizes(ctx, `SELECT tenant, (SELECT CAST(SUM(bytes) AS BIGINT) FROM `+sizeParts+` WHERE tenant = s.tenant)
			FROM kv_sizes s WHERE tenant = ANY($1) ORDER BY tenant FOR SHARE`, tenants)
		if err != nil || len(sizes) == len(tenants) {
			return sizes, err
		}
		err = t.exec(ctx, `INSERT INTO kv_sizes (tenant) SELECT unnest($1::text[]) EXCEPT SELECT tenant FROM kv_sizes ORDER BY 1 ON CONFLICT DO NOTHING`, tenants)
		if err != nil {
			return nil, err
		}
	}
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

func (l *Ledger) scan(rows *sql.Rows) error {
	var item Item
	var bytes int
	err := rows.Scan(append(item.columns(), &bytes)...)
	l.rows[item.Key] = &ledgerRow{Entry: item.Entry, size: item.sizeWith(bytes)}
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
	*row = ledgerRow{e, e.Size(key), true}
}

// SaveLedger writes what has changed.
func (t *Tx) SaveLedger(ctx context.Context, l *Ledger) error {
	var removed, saved keyColumns
	var values []string
	var expiries []int64
	for key, row := range l.rows {
		if row.size == 0 {
			removed.add(key)
		} else if row.changed {
			saved.add(key)
			values, expiries = append(values, row.Value), append(expiries, row.Expires)
		}
	}
	var err error
	if removed.tenants != nil {
		err = t.exec(ctx, `DELETE FROM kv WHERE ctid = ANY(ARRAY(SELECT (SELECT ctid FROM kv WHERE tenant = t AND namespace = s AND name = n)
			FROM `+unnestKeys+`) AS k (t, s, n)))`, removed.args()...)
	}
	if err == nil && saved.tenants != nil {
		err = t.exec(ctx, `INSERT INTO kv SELECT * FROM `+unnestKeys+`, $4::text[], $5::bigint[])
			ON CONFLICT (tenant, namespace, name) DO UPDATE SET value = excluded.value, expires = excluded.expires`, saved.args(values, expiries)...)
	}
	if err != nil {
		return err
	}
	return t.grow(ctx, l.growth)
}
