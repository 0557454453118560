//go:build !linux

package store

// diskIsFull leaves it to a failed write to show that the disk is full.
func diskIsFull(string) bool { return false }
