package store

import "context"

// Token is the hash of one credential of a tenant.
type Token struct {
	ID, Tenant    string
	Hash          []byte
	Created       int64
	Label, Expose string
	Expires       int64 // 0 for never
}

func (t *Token) columns() []any {
	return []any{&t.ID, &t.Tenant, &t.Hash, &t.Created, &t.Label, &t.Expose, &t.Expires}
}

const tokenColumns = ` id, tenant, hash, created, label, expose, expires `

// Token returns one token.
func (r Reader) Token(ctx context.Context, id string) (Token, error) {
	return one[Token](ctx, r, `SELECT`+tokenColumns+`FROM tokens WHERE id = $1`, id)
}

// Tokens returns a tenant's tokens, or with no tenant everyone's.
func (r Reader) Tokens(ctx context.Context, tenant string) ([]Token, error) {
	return list[Token](ctx, r, `SELECT`+tokenColumns+`FROM tokens WHERE $1 IN ('', tenant) ORDER BY created, id`, tenant)
}

// AddToken stores a token.
func (t *Tx) AddToken(ctx context.Context, token Token) error {
	return t.exec(ctx, `INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		token.ID, token.Tenant, token.Hash, token.Created, token.Label, token.Expose, token.Expires)
}

// RemoveTokens removes one token of a tenant, or with no id all of them.
func (t *Tx) RemoveTokens(ctx context.Context, tenant, id string) ([]Token, error) {
	return list[Token](ctx, t.Reader, `DELETE FROM tokens WHERE tenant = $1 AND $2 IN ('', id) RETURNING`+tokenColumns, tenant, id)
}
