package route

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/txco/txco/route/internal/oracle/internal/store"
)

const backupPrefix = ".backup-"

// removeStaleBackups removes the copies that a killed process was making.
func removeStaleBackups(dataDir string) {
	entries, _ := os.ReadDir(dataDir)
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), backupPrefix) {
			_ = os.RemoveAll(filepath.Join(dataDir, entry.Name())) // it only takes room
		}
	}
}

// Backup writes a consistent copy of the store, while serving goes on. The copy
// is a SQLite database, in which secrets are still encrypted.
func (r *Router) Backup(ctx context.Context, w io.Writer) (err error) {
	dir, err := os.MkdirTemp(r.options.DataDir, backupPrefix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := r.store.Backup(ctx, dir); err != nil {
		return err
	}
	f, err := os.Open(filepath.Join(dir, store.FileName))
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}
