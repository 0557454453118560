package store

import (
	"os"
	"syscall"
)

// hasRoom reports whether the file system of a file has so many bytes free.
func hasRoom(name string, bytes uint64) bool {
	var disk syscall.Statfs_t
	err := syscall.Statfs(name, &disk)
	if err != nil || disk.Blocks == 0 { // not every file system has a size
		return true
	}
	free := disk.Bavail
	if os.Geteuid() == 0 {
		free = disk.Bfree
	}
	return free*uint64(disk.Bsize) >= bytes
}
