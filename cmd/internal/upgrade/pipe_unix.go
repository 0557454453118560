//go:build unix

package upgrade

import (
	"os"
	"syscall"
)

// inheritable returns a copy of a file that children inherit under the same number. ExtraFiles would
// take descriptor 3, which a flag may name as /dev/fd/3.
func inheritable(f *os.File) (*os.File, error) {
	fd, err := syscall.Dup(int(f.Fd()))
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), f.Name()), nil
}
