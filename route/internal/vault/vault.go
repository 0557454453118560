// Package vault owns the sealing of secrets and of a fleet's certificates, so
// that the store and its backups hold none in the clear.
package vault

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"time"

	"github.com/txco/txco/route/internal/store"
)

// KeyBytes is the length of a key.
const KeyBytes = 32

// ErrWrongKey reports a key other than the store's.
var ErrWrongKey = errors.New("the store's secrets are encrypted under another key")

// ErrNoSecret reports a name that neither the stack nor its tenant has a secret for.
var ErrNoSecret = errors.New("there is no secret")

// witnessName is the file whose only use is to open under one key.
const witnessName = "witness"

// Vault seals and opens secrets with AES-256-GCM.
type Vault struct {
	store *store.Store
	aead  cipher.AEAD
}

func newVault(s *store.Store, key []byte) (*Vault, error) {
	if len(key) != KeyBytes {
		return nil, fmt.Errorf("the secrets key must be %d bytes, not %d", KeyBytes, len(key))
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &Vault{s, aead}, err
}

// Open returns a Vault, unless the store's secrets were sealed under another key.
func Open(ctx context.Context, s *store.Store, key []byte) (*Vault, error) {
	v, err := newVault(s, key)
	if err != nil {
		return nil, err
	}
	if s.Shared() {
		return v, s.UpdateFiles(ctx, func(tx *store.Tx) error { return v.AgreeOnKey(ctx, tx) })
	}
	sample, err := s.AnySecret(ctx)
	if err == nil {
		_, err = v.open(sample)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = v.checkBackup(ctx)
	}
	return v, err
}

// checkBackup ties the backup of a fleet to its key, which it needs for its
// certificates even if it has no secrets.
func (v *Vault) checkBackup(ctx context.Context) error {
	witness, err := v.store.SealedFile(ctx, witnessName)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := v.OpenFile(witness); err != nil {
		return fmt.Errorf("%w: it is a fleet's backup, so name that fleet's key with --secret-key-file", ErrWrongKey)
	}
	return nil
}

// AgreeOnKey lets the first node of a fleet fix the key. Otherwise nodes with
// different keys would all start, and each fail on what the others sealed.
// Every transaction that stores something sealed calls it too, because a node that
// was cut off from PostgreSQL may have missed a Rekey.
func (v *Vault) AgreeOnKey(ctx context.Context, tx *store.Tx) error {
	if !v.store.Shared() {
		return nil
	}
	witness, err := tx.ClaimFile(ctx, v.Witness())
	if err != nil {
		return err
	}
	if _, err := v.OpenFile(witness); err != nil {
		return fmt.Errorf("%w: a fleet's nodes share one, so copy secret.key from the first node's data directory, or name that file with --secret-key-file", ErrWrongKey)
	}
	return nil
}

// Witness returns the file that ties a shared store to this key.
func (v *Vault) Witness() store.SealedFile { return v.SealFile(witnessName, nil) }

// SealFile returns a file that opens only under that name.
func (v *Vault) SealFile(name string, plain []byte) store.SealedFile {
	return store.SealedFile{Name: name, Sealed: v.aead.Seal(nil, nil, plain, fileOwner(name)), Updated: time.Now().UnixMilli()}
}

// OpenFile returns what a file holds.
func (v *Vault) OpenFile(f store.SealedFile) ([]byte, error) {
	plain, err := v.aead.Open(nil, nil, f.Sealed, fileOwner(f.Name))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name, ErrWrongKey)
	}
	return plain, nil
}

func fileOwner(name string) []byte { return []byte("file " + name) }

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
		return "", fmt.Errorf("%w, whose file is missing or has been replaced: restore it, or name it with --secret-key-file", ErrWrongKey)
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
		return "", fmt.Errorf("%w %.80q: add it with txco secrets set", ErrNoSecret, name)
	} else if err != nil {
		return "", err
	}
	return v.open(s)
}
