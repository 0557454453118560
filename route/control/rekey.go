package control

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/vault"
)

// RekeyOptions say which store Rekey changes, and from which key to which.
type RekeyOptions struct {
	// DataDir holds the SQLite store, which nothing else may have open. Postgres, if not nil, is used instead.
	DataDir        string
	Postgres       *Postgres
	OldKey, NewKey []byte
}

// Rekeyed counts what Rekey has encrypted.
type Rekeyed = vault.Rekeyed

// Rekey encrypts all of a store's secrets and certificates under a new key, or none of them.
// It may be repeated. It refuses a fleet that has a node connected.
func Rekey(ctx context.Context, o RekeyOptions) (_ Rekeyed, err error) {
	db, err := openStore(ctx, o.DataDir, o.Postgres, zap.NewNop())
	if err != nil {
		return Rekeyed{}, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return vault.Rekey(ctx, db, o.OldKey, o.NewKey)
}
