package store

import (
	"context"
	"database/sql"
	"maps"
	"slices"
)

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

// shareSizes returns the sizes of tenants, and takes a shared lock on each. That keeps out only
// whoever changes all of a tenant's keys, as its deletion does.
func (t *Tx) shareSizes(ctx context.Context, tenants []string) (map[string]int64, error) {
	for {
		sizes, err := t.sizes(ctx, `SELECT tenant, bytes + CAST(COALESCE((SELECT SUM(bytes) FROM kv_growth WHERE tenant = s.tenant), 0) AS BIGINT)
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
