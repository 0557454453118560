package store

import "context"

// Hostname is one tenant's claim on a name. At most one claim is verified, and connections that
// ask for the name then enter an inlet of its Stack. The admin API shows it as it is.
type Hostname struct {
	// A Name such as *.dev.example.com stands for every name directly under it that has no
	// verified claim of its own. It needs no Stack, if it is for agents only.
	Name     string `json:"name"`
	Tenant   string `json:"tenant"`
	Stack    string `json:"stack"`
	Verified bool   `json:"verified"`
	// Token is what the name's DNS must show for it to be verified.
	Token   string `json:"token,omitempty"`
	Removed bool   `json:"-"`
}

func (h *Hostname) columns() []any {
	return []any{&h.Name, &h.Tenant, &h.Stack, &h.Verified, &h.Token, &h.Removed}
}

const selectHostnames = `SELECT name, tenant, stack, verified, token, removed FROM hostnames `

// Claims returns every tenant's claim on a name.
func (r Reader) Claims(ctx context.Context, name string) ([]Hostname, error) {
	return list[Hostname](ctx, r, selectHostnames+`WHERE name = $1 AND NOT removed`, name)
}

// Hostnames returns a tenant's claims, or with no tenant everyone's.
func (r Reader) Hostnames(ctx context.Context, tenant string) ([]Hostname, error) {
	return list[Hostname](ctx, r, selectHostnames+`WHERE $1 IN ('', tenant) AND NOT removed ORDER BY name, tenant`, tenant)
}

// CountUnverified returns how many of a tenant's claims are not verified.
func (r Reader) CountUnverified(ctx context.Context, tenant string) (int64, error) {
	return r.number(ctx, `SELECT COUNT(*) FROM hostnames WHERE tenant = $1 AND NOT verified AND NOT removed`, tenant)
}

// SaveHostname creates, replaces or removes a claim.
func (t *Tx) SaveHostname(ctx context.Context, h Hostname) error {
	return t.exec(ctx, `INSERT INTO hostnames VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (name, tenant) DO UPDATE SET stack = $3, verified = $4, token = $5, removed = $6, revision = $7`,
		h.Name, h.Tenant, h.Stack, h.Verified && !h.Removed, h.Token, h.Removed, t.revision)
}
