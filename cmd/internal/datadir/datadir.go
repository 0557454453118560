// Package datadir owns the data directory: where it is, which daemon holds it,
// and the admin socket in it.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

// ErrHeld reports that another process holds the directory.
var ErrHeld = errors.New("another txco (serve or dev) is running on this data directory")

// systemDir is root's data directory, and that of txco.service.
const systemDir = "/var/lib/txco"

// serviceDirs are the data directories of the systemd units. Each is the home of its unit's user.
var serviceDirs = []string{systemDir, "/var/lib/txco-ahp"}

// Default returns the directory to use when none is named, or "" for a user
// who has no home.
func Default() string {
	if os.Geteuid() == 0 {
		return systemDir
	}
	account, err := user.Current()
	if err != nil {
		return personalDir()
	}
	return choose(account.HomeDir, personalDir())
}

// choose gives a service's user the service's directory, unless it has a personal one already.
func choose(home, personal string) string {
	if !slices.Contains(serviceDirs, home) {
		return personal
	}
	if _, err := os.Stat(personal); err == nil {
		return personal
	}
	return home
}

func personalDir() string {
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
	Path   string // absolute
	lock   *flock.Flock
	socket fs.FileInfo // of the admin socket; nil before Own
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

// Release lets another process hold the directory. The admin socket stays, for a successor to serve.
func (d *Dir) Release() error { return d.lock.Close() }

// Close removes the admin socket, and lets another process hold the directory.
func (d *Dir) Close() error { return errors.Join(d.removeSocket(), d.Release()) }

func absolute(path string) (string, error) {
	if path == "" {
		return "", errors.New("no data directory is set")
	}
	return filepath.Abs(path)
}
