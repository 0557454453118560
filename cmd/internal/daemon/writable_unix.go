//go:build unix

package daemon

import (
	"os"

	"golang.org/x/sys/unix"
)

// checkWritable returns why no file could be made in dir, without making one.
func checkWritable(dir string) error {
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return &os.PathError{Op: "write in", Path: dir, Err: err}
	}
	return nil
}
