// Package datadir owns the data directory: where it is, which daemon holds it,
// and the admin socket in it.
package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// ErrHeld reports that another process holds the directory.
var ErrHeld = errors.New("another txco (serve or dev) is running on this data directory")

// Default returns the directory to use when none is named, or "" for a user
// who has no home.
func Default() string {
	if os.Geteuid() == 0 {
		return "/var/lib/txco"
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "txco")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "state", "txco")
}

// Dir is a data directory that this process holds.
type Dir struct {
	Path string // absolute
	lock *flock.Flock
}

// Hold creates the directory if need be and locks it. The lock ends with the
// process, however that ends.
func Hold(path string) (*Dir, error) {
	path, err := absolute(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the data directory: %w", err)
	}
	lock := flock.New(filepath.Join(path, "txco.lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("%s: %w", path, ErrHeld)
	}
	return &Dir{Path: path, lock: lock}, nil
}

// Close lets another process hold the directory.
func (d *Dir) Close() error { return d.lock.Close() }

func absolute(path string) (string, error) {
	if path == "" {
		return "", errors.New("no data directory is set")
	}
	return filepath.Abs(path)
}
