package route

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/txco/txco/route/internal/oracle/internal/store"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
)

// Limits on secrets.
const (
	maxSecretBytes = 64 << 10
	maxSecrets     = 1000 // of one tenant
)

// Secret names a secret. Nothing returns its value.
type Secret struct {
	// Tenant is empty, in a listing, for a secret of the boot stack.
	Tenant string `json:"tenant"`
	// Stack is the one stack whose rules may use it, or empty for all the tenant's.
	Stack   string    `json:"stack,omitempty"`
	Name    string    `json:"name"`
	Updated time.Time `json:"updated,omitzero"`
}

var secretName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,127}$`)

// SetSecret stores a secret, encrypted, or replaces it.
func (r *Router) SetSecret(ctx context.Context, s Secret, plain []byte) error {
	switch err := txcl.CheckStackName(s.Stack); {
	case s.Stack != "" && err != nil:
		return refuse(ErrInvalid, "%v", err)
	case !secretName.MatchString(s.Name):
		return refuse(ErrInvalid, "a secret's name is up to 128 letters, digits, _, . and -, starting with a letter, such as API_KEY")
	case len(plain) == 0 || len(plain) > maxSecretBytes:
		return refuse(ErrInvalid, "a secret's value must be 1 to %d bytes", maxSecretBytes)
	case r.ops.Vault == nil:
		return refuse(ErrInvalid, "this node has no key to encrypt secrets under")
	}
	owner := Target{s.Tenant, s.Stack}.owned().Tenant
	sealed := r.ops.Vault.Seal(store.Secret{Tenant: owner, Stack: s.Stack, Name: s.Name, Updated: time.Now().UnixMilli()}, plain)
	return r.store.Update(ctx, func(tx *store.Tx) error {
		if err := requireTenant(ctx, tx.Reader, s.Tenant); err != nil {
			return err
		}
		if err := tx.SaveSecret(ctx, sealed); err != nil {
			return err
		}
		count, err := tx.CountSecrets(ctx, owner)
		if count > maxSecrets {
			return refuse(ErrConflict, "a tenant may have %d secrets: remove one first", maxSecrets)
		}
		return err
	})
}

// RemoveSecret removes a secret.
func (r *Router) RemoveSecret(ctx context.Context, s Secret) error {
	err := r.store.Update(ctx, func(tx *store.Tx) error {
		if err := requireTenant(ctx, tx.Reader, s.Tenant); err != nil {
			return err
		}
		return tx.RemoveSecret(ctx, Target{s.Tenant, s.Stack}.owned().Tenant, s.Stack, s.Name)
	})
	if errors.Is(err, store.ErrNotFound) {
		return refuse(ErrNotFound, "there is no such secret; txco secrets list shows each with its stack, which --stack must match")
	}
	return err
}

// Secrets lists a tenant's secrets, or with no tenant everyone's.
func (r *Router) Secrets(ctx context.Context, tenant string) ([]Secret, error) {
	return listOf(ctx, r, tenant, r.store.Secrets, func(s store.Secret) Secret {
		return Secret{s.Tenant, s.Stack, s.Name, time.UnixMilli(s.Updated).UTC()}
	})
}
