// Package certstore owns a fleet's ACME accounts, certificates, challenges and
// locks: it is certmagic's storage, sealed in the shared store.
package certstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/vault"
)

// root is the folder of the store's files that keys are relative to.
const root = "acme"

func nameOf(key string) string { return path.Join(root, key) }

type storage struct {
	store *store.Store
	vault *vault.Vault

	mu      sync.Mutex
	unlocks map[string]func()
}

// New returns the storage in a shared store.
func New(s *store.Store, v *vault.Vault) certmagic.Storage {
	return &storage{store: s, vault: v, unlocks: map[string]func(){}}
}

// Seal returns what certmagic has kept in files, as this storage keeps it.
func Seal(v *vault.Vault, dir fs.FS) (files []store.SealedFile, err error) {
	err = fs.WalkDir(dir, ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path.Dir(key) == "locks" {
			return err
		}
		plain, err := fs.ReadFile(dir, key)
		files = append(files, v.SealFile(nameOf(key), plain))
		return err
	})
	return files, err
}

func (s *storage) Store(ctx context.Context, key string, value []byte) error {
	return s.store.UpdateFiles(ctx, func(tx *store.Tx) error {
		if err := s.vault.AgreeOnKey(ctx, tx); err != nil {
			return err
		}
		return tx.SaveFile(ctx, s.vault.SealFile(nameOf(key), value))
	})
}

func (s *storage) Load(ctx context.Context, key string) ([]byte, error) {
	f, err := s.store.SealedFile(ctx, nameOf(key))
	if errors.Is(err, store.ErrNotFound) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	return s.vault.OpenFile(f)
}

func (s *storage) Delete(ctx context.Context, key string) error {
	return s.store.RemoveFiles(ctx, nameOf(key))
}

func (s *storage) Exists(ctx context.Context, key string) bool {
	_, err := s.find(ctx, key)
	// When in doubt it does, or certmagic would order what it has.
	return !errors.Is(err, fs.ErrNotExist)
}

// find returns the file at a key, or those below it.
func (s *storage) find(ctx context.Context, key string) ([]store.SealedFile, error) {
	files, err := s.store.SealedFiles(ctx, nameOf(key))
	if err == nil && len(files) == 0 {
		err = fs.ErrNotExist
	}
	return files, err
}

func (s *storage) List(ctx context.Context, folder string, recursive bool) (keys []string, err error) {
	files, err := s.find(ctx, folder)
	top := nameOf(folder)
	for _, f := range files {
		for name := f.Name; name != top; name = path.Dir(name) {
			if recursive || path.Dir(name) == top {
				keys = append(keys, strings.TrimPrefix(name, root+"/"))
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), err
}

func (s *storage) Stat(ctx context.Context, key string) (certmagic.KeyInfo, error) {
	files, err := s.find(ctx, key)
	if err != nil || files[0].Name != nameOf(key) {
		return certmagic.KeyInfo{Key: key}, err
	}
	plain, err := s.vault.OpenFile(files[0])
	return certmagic.KeyInfo{Key: key, Modified: time.UnixMilli(files[0].Updated), Size: int64(len(plain)), IsTerminal: true}, err
}

func (s *storage) Lock(ctx context.Context, name string) error {
	unlock, err := s.store.Lock(ctx, nameOf(name))
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if lost := s.unlocks[name]; lost != nil { // its connection has gone, or we would still be waiting
		lost()
	}
	s.unlocks[name] = unlock
	return nil
}

func (s *storage) Unlock(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	unlock := s.unlocks[name]
	if unlock == nil {
		return fmt.Errorf("lock %s is not held", name)
	}
	delete(s.unlocks, name)
	unlock()
	return nil
}
