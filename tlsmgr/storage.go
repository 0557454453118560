package tlsmgr

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/gofrs/flock"
)

const lockRetry = 20 * time.Millisecond

// dirStorage is certmagic's file storage with the operating system's locks,
// which end with the process and need no goroutine to keep them fresh.
type dirStorage struct {
	certmagic.Storage
	lockDir string

	mu   sync.Mutex
	held map[string]*flock.Flock
}

func newDirStorage(dir string) *dirStorage {
	return &dirStorage{
		Storage: &certmagic.FileStorage{Path: dir},
		lockDir: filepath.Join(dir, "locks"),
		held:    make(map[string]*flock.Flock),
	}
}

func (s *dirStorage) Lock(ctx context.Context, name string) error {
	if err := os.MkdirAll(s.lockDir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(s.lockDir, certmagic.StorageKeys.Safe(name)+".lock"))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[name] = lock
	return nil
}

func (s *dirStorage) Unlock(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	lock := s.held[name]
	if lock == nil {
		return fmt.Errorf("lock %s is not held", name)
	}
	delete(s.held, name)
	return lock.Unlock()
}

// loadJSON returns a record in storage. One that is absent or damaged starts afresh.
func loadJSON[T any](ctx context.Context, storage certmagic.Storage, key string) (fresh T, _ error) {
	data, err := storage.Load(ctx, key)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fresh, fmt.Errorf("%s: %w", key, err)
	}
	var record T
	if json.Unmarshal(data, &record) == nil {
		return record, nil
	}
	return fresh, nil
}

func storeJSON[T any](ctx context.Context, storage certmagic.Storage, key string, record *T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return storage.Store(ctx, key, data)
}
