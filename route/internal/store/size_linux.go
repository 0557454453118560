package store

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// peekSize returns a file's size, if its name is known to lead to the same file still. It does not
// ask for the file's times. Linux would then record that of the next write exactly, and the sync that
// follows would have to write the inode too, which makes it a third slower.
func peekSize(name string, same fs.FileInfo) (size int64, known bool) {
	var now unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, name, 0, unix.STATX_INO|unix.STATX_SIZE, &now)
	before := same.Sys().(*syscall.Stat_t)
	return int64(now.Size), err == nil && now.Ino == before.Ino && unix.Mkdev(now.Dev_major, now.Dev_minor) == uint64(before.Dev) //nolint:unconvert // narrower on some processors
}
