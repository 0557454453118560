package route

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Backup writes a consistent copy of the store, while serving goes on. The copy
// is a SQLite database, in which secrets are still encrypted.
func (r *Router) Backup(ctx context.Context, w io.Writer) (err error) {
	dir, err := os.MkdirTemp(r.options.DataDir, "backup-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	name := filepath.Join(dir, "txco.db")
	if err := r.store.CopyTo(ctx, name); err != nil {
		return err
	}
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}
