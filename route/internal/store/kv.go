package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// Key names one kv entry.
type Key struct{ Tenant, Namespace, Name string }

// Entry is what a key holds. The zero Entry is an absent one.
type Entry struct {
	Value   string // JSON text
	Expires int64  // Unix milliseconds, or 0 for never
}

// Live returns e, or no entry if it has expired by now.
func (e Entry) Live(now int64) Entry {
	if e.Expires != 0 && e.Expires <= now {
		return Entry{}
	}
	return e
}

// entryOverhead is what an entry counts against its tenant besides its text.
const entryOverhead = 32

// Size returns what e counts against its tenant when held under key.
func (e Entry) Size(key Key) int64 { return key.sizeWith(len(e.Value)) }

func (k Key) sizeWith(valueBytes int) int64 {
	if valueBytes == 0 {
		return 0
	}
	return int64(len(k.Namespace) + len(k.Name) + valueBytes + entryOverhead)
}

// Item is a key with its entry.
type Item struct {
	Key
	Entry
}

func (i *Item) columns() []any { return []any{&i.Tenant, &i.Namespace, &i.Name, &i.Value, &i.Expires} }

// Compare orders keys as the databases do.
func (k Key) Compare(other Key) int {
	if k.Tenant == other.Tenant && k.Namespace == other.Namespace {
		return strings.Compare(k.Name, other.Name)
	}
	return cmp.Or(strings.Compare(k.Tenant, other.Tenant), strings.Compare(k.Namespace, other.Namespace))
}

// args gives the names as bytes: they need not be UTF-8, and must sort as bytes do.
func (k Key) args() []any { return []any{k.Tenant, []byte(k.Namespace), []byte(k.Name)} }

const (
	selectItems = `SELECT tenant, namespace, name, value, expires FROM kv `
	selectNames = `SELECT tenant, namespace, name, '', expires FROM kv `
	// Without the inner SELECT, SQLite would scan the table.
	whereKeys = `WHERE (tenant, namespace, name) IN (SELECT * FROM (%s) wanted)`
)

// Entries returns what the items' keys hold, expired or not. One that holds nothing has the zero Entry.
func (r Reader) Entries(ctx context.Context, keys []Item) (map[Key]Entry, error) {
	entries, wanted := make(map[Key]Entry, len(keys)), r.values()
	for _, item := range keys {
		key := item.Key
		if _, seen := entries[key]; !seen {
			entries[key] = Entry{}
			wanted.add(key.args()...)
		}
	}
	items, err := list[Item](ctx, r, selectItems+fmt.Sprintf(whereKeys, wanted), wanted.args...)
	for _, item := range items {
		entries[item.Key] = item.Entry
	}
	return entries, err
}

// Items returns the live items of a namespace whose names follow after.Name,
// with their values or without.
func (r Reader) Items(ctx context.Context, after Key, now int64, limit int, values bool) ([]Item, error) {
	query := selectNames
	if values {
		query = selectItems
	}
	return list[Item](ctx, r, query+`WHERE tenant = $1 AND namespace = $2 AND name > $3 AND (expires = 0 OR expires > $4)
		ORDER BY name LIMIT $5`, after.Tenant, []byte(after.Namespace), append([]byte{}, after.Name...), now, limit)
}

// Row is a key, and what its row counts against its tenant.
type Row struct {
	Key
	Size int64
}

func (r *Row) columns() []any { return []any{&r.Tenant, &r.Namespace, &r.Name, &r.Size} }

// rowSize is Entry.Size in SQL, for a row that is there.
var rowSize = fmt.Sprintf(`octet_length(namespace) + octet_length(name) + octet_length(value) + %d`, entryOverhead)

type tenantSize struct {
	tenant string
	bytes  int64
}

func (t *tenantSize) columns() []any { return []any{&t.tenant, &t.bytes} }

// sizeParts is the rows that add up to each tenant's size.
const sizeParts = `(SELECT tenant, bytes FROM kv_sizes UNION ALL SELECT tenant, bytes FROM kv_growth) parts`

// KVSizes returns what the rows of each tenant count against it.
func (r Reader) KVSizes(ctx context.Context) (map[string]int64, error) {
	found, err := list[tenantSize](ctx, r, `SELECT tenant, CAST(SUM(bytes) AS BIGINT) FROM `+sizeParts+` GROUP BY tenant`)
	sizes := map[string]int64{}
	for _, size := range found {
		sizes[size.tenant] = size.bytes
	}
	return sizes, err
}

// grow adds to tenants' sizes.
func (t *Tx) grow(ctx context.Context, growth map[string]int64) error {
	const shards = 64
	rows, shard := t.values(), rand.IntN(shards)
	for _, tenant := range slices.Sorted(maps.Keys(growth)) { // so that two nodes lock in one order
		if bytes := growth[tenant]; bytes != 0 && t.store.Shared() {
			rows.add(tenant, shard, bytes)
		} else if bytes != 0 {
			rows.add(tenant, bytes)
		}
	}
	if t.store.Shared() {
		return t.execValues(ctx, `INSERT INTO kv_growth %s ON CONFLICT (tenant, shard) DO UPDATE SET bytes = kv_growth.bytes + excluded.bytes`, rows)
	}
	return t.execValues(ctx, `INSERT INTO kv_sizes %s ON CONFLICT (tenant) DO UPDATE SET bytes = kv_sizes.bytes + excluded.bytes`, rows)
}

// HasExpired reports whether any row has expired by now.
func (r Reader) HasExpired(ctx context.Context, now int64) (bool, error) {
	n, err := r.number(ctx, `SELECT COUNT(*) FROM (SELECT 1 FROM kv WHERE expires > 0 AND expires <= $1 LIMIT 1) one`, now)
	return n > 0, err
}

// RemoveExpired deletes up to limit rows that have expired by now, and returns them.
func (t *Tx) RemoveExpired(ctx context.Context, now int64, limit int) ([]Row, error) {
	wanted := `SELECT tenant, namespace, name FROM kv WHERE expires > 0 AND expires <= $1 LIMIT $2`
	if t.store.Shared() { // with the locks that a Ledger takes
		wanted = `SELECT tenant, namespace, name FROM kv JOIN kv_sizes USING (tenant) WHERE expires > 0 AND expires <= $1 LIMIT $2
			FOR SHARE OF kv_sizes SKIP LOCKED FOR UPDATE OF kv SKIP LOCKED`
	}
	query := `DELETE FROM kv ` + fmt.Sprintf(whereKeys, wanted) + ` RETURNING tenant, namespace, name, ` + rowSize
	if err := t.store.fault(query); err != nil {
		return nil, t.dialect.explain(ctx, err, false)
	}
	removed, err := list[Row](ctx, t.Reader, query, now, limit)
	if err != nil {
		return nil, err
	}
	growth := map[string]int64{}
	for _, row := range removed {
		growth[row.Tenant] -= row.Size
	}
	return removed, t.grow(ctx, growth)
}
