//go:build !linux

package store

// hasRoom leaves it to a failed write to tell otherwise.
func hasRoom(string, uint64) bool { return true }
