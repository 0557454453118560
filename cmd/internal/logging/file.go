package logging

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
)

// usageFile is a file of usage lines that can be rotated. One goroutine may write
// while another reopens.
type usageFile struct {
	path    string
	current atomic.Pointer[os.File]
}

func openUsageFile(path string) (*usageFile, error) {
	f, err := openToAppend(path, 0)
	if err != nil {
		return nil, fmt.Errorf("--usage-log: %w; name a file in a folder that exists and can be written, or %q", err, UsageOff)
	}
	u := &usageFile{path: path}
	u.current.Store(f)
	return u, nil
}

func openToAppend(path string, flags int) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|flags, 0o600)
}

// Write appends lines. It takes back the part of one that a full disk cut short,
// since the file may have been rotated by the time that there is room.
func (u *usageFile) Write(lines []byte) (int, error) {
	f := u.current.Load()
	n, err := f.Write(lines)
	if err == nil {
		return n, nil
	}
	whole := bytes.LastIndexByte(lines[:n], '\n') + 1
	if errors.Is(err, os.ErrClosed) && f != u.current.Load() {
		n, err = u.Write(lines[whole:])
		return whole + n, err
	}
	if whole == n || shorten(f, n-whole) != nil {
		return n, err
	}
	return whole, err
}

func shorten(f *os.File, by int) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return f.Truncate(info.Size() - int64(by))
}

// reopen moves on to the file that the path names now. A write under way ends in the old one.
func (u *usageFile) reopen() error {
	old := u.current.Load()
	held, _ := old.Stat()
	named, _ := os.Stat(u.path)
	if os.SameFile(held, named) { // false if either is missing
		return nil
	}
	f, err := openToAppend(u.path, syscall.O_NONBLOCK) // or a pipe with no reader would hold the reload up
	if err != nil {
		return fmt.Errorf("%w; usage lines still go to the file that was open", err)
	}
	u.current.Store(f)
	return old.Close()
}

func (u *usageFile) close() error { return u.current.Load().Close() }
