package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/cmd/internal/draft"
	"github.com/txco/txco/route/control"
)

// RekeyOptions say which store Rekey changes, and where its keys are.
type RekeyOptions struct {
	DataDir    string
	Postgres   *control.Postgres // nil for the store in DataDir
	KeyFile    string            // "" is the data directory's own
	NewKeyFile string
}

// Rekeyed is what Rekey did.
type Rekeyed struct {
	control.Rekeyed
	// KeyFile is where the next start must find the key.
	KeyFile string `json:"key_file"`
	// OldKeyFile has the key of earlier backups.
	OldKeyFile string `json:"old_key_file"`
}

// Rekey changes the key of a store that no daemon has open, since a daemon keeps the key that
// it started with. If the old key is the data directory's own, the new one takes its place.
//
// Both keys are on disk throughout, and the store is under one or the other. After a crash,
// the same call finishes the work.
func Rekey(ctx context.Context, o RekeyOptions) (Rekeyed, error) {
	if o.Postgres == nil {
		if info, err := os.Stat(filepath.Join(o.DataDir, storeName)); err != nil || info.Size() == 0 {
			return Rekeyed{}, fmt.Errorf("there is no store that you can read in %s\nname its directory with --data-dir, or a fleet's database with --store", o.DataDir)
		}
	}
	ownFile := filepath.Join(o.DataDir, secretKeyName)
	keyFile := cmp.Or(o.KeyFile, ownFile)
	isOwn := sameFile(keyFile, ownFile)
	if isOwn || o.Postgres == nil {
		dir, err := holdIdle(ctx, o.DataDir)
		if errors.Is(err, datadir.ErrHeld) {
			return Rekeyed{}, fmt.Errorf("%w\nstop it first: it would go on using the old key", err)
		} else if err != nil {
			return Rekeyed{}, err
		}
		defer dir.Close()
	}

	oldKey, err := ReadSecretKey(keyFile)
	if err != nil {
		return Rekeyed{}, fmt.Errorf("cannot read the current key: %w\nname the one that the daemon ran with, by --secret-key-file", err)
	}
	newKey, err := readLastingKey(o.NewKeyFile)
	if err != nil {
		return Rekeyed{}, fmt.Errorf("--new-key-file: %w", err)
	}
	if bytes.Equal(oldKey, newKey) {
		return Rekeyed{}, fmt.Errorf("%s holds that key already, so there is nothing to change", keyFile)
	}

	count, err := control.Rekey(ctx, control.RekeyOptions{DataDir: o.DataDir, Postgres: o.Postgres, OldKey: oldKey, NewKey: newKey})
	if errors.Is(err, control.ErrWrongKey) {
		return Rekeyed{}, fmt.Errorf("%w\nnothing was changed; name the key that the daemon ran with, by --secret-key-file", err)
	} else if err != nil {
		return Rekeyed{}, err
	}
	if !isOwn {
		return Rekeyed{count, o.NewKeyFile, keyFile}, nil
	}
	kept, err := replaceKey(ownFile, newKey)
	if err != nil {
		return Rekeyed{}, fmt.Errorf("the store is under the new key, but %s could not be replaced: %w\n"+
			"run this again, or start the daemon with --secret-key-file %s", ownFile, err, o.NewKeyFile)
	}
	return Rekeyed{count, ownFile, kept}, nil
}

// holdIdle holds a data directory that has no daemon. During an upgrade nobody holds it for a
// moment, but the admin socket still takes connections.
func holdIdle(ctx context.Context, path string) (*datadir.Dir, error) {
	if conn, err := datadir.Dial(ctx, path); err == nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s: %w", path, datadir.ErrHeld)
	}
	return datadir.Hold(path)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// readLastingKey reads a key from a file that will still hold it after a crash.
func readLastingKey(file string) ([]byte, error) {
	if IsStream(file) {
		return nil, fmt.Errorf("%s can be read only once, and the key must outlast this command: save it in a file", file)
	}
	for _, name := range []string{file, filepath.Dir(file)} {
		if f, err := os.Open(name); err == nil {
			_ = f.Sync() // a read-only mount may refuse, and has nothing to write
			_ = f.Close()
		}
	}
	return ReadSecretKey(file)
}

// replaceKey puts key in file, and returns the name under which it has kept the old one.
func replaceKey(file string, key []byte) (kept string, _ error) {
	old, err := os.Stat(file)
	if err != nil {
		return "", err
	}
	f, err := draft.Create(file, 0o600)
	if err != nil {
		return "", err
	}
	defer f.Discard()
	_, err = fmt.Fprintln(f, base64.StdEncoding.EncodeToString(key))
	if err := errors.Join(err, copyOwner(f.File, old), f.Sync()); err != nil {
		return "", err
	}
	kept = file + time.Now().UTC().Format(".until-20060102T150405.000Z")
	if err := os.Link(file, kept); err != nil {
		return "", err
	}
	if err := f.Commit(os.Rename); err != nil {
		return "", err
	}
	return kept, f.SyncDir()
}
