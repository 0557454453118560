// Package draft writes a file under a hidden name, so that it has its own only once it is whole.
package draft

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// File is a file that is being written. To outlast a crash, it needs Sync before Commit, and
// SyncDir after.
type File struct {
	*os.File
	final string
}

// Create begins a file that is to have the given name. The caller must Discard it, even after Commit.
func Create(name string, perm fs.FileMode) (*File, error) {
	f, err := os.OpenFile(filepath.Join(filepath.Dir(name), ".txco-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	return &File{f, name}, err
}

// Commit closes the file and names it by place: os.Rename to replace what has the name, be that
// a link, or os.Link to fail with fs.ErrExist instead.
func (f *File) Commit(place func(from, to string) error) error {
	if err := f.Close(); err != nil {
		return err
	}
	return place(f.Name(), f.final)
}

// Discard removes the hidden name.
func (f *File) Discard() {
	_ = f.Close()
	_ = os.Remove(f.Name())
}

// SyncDir puts the file's name on disk.
func (f *File) SyncDir() error {
	if runtime.GOOS == "windows" { // which cannot sync a directory
		return nil
	}
	dir, err := os.Open(filepath.Dir(f.final))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
