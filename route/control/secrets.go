package control

import (
	"context"
	"errors"
	"time"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/vault"
)

// Limits on secrets.
const (
	maxSecretBytes = 64 << 10
	maxSecrets     = 1000 // of one tenant
)

// Secrets keeps the values that rules may use and nobody may read.
type Secrets struct {
	state
	vault *vault.Vault // nil without Options.SecretKey
}

// Secret names a secret. Nothing returns its value.
type Secret struct {
	// Tenant is empty, in a listing, for a secret of the boot stack.
	Tenant string `json:"tenant"`
	// Stack is the one stack whose rules may use it, or empty for all the tenant's.
	Stack   string    `json:"stack,omitempty"`
	Name    string    `json:"name"`
	Updated time.Time `json:"updated,omitzero"`
}

// Set stores a secret, encrypted, or replaces it.
func (s Secrets) Set(ctx context.Context, secret Secret, plain []byte) error {
	if err := txcl.CheckStackName(secret.Stack); err != nil && secret.Stack != "" {
		return invalid(err)
	}
	switch {
	case !builtin.IsName(secret.Name):
		return refuse(ErrInvalid, "a secret's name is up to 128 letters, digits, _, . and -, starting with a letter, such as API_KEY")
	case len(plain) == 0 || len(plain) > maxSecretBytes:
		return refuse(ErrInvalid, "a secret's value must be 1 to %d bytes", maxSecretBytes)
	case s.vault == nil:
		return refuse(ErrInvalid, "this node has no key to encrypt secrets under")
	}
	owner := table.Owner(secret.Tenant, secret.Stack)
	sealed := s.vault.Seal(store.Secret{Tenant: owner, Stack: secret.Stack, Name: secret.Name, Updated: time.Now().UnixMilli()}, plain)
	return s.update(ctx, nil, func(tx *store.Tx) error {
		if err := requireTenant(ctx, tx.Reader, secret.Tenant); err != nil {
			return err
		}
		if err := s.vault.AgreeOnKey(ctx, tx); errors.Is(err, ErrWrongKey) {
			return refuse(ErrConflict, "the fleet's secrets key has been changed: restart this node with the new one")
		} else if err != nil {
			return err
		}
		if err := tx.SaveSecret(ctx, sealed); err != nil {
			return err
		}
		count, err := tx.CountSecrets(ctx, owner)
		if err != nil {
			return err
		}
		if count > maxSecrets {
			return refuse(ErrConflict, "a tenant may have %d secrets: remove one first", maxSecrets)
		}
		return tx.RestartSinks(ctx, owner)
	})
}

// Remove removes a secret.
func (s Secrets) Remove(ctx context.Context, secret Secret) error {
	err := s.update(ctx, nil, func(tx *store.Tx) error {
		if err := requireTenant(ctx, tx.Reader, secret.Tenant); err != nil {
			return err
		}
		owner := table.Owner(secret.Tenant, secret.Stack)
		if err := tx.RemoveSecret(ctx, owner, secret.Stack, secret.Name); err != nil {
			return err
		}
		return tx.RestartSinks(ctx, owner)
	})
	if errors.Is(err, store.ErrNotFound) {
		return refuse(ErrNotFound, "there is no such secret; txco secrets list shows each with its stack, which --stack must match")
	}
	return err
}

// List lists a tenant's secrets, or with no tenant everyone's.
func (s Secrets) List(ctx context.Context, tenant string) ([]Secret, error) {
	secrets, err := listOf(ctx, s.store, tenant, s.store.Secrets)
	return mapped(secrets, func(secret store.Secret) Secret {
		return Secret{secret.Tenant, secret.Stack, secret.Name, time.UnixMilli(secret.Updated).UTC()}
	}), err
}
