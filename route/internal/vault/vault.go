// Package vault owns the sealing of secrets, so that the store and its backups
// hold none in the clear.
package vault

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"

	"github.com/txco/txco/route/internal/store"
)

// KeyBytes is the length of a key.
const KeyBytes = 32

var errWrongKey = errors.New("the stored secrets were encrypted under another key, whose file is missing or has been replaced: restore it, or name it with --secret-key-file")

// Vault seals and opens secrets with AES-256-GCM.
type Vault struct {
	store *store.Store
	aead  cipher.AEAD
}

// Open returns a Vault, unless the store's secrets were sealed under another key.
func Open(ctx context.Context, s *store.Store, key []byte) (*Vault, error) {
	if len(key) != KeyBytes {
		return nil, fmt.Errorf("the secrets key must be %d bytes, not %d", KeyBytes, len(key))
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	v := &Vault{store: s}
	if v.aead, err = cipher.NewGCMWithRandomNonce(block); err != nil {
		return nil, err
	}
	sample, err := s.AnySecret(ctx)
	if err == nil {
		_, err = v.open(sample)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	return v, nil
}

// owner ties a sealed value to its row, so that it opens in no other.
func owner(s store.Secret) []byte { return fmt.Appendf(nil, "%q %q %q", s.Tenant, s.Stack, s.Name) }

// Seal returns s with plain sealed in it.
func (v *Vault) Seal(s store.Secret, plain []byte) store.Secret {
	s.Sealed = v.aead.Seal(nil, nil, plain, owner(s))
	return s
}

func (v *Vault) open(s store.Secret) (string, error) {
	plain, err := v.aead.Open(nil, nil, s.Sealed, owner(s))
	if err != nil {
		return "", errWrongKey
	}
	return string(plain), nil
}

// Reveal returns the stack's own secret of that name, or else the tenant's. A nil
// Vault has none.
func (v *Vault) Reveal(ctx context.Context, tenant, stack, name string) (string, error) {
	s, err := store.Secret{}, store.ErrNotFound
	if v != nil {
		s, err = v.store.Secret(ctx, tenant, stack, name)
	}
	if errors.Is(err, store.ErrNotFound) {
		return "", fmt.Errorf("there is no secret %.80q: add it with txco secrets set", name)
	} else if err != nil {
		return "", err
	}
	return v.open(s)
}
