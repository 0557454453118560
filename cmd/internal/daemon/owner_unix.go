//go:build unix

package daemon

import (
	"io/fs"
	"os"
	"syscall"
)

// copyOwner gives f the owner of another file, so that the daemon can read what root has written for it.
func copyOwner(f *os.File, from fs.FileInfo) error {
	if os.Geteuid() != 0 {
		return nil
	}
	stat := from.Sys().(*syscall.Stat_t)
	return f.Chown(int(stat.Uid), int(stat.Gid))
}
