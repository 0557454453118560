package store

import (
	"context"
	"errors"
	"fmt"
)

// The kinds of Removal.
const (
	RemovedStack    = "stack"
	RemovedHostname = "hostname"
	RemovedTenant   = "tenant"
)

// Removal is something of a tenant's that has been deleted.
type Removal struct{ Kind, Tenant, Name string }

func (r *Removal) columns() []any { return []any{&r.Kind, &r.Tenant, &r.Name} }

const noteRemovals = `INSERT INTO removals SELECT (SELECT revision FROM routing), `

// RemoveStack deletes a stack with its versions and its own secrets.
func (t *Tx) RemoveStack(ctx context.Context, tenant, name string) error {
	return t.execAll(ctx, []string{
		noteRemovals + `'stack', tenant, name FROM stacks WHERE tenant = $1 AND name = $2`,
		`DELETE FROM stacks WHERE tenant = $1 AND name = $2`,
		`DELETE FROM versions WHERE tenant = $1 AND stack = $2`,
		`DELETE FROM secrets WHERE tenant = $1 AND stack = $2`,
	}, tenant, name)
}

// RemoveTenant deletes all that a tenant has, except for its usage, and its keys, which may be
// too many for one transaction: see PurgeKeys.
func (t *Tx) RemoveTenant(ctx context.Context, slug string) error {
	statements := []string{
		noteRemovals + `'stack', tenant, name FROM stacks WHERE tenant = $1`,
		noteRemovals + `'hostname', tenant, name FROM hostnames WHERE tenant = $1`,
		noteRemovals + `'tenant', slug, '' FROM tenants WHERE slug = $1`,
	}
	for _, table := range []string{"journal", "stacks", "versions", "hostnames", "secrets", "tokens"} {
		statements = append(statements, `DELETE FROM `+table+` WHERE tenant = $1`)
	}
	if err := t.execAll(ctx, statements, slug); err != nil {
		return err
	}
	if _, err := t.LockSinks(ctx, slug); err != nil {
		return err
	}
	return t.exec(ctx, `DELETE FROM tenants WHERE slug = $1`, slug) // and so its sinks and streams
}

// RemoveKeys deletes all of a tenant's keys at once.
func (t *Tx) RemoveKeys(ctx context.Context, slug string) error {
	return t.execAll(ctx, []string{`DELETE FROM kv_sizes WHERE tenant = $1`, `DELETE FROM kv WHERE tenant = $1`}, slug)
}

// purgeStep is how many keys one transaction deletes, while other writes wait.
const purgeStep = 1000

// PurgeKeys deletes the keys of tenants who have been deleted, a few at a time.
func (s *Store) PurgeKeys(ctx context.Context) error {
	const orphan = `SELECT tenant FROM kv_sizes WHERE tenant <> '' AND tenant NOT IN (SELECT slug FROM tenants) LIMIT 1`
	step := func(t *Tx) error {
		gone, err := one[cell[string]](ctx, t.Reader, orphan+t.dialect.locking("FOR UPDATE")) // which keeps the name from being taken again
		if err != nil {
			return err
		}
		some := fmt.Sprintf(whereKeys, `SELECT tenant, namespace, name FROM kv WHERE tenant = $1 LIMIT $2`)
		if err := t.exec(ctx, `DELETE FROM kv `+some, gone.value, purgeStep); err != nil {
			return err
		}
		return t.exec(ctx, `DELETE FROM kv_sizes WHERE tenant = $1 AND NOT EXISTS (SELECT 1 FROM kv WHERE tenant = $1)`, gone.value)
	}
	_, err := one[cell[string]](ctx, s.Reader, orphan)
	for err == nil {
		err = s.urgently(ctx, s.transact(ctx, step), step)
	}
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (t *Tx) execAll(ctx context.Context, statements []string, args ...any) error {
	for _, statement := range statements {
		if err := t.exec(ctx, statement, args...); err != nil {
			return err
		}
	}
	return nil
}
