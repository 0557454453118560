package store

import "context"

// Tenant is a tenant and the terms on which it is admitted.
type Tenant struct {
	Slug      string
	Suspended bool
	Status    int
	Reason    string
	Rate      float64
	Burst     int
	MaxConns  int
	ConnRate  float64
}

func (t *Tenant) columns() []any {
	return []any{&t.Slug, &t.Suspended, &t.Status, &t.Reason, &t.Rate, &t.Burst, &t.MaxConns, &t.ConnRate}
}

const selectTenants = `SELECT slug, suspended, status, reason, rate, burst, max_conns, conn_rate FROM tenants `

// Tenant returns one tenant.
func (r Reader) Tenant(ctx context.Context, slug string) (Tenant, error) {
	return one[Tenant](ctx, r, selectTenants+`WHERE slug = $1`, slug)
}

// Tenants returns every tenant.
func (r Reader) Tenants(ctx context.Context) ([]Tenant, error) {
	return list[Tenant](ctx, r, selectTenants+`ORDER BY slug`)
}

// SaveTenant creates or replaces a tenant.
func (t *Tx) SaveTenant(ctx context.Context, n Tenant) error {
	return t.exec(ctx, `INSERT INTO tenants (slug, suspended, status, reason, rate, burst, max_conns, revision, conn_rate)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (slug) DO UPDATE
		SET suspended = $2, status = $3, reason = $4, rate = $5, burst = $6, max_conns = $7, revision = $8, conn_rate = $9`,
		n.Slug, n.Suspended, n.Status, n.Reason, n.Rate, n.Burst, n.MaxConns, t.revision, n.ConnRate)
}
