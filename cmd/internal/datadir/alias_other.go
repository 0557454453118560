//go:build !linux

package datadir

import (
	"os"
	"path/filepath"
)

// alias returns a short name for dir that no other user can redirect.
func alias(dir string) (short string, release func(), err error) {
	private, err := os.MkdirTemp("", "txco")
	if err != nil {
		return "", nil, err
	}
	release = func() { _ = os.RemoveAll(private) }
	short = filepath.Join(private, "d")
	if err := os.Symlink(dir, short); err != nil {
		release()
		return "", nil, err
	}
	return short, release, nil
}
