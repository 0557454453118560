package store

import (
	"os"
	"syscall"
)

// minFreeBytes is the room below which a disk counts as full.
const minFreeBytes = 1 << 20

// diskIsFull reports whether the file system of a file is out of room.
func diskIsFull(name string) bool {
	var disk syscall.Statfs_t
	err := syscall.Statfs(name, &disk)
	if err != nil || disk.Blocks == 0 { // not every file system has a size
		return false
	}
	free := disk.Bavail
	if os.Geteuid() == 0 {
		free = disk.Bfree
	}
	return free*uint64(disk.Bsize) < minFreeBytes
}
