package store

import "context"

// Secret is one sealed value. Its Stack is "" if it is for the whole tenant.
type Secret struct {
	Tenant, Stack, Name string
	Sealed              []byte
	Updated             int64
}

func (s *Secret) columns() []any { return []any{&s.Tenant, &s.Stack, &s.Name, &s.Sealed, &s.Updated} }

const selectSecrets = `SELECT tenant, stack, name, sealed, updated FROM secrets `

// Secret returns the stack's own secret of that name, or else the tenant's.
func (r Reader) Secret(ctx context.Context, tenant, stack, name string) (Secret, error) {
	return one[Secret](ctx, r, selectSecrets+`WHERE tenant = $1 AND stack IN ($2, '') AND name = $3 ORDER BY stack DESC`, tenant, stack, name)
}

// AnySecret returns some secret, to try a key on.
func (r Reader) AnySecret(ctx context.Context) (Secret, error) {
	return one[Secret](ctx, r, selectSecrets+`LIMIT 1`)
}

// Secrets returns a tenant's secrets, or with no tenant everyone's.
func (r Reader) Secrets(ctx context.Context, tenant string) ([]Secret, error) {
	return list[Secret](ctx, r, selectSecrets+`WHERE $1 IN ('', tenant) ORDER BY tenant, name, stack`, tenant)
}

// CountSecrets returns how many secrets a tenant has.
func (t *Tx) CountSecrets(ctx context.Context, tenant string) (int64, error) {
	return t.number(ctx, `SELECT COUNT(*) FROM secrets WHERE tenant = $1`, tenant)
}

// SaveSecret creates or replaces a secret.
func (t *Tx) SaveSecret(ctx context.Context, s Secret) error {
	return t.exec(ctx, `INSERT INTO secrets VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (tenant, stack, name) DO UPDATE SET sealed = $4, updated = $5`, s.Tenant, s.Stack, s.Name, s.Sealed, s.Updated)
}

// RemoveSecret removes a secret.
func (t *Tx) RemoveSecret(ctx context.Context, tenant, stack, name string) error {
	_, err := one[Secret](ctx, t.Reader, `DELETE FROM secrets WHERE tenant = $1 AND stack = $2 AND name = $3
		RETURNING tenant, stack, name, sealed, updated`, tenant, stack, name)
	return err
}
