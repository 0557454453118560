package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/certstore"
	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/vault"
)

// ImportOptions say what Import copies, and where to.
type ImportOptions struct {
	// DataDir holds the SQLite store, which nothing else may have open.
	DataDir string
	// Certificates, if not nil, is what ACME has kept in files.
	Certificates fs.FS
	// SecretKey is that of the store's secrets. It becomes the fleet's.
	SecretKey []byte
	Postgres  Postgres
}

// Imported counts what Import copied.
type Imported struct {
	Tenants, Tokens, Stacks, Versions, Hostnames, Entries, Secrets, Streams, Sinks, CertificateFiles int
}

// Import copies a SQLite store into a database that has not been used, whole or
// not at all. One that has been used gives an ErrConflict.
func Import(ctx context.Context, o ImportOptions) (_ Imported, err error) {
	info, err := os.Stat(filepath.Join(o.DataDir, store.FileName))
	if err != nil {
		return Imported{}, refuse(ErrNotFound, "there is no store to copy: %v", err)
	}
	if info.Size() == 0 {
		return Imported{}, refuse(ErrNotFound, "there is no store to copy: %s is empty; restore it from a backup", store.FileName)
	}
	source, err := store.OpenSQLite(ctx, o.DataDir, zap.NewNop())
	if err != nil {
		return Imported{}, err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	sealer, err := vault.Open(ctx, source, o.SecretKey)
	if err != nil {
		return Imported{}, err
	}
	if err := kv.Fold(ctx, source); err != nil {
		return Imported{}, err
	}
	hostnames, err := source.Hostnames(ctx, "") // to count them, since the copied rows include removed ones
	if err != nil {
		return Imported{}, err
	}
	streams, err := source.Streams(ctx, "") // likewise
	if err != nil {
		return Imported{}, err
	}
	var files []store.SealedFile
	if o.Certificates != nil {
		files, err = certstore.Seal(sealer, o.Certificates)
		if err != nil {
			return Imported{}, fmt.Errorf("read the certificates: %w", err)
		}
	}

	fleet, err := store.OpenPostgres(ctx, o.Postgres, zap.NewNop())
	if err != nil {
		return Imported{}, err
	}
	defer func() { err = errors.Join(err, fleet.Close()) }()
	// A node may have started on the empty database, and fixed another key.
	if _, err := vault.Open(ctx, fleet, o.SecretKey); err != nil {
		return Imported{}, err
	}
	rows, err := fleet.Fill(ctx, source, append(files, sealer.Witness()))
	if errors.Is(err, store.ErrNotEmpty) {
		return Imported{}, refuse(ErrConflict, "%v, so nothing was copied: name a new one", err)
	}
	return Imported{
		Tenants: rows["tenants"], Tokens: rows["tokens"], Stacks: rows["stacks"], Versions: rows["versions"], Hostnames: len(hostnames),
		Entries: rows["kv"], Secrets: rows["secrets"], Streams: len(streams), Sinks: rows["sinks"], CertificateFiles: len(files),
	}, err
}
