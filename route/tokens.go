package route

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/txco/txco/route/internal/store"
)

// tokenPrefix lets a scanner for leaked credentials recognise one.
const tokenPrefix = "txco_"

// Token stands for a tenant's credential, of which only a hash is stored.
type Token struct {
	ID      string    `json:"id"`
	Tenant  string    `json:"tenant"`
	Created time.Time `json:"created"`
	// Secret is the credential itself. Only NewToken gives it.
	Secret string `json:"secret,omitempty"`
}

func tokenOf(t store.Token) Token {
	return Token{ID: t.ID, Tenant: t.Tenant, Created: time.UnixMilli(t.Created).UTC()}
}

// NewToken gives a tenant one more credential.
func (r *Router) NewToken(ctx context.Context, tenant string) (Token, error) {
	id := strings.ToLower(rand.Text()[:10])
	secret := tokenPrefix + id + "_" + rand.Text()
	// A plain hash will do: the secret is random, so there is nothing to guess.
	hash := sha256.Sum256([]byte(secret))
	stored := store.Token{ID: id, Tenant: tenant, Hash: hash[:], Created: time.Now().UnixMilli()}
	if err := r.store.Update(ctx, func(tx *store.Tx) error {
		if err := requireTenant(ctx, tx.Reader, tenant); err != nil {
			return err
		}
		return tx.AddToken(ctx, stored)
	}); err != nil {
		return Token{}, err
	}
	token := tokenOf(stored)
	token.Secret = secret
	return token, nil
}

// Tokens lists a tenant's credentials, or with no tenant everyone's.
func (r *Router) Tokens(ctx context.Context, tenant string) ([]Token, error) {
	return listOf(ctx, r, tenant, r.store.Tokens, tokenOf)
}

// RevokeTokens revokes one credential of a tenant, or with no id all of them, and
// returns those that it revoked.
func (r *Router) RevokeTokens(ctx context.Context, tenant, id string) ([]Token, error) {
	var revoked []store.Token
	err := r.updateUrgently(ctx, func(tx *store.Tx) (err error) {
		if err := requireTenant(ctx, tx.Reader, tenant); err != nil {
			return err
		}
		if revoked, err = tx.RemoveTokens(ctx, tenant, id); err == nil && id != "" && len(revoked) == 0 {
			return refuse(ErrNotFound, "tenant %s has no token with that id; txco tenant token %[1]s --list shows those it has", tenant)
		}
		return err
	})
	return mapped(revoked, tokenOf), err
}

var tokenID = regexp.MustCompile(`^` + tokenPrefix + `([a-z0-9]+)_`)

// Authenticate returns the tenant whose credential secret is, or ErrNotFound.
func (r *Router) Authenticate(ctx context.Context, secret string) (tenant string, err error) {
	stored, err := store.Token{}, store.ErrNotFound
	if id := tokenID.FindStringSubmatch(secret); id != nil {
		stored, err = r.store.Token(ctx, id[1])
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	if hash := sha256.Sum256([]byte(secret)); subtle.ConstantTimeCompare(hash[:], stored.Hash) != 1 {
		return "", refuse(ErrNotFound, "the token is unknown or has been revoked")
	}
	return stored.Tenant, nil
}
