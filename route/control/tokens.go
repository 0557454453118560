package control

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/txco/txco/route/internal/store"
)

// Tokens makes and checks tenants' credentials.
type Tokens struct{ state }

// tokenPrefix lets a scanner for leaked credentials recognise one.
const tokenPrefix = "txco_"

// Token stands for a tenant's credential, of which only a hash is stored.
type Token struct {
	ID      string    `json:"id"`
	Tenant  string    `json:"tenant"`
	Created time.Time `json:"created"`
	TokenTerms
	// Secret is the credential itself. Only a new Token has it.
	Secret string `json:"secret,omitempty"`
}

// TokenTerms are what the operator chooses for a token.
type TokenTerms struct {
	// Label says, for people, where it is used.
	Label string `json:"label,omitempty"`
	// Expose, if not empty, is the name of the one agent that it can be. It can do nothing else.
	Expose string `json:"expose,omitempty"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`
}

func tokenOf(t store.Token) Token {
	token := Token{ID: t.ID, Tenant: t.Tenant, Created: time.UnixMilli(t.Created).UTC(), TokenTerms: TokenTerms{Label: t.Label, Expose: t.Expose}}
	if t.Expires != 0 {
		token.Expires = time.UnixMilli(t.Expires).UTC()
	}
	return token
}

// Expired reports whether the token's time has passed.
func (t TokenTerms) Expired() bool { return !t.Expires.IsZero() && !time.Now().Before(t.Expires) }

// hashOf returns what is stored of a token's secret. It needs no salt, since the secret is random.
// A token with limits has another hash, so that a node too old to enforce them refuses it.
func hashOf(secret string, t store.Token) []byte {
	if t.Expose != "" || t.Expires != 0 {
		secret = "limited " + secret
	}
	hash := sha256.Sum256([]byte(secret))
	return hash[:]
}

const maxLabelBytes = 128

// Create gives a tenant one more token.
func (s Tokens) Create(ctx context.Context, tenant string, terms TokenTerms) (_ Token, err error) {
	stored := store.Token{ID: strings.ToLower(rand.Text()[:10]), Tenant: tenant, Created: time.Now().UnixMilli(), Label: terms.Label}
	switch {
	case len(terms.Label) > maxLabelBytes || strings.ContainsFunc(terms.Label, unicode.IsControl):
		return Token{}, refuse(ErrInvalid, "a label is one line of up to %d bytes", maxLabelBytes)
	case terms.Expired():
		return Token{}, refuse(ErrInvalid, "the token would have expired already; give a later time")
	case terms.Expires.After(time.Now().AddDate(1000, 0, 0)):
		return Token{}, refuse(ErrInvalid, "that is over 1000 years away; for a token that never expires, give no time")
	case !terms.Expires.IsZero():
		stored.Expires = terms.Expires.UnixMilli()
	}
	if terms.Expose != "" {
		stored.Expose, err = Agents(s).ParseName(terms.Expose)
		if err != nil {
			return Token{}, err
		}
	}
	secret := tokenPrefix + stored.ID + "_" + rand.Text()
	stored.Hash = hashOf(secret, stored)
	err = s.store.Update(ctx, func(tx *store.Tx) error {
		if err := requireTenant(ctx, tx.Reader, tenant); err != nil {
			return err
		}
		return tx.AddToken(ctx, stored)
	})
	if err != nil {
		return Token{}, err
	}
	token := tokenOf(stored)
	token.Secret = secret
	return token, nil
}

var tokenID = regexp.MustCompile(`^` + tokenPrefix + `([a-z0-9]+)_`)

// Identify returns the token that has a secret, or ErrNotFound.
func (s Tokens) Identify(ctx context.Context, secret string) (Token, error) {
	stored, err := store.Token{}, store.ErrNotFound
	if id := tokenID.FindStringSubmatch(secret); id != nil {
		stored, err = s.store.Token(ctx, id[1])
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return Token{}, err
	}
	switch token := tokenOf(stored); {
	case subtle.ConstantTimeCompare(hashOf(secret, stored), stored.Hash) != 1:
		return Token{}, refuse(ErrNotFound, "the token is unknown or has been revoked")
	case token.Expired():
		return Token{}, refuse(ErrNotFound, "the token expired at %s", token.Expires.Format(time.RFC3339))
	default:
		return token, nil
	}
}

// List lists a tenant's credentials, or with no tenant everyone's.
func (s Tokens) List(ctx context.Context, tenant string) ([]Token, error) {
	tokens, err := listOf(ctx, s.store, tenant, s.store.Tokens)
	return mapped(tokens, tokenOf), err
}

// Revoke revokes one credential of a tenant, or with no id all of them, and
// returns those that it revoked.
func (s Tokens) Revoke(ctx context.Context, tenant, id string) ([]Token, error) {
	var revoked []store.Token
	err := s.updateUrgently(ctx, func(tx *store.Tx) (err error) {
		if err := requireTenant(ctx, tx.Reader, tenant); err != nil {
			return err
		}
		revoked, err = tx.RemoveTokens(ctx, tenant, id)
		if err == nil && id != "" && len(revoked) == 0 {
			return refuse(ErrNotFound, "tenant %s has no token with that id; txco tenant token %[1]s --list shows those it has", tenant)
		}
		return err
	})
	return mapped(revoked, tokenOf), err
}
