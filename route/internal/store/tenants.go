package store

import "context"

// Tenant is a tenant and the terms on which it is admitted. The admin API shows it as it is.
type Tenant struct {
	Slug string `json:"slug"`
	// Suspended denies every event with Status and Reason, or "403 suspended".
	Suspended bool   `json:"suspended"`
	Status    int    `json:"status,omitempty"`
	Reason    string `json:"reason,omitempty"`
	// Rate is the events allowed each second, with bursts of Burst, or of a
	// second's worth if that is zero. A zero Rate is no limit.
	Rate  float64 `json:"rate,omitempty"`
	Burst int     `json:"burst,omitempty"`
	// MaxConns, unless zero, caps its connections in place of the node's cap.
	MaxConns int `json:"max_conns,omitempty"`
	// ConnRate is the events that one connection may raise each second, with bursts of a
	// second's worth. Further ones wait. Zero is no limit.
	ConnRate float64 `json:"conn_rate,omitempty"`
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
