package store

import "context"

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

// RemoveTenant deletes all that a tenant has, except for its usage.
func (t *Tx) RemoveTenant(ctx context.Context, slug string) error {
	statements := []string{
		noteRemovals + `'stack', tenant, name FROM stacks WHERE tenant = $1`,
		noteRemovals + `'hostname', tenant, name FROM hostnames WHERE tenant = $1`,
		noteRemovals + `'tenant', slug, '' FROM tenants WHERE slug = $1`,
	}
	for _, table := range []string{"kv_sizes", "kv", "journal", "stacks", "versions", "hostnames", "secrets", "tokens"} {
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

func (t *Tx) execAll(ctx context.Context, statements []string, args ...any) error {
	for _, statement := range statements {
		if err := t.exec(ctx, statement, args...); err != nil {
			return err
		}
	}
	return nil
}
