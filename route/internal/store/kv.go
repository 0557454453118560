package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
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
func (e Entry) Size(key Key) int64 {
	if e.Value == "" {
		return 0
	}
	return int64(len(key.Namespace) + len(key.Name) + len(e.Value) + entryOverhead)
}

// Item is a key with its entry.
type Item struct {
	Key
	Entry
}

func (i *Item) columns() []any { return []any{&i.Tenant, &i.Namespace, &i.Name, &i.Value, &i.Expires} }

// args gives the names as bytes: they need not be UTF-8, and must sort as bytes do.
func (k Key) args() []any { return []any{k.Tenant, []byte(k.Namespace), []byte(k.Name)} }

const (
	selectItems = `SELECT tenant, namespace, name, value, expires FROM kv `
	selectNames = `SELECT tenant, namespace, name, '', expires FROM kv `
	whereKey    = `WHERE tenant = $1 AND namespace = $2 AND name = $3`
	// Without the inner SELECT, SQLite would scan the table.
	whereKeys = `WHERE (tenant, namespace, name) IN (SELECT * FROM (%s) wanted)`
)

// Entry returns what a key holds, expired or not.
func (r Reader) Entry(ctx context.Context, key Key) (Entry, error) {
	item, err := one[Item](ctx, r, selectItems+whereKey, key.args()...)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return item.Entry, err
}

// Entries returns what keys hold, expired or not. One that holds nothing has the zero Entry.
func (r Reader) Entries(ctx context.Context, keys []Key) (map[Key]Entry, error) {
	entries, wanted := make(map[Key]Entry, len(keys)), r.values()
	for _, key := range keys {
		if _, seen := entries[key]; !seen {
			entries[key] = Entry{}
			wanted.add(key.args()...)
		}
	}
	if len(keys) == 0 {
		return entries, nil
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

// Expired returns items that have expired by now.
func (r Reader) Expired(ctx context.Context, now int64, limit int) ([]Item, error) {
	return list[Item](ctx, r, selectNames+`WHERE expires > 0 AND expires <= $1 LIMIT $2`, now, limit)
}

// Ledger is some keys' entries and their tenants' sizes, to be changed together.
type Ledger struct {
	Entries map[Key]Entry
	Sizes   map[string]int64
}

// Set changes an entry that the Ledger was opened with, and its tenant's size.
func (l Ledger) Set(key Key, e Entry) {
	l.Sizes[key.Tenant] += e.Size(key) - l.Entries[key].Size(key)
	l.Entries[key] = e
}

type tenantSize struct {
	tenant string
	bytes  int64
}

func (t *tenantSize) columns() []any { return []any{&t.tenant, &t.bytes} }

// UpdateKV reads the keys, lets change work on them in memory, and commits the
// difference. That takes the same few statements for any number of keys.
func (s *Store) UpdateKV(ctx context.Context, keys []Key, change func(Ledger)) error {
	return s.transact(ctx, func(t *Tx) error {
		before, err := t.openLedger(ctx, keys)
		if err != nil {
			return err
		}
		after := Ledger{maps.Clone(before.Entries), maps.Clone(before.Sizes)}
		change(after)
		return t.saveLedger(ctx, before, after)
	})
}

func (t *Tx) openLedger(ctx context.Context, keys []Key) (Ledger, error) {
	l, tenants := Ledger{Sizes: map[string]int64{}}, t.values()
	for _, key := range keys {
		l.Sizes[key.Tenant] = 0
	}
	// Writing a tenant's size locks its keys against other writers, in one order for all.
	for _, tenant := range slices.Sorted(maps.Keys(l.Sizes)) {
		tenants.add(tenant)
	}
	sizes, err := list[tenantSize](ctx, t.Reader, `INSERT INTO kv_sizes (tenant) `+tenants.String()+`
		ON CONFLICT (tenant) DO UPDATE SET bytes = kv_sizes.bytes RETURNING tenant, bytes`, tenants.args...)
	if err != nil {
		return l, err
	}
	for _, size := range sizes {
		l.Sizes[size.tenant] = size.bytes
	}
	l.Entries, err = t.Entries(ctx, keys)
	return l, err
}

func (t *Tx) saveLedger(ctx context.Context, before, after Ledger) error {
	saved, removed, sizes := t.values(), t.values(), t.values()
	for key, e := range after.Entries {
		switch {
		case e == before.Entries[key]:
		case e.Value != "":
			saved.add(append(key.args(), e.Value, e.Expires)...)
		default:
			removed.add(key.args()...)
		}
	}
	for tenant, size := range after.Sizes {
		if size != before.Sizes[tenant] {
			sizes.add(tenant, size)
		}
	}
	if err := t.execValues(ctx, `DELETE FROM kv `+whereKeys, removed); err != nil {
		return err
	}
	if err := t.execValues(ctx, `INSERT INTO kv %s
		ON CONFLICT (tenant, namespace, name) DO UPDATE SET value = excluded.value, expires = excluded.expires`, saved); err != nil {
		return err
	}
	return t.execValues(ctx, `INSERT INTO kv_sizes %s ON CONFLICT (tenant) DO UPDATE SET bytes = excluded.bytes`, sizes)
}
