//go:build !linux

package store

import "io/fs"

// peekSize leaves it to a stat, which costs a later sync nothing here.
func peekSize(string, fs.FileInfo) (size int64, known bool) { return 0, false }
