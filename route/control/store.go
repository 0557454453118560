package control

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/store"
)

// Store reports on the store as a whole, and copies it.
type Store struct {
	state
	dataDir string
}

func openStore(ctx context.Context, dataDir string, p *Postgres, logger *zap.Logger) (*store.Store, error) {
	if p == nil {
		return store.OpenSQLite(ctx, dataDir, logger)
	}
	return store.OpenPostgres(ctx, *p, logger)
}

// Health returns why the store cannot keep what it is given, or nil. It is cheap,
// and its text names no path. A fleet's node is healthy while PostgreSQL is down,
// or a load balancer would leave out every node at once: see Staleness.
func (s Store) Health() error {
	if s.store.Shared() {
		return nil
	}
	return s.journal.Health()
}

// Staleness returns the time since the node was known to have every change of
// its fleet: under a second while PostgreSQL is up. With no fleet it is 0.
func (s Store) Staleness() time.Duration { return s.table.Staleness() }

// NotifyQueueUsage returns how full PostgreSQL's queue of notifications is, from 0 to 1.
// While it is full, no message crosses the fleet. With no fleet it is 0.
func (s Store) NotifyQueueUsage(ctx context.Context) (float64, error) {
	if !s.store.Shared() {
		return 0, nil
	}
	return s.store.NotifyQueueUsage(ctx)
}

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
func (s Store) Backup(ctx context.Context, w io.Writer) (err error) {
	dir, err := os.MkdirTemp(s.dataDir, backupPrefix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	err = s.store.Backup(ctx, dir)
	if errors.Is(err, ErrUnavailable) {
		s.logger.Error("backup failed", zap.Error(err))
	}
	if err != nil {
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
