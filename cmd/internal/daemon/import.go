package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/route/control"
)

// Import copies a data directory into a fleet's database. With no keyFile, the
// secrets key is the directory's own.
func Import(ctx context.Context, dataDir, keyFile string, to control.Postgres) (control.Imported, error) {
	if _, err := os.Stat(dataDir); err != nil {
		return control.Imported{}, fmt.Errorf("there is no data directory to copy: %w\nname it with --data-dir", err)
	}
	dir, err := datadir.Hold(dataDir)
	if errors.Is(err, datadir.ErrHeld) {
		return control.Imported{}, fmt.Errorf("%w\nstop it first, or what it writes during the copy would be left behind", err)
	} else if err != nil {
		return control.Imported{}, err
	}
	defer dir.Close()

	o := control.ImportOptions{DataDir: dir.Path, Postgres: to}
	if keyFile == "" {
		keyFile = filepath.Join(dir.Path, secretKeyName)
	}
	o.SecretKey, err = ReadSecretKey(keyFile)
	if err != nil {
		return control.Imported{}, fmt.Errorf("cannot read the secrets key: %w\nname the one that the daemon ran with, by --secret-key-file", err)
	}
	if _, err := os.Stat(acmeDir(dir.Path)); !errors.Is(err, fs.ErrNotExist) {
		o.Certificates = os.DirFS(acmeDir(dir.Path))
	}
	return control.Import(ctx, o)
}
