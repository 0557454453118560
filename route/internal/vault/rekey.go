package vault

import (
	"context"
	"errors"
	"fmt"

	"github.com/txco/txco/route/internal/store"
)

// Rekeyed counts what is sealed under the new key.
type Rekeyed struct {
	Secrets          int `json:"secrets"`
	CertificateFiles int `json:"certificate_files"`
}

// Rekey seals everything in the store under newKey, in one transaction. It may be repeated,
// since it accepts what is under newKey already.
func Rekey(ctx context.Context, s *store.Store, oldKey, newKey []byte) (count Rekeyed, err error) {
	from, err := newVault(s, oldKey)
	if err != nil {
		return count, err
	}
	to, err := newVault(s, newKey)
	if err != nil {
		return count, err
	}
	err = s.UpdateAtLength(ctx, func(tx *store.Tx) (err error) {
		if s.Shared() {
			if err := from.checkAlone(ctx, tx); err != nil {
				return err
			}
		}
		count.CertificateFiles, err = resealFiles(ctx, tx, from, to)
		if err != nil {
			return err
		}
		count.Secrets, err = resealSecrets(ctx, tx, from, to)
		return err
	})
	return count, err
}

// checkAlone refuses a fleet that has a node connected. It locks the witness before it counts,
// so a node that connects later waits for tx, and then finds the new key.
func (v *Vault) checkAlone(ctx context.Context, tx *store.Tx) error {
	if _, err := tx.SealedFile(ctx, witnessName); errors.Is(err, store.ErrNotFound) {
		return errors.New("no node has ever started on this database, so it has no key: check --store")
	} else if err != nil {
		return err
	}
	if _, err := tx.ClaimFile(ctx, v.Witness()); err != nil {
		return err
	}
	others, err := tx.CountOtherNodes(ctx)
	if others > 0 {
		return fmt.Errorf("nodes are still connected to the database (%d), and would go on using the old key: stop them all first", others)
	}
	return err
}

func resealFiles(ctx context.Context, tx *store.Tx, from, to *Vault) (count int, _ error) {
	files, err := tx.AllSealedFiles(ctx)
	if err != nil {
		return 0, err
	}
	for _, f := range files {
		f.Sealed, err = reseal(from, to, f.Sealed, fileOwner(f.Name))
		if err != nil {
			return 0, fmt.Errorf("cannot open the file %s: %w", f.Name, err)
		}
		if err := tx.SaveFile(ctx, f); err != nil {
			return 0, err
		}
		if f.Name != witnessName {
			count++
		}
	}
	return count, nil
}

func resealSecrets(ctx context.Context, tx *store.Tx, from, to *Vault) (count int, _ error) {
	secrets, err := tx.Secrets(ctx, "")
	if err != nil {
		return 0, err
	}
	for _, s := range secrets {
		s.Sealed, err = reseal(from, to, s.Sealed, owner(s))
		if err != nil {
			return 0, fmt.Errorf("cannot open the secret %s of tenant %q: %w", s.Name, s.Tenant, err)
		}
		if err := tx.SaveSecret(ctx, s); err != nil {
			return 0, err
		}
	}
	return len(secrets), nil
}

func reseal(from, to *Vault, sealed, owner []byte) ([]byte, error) {
	plain, err := from.aead.Open(nil, nil, sealed, owner)
	if err != nil {
		plain, err = to.aead.Open(nil, nil, sealed, owner)
	}
	if err != nil {
		return nil, ErrWrongKey
	}
	return to.aead.Seal(nil, nil, plain, owner), nil
}
