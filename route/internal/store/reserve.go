package store

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
)

const (
	reserveName   = "txco.reserve"
	pieceBytes    = 128 << 10 // enough for one small change
	reservePieces = 32
)

// reserve is a file that sets room aside on the store's disk. It is kept as well as may be:
// without it, a full disk only refuses more.
type reserve string

func reserveOf(database string) reserve {
	return reserve(filepath.Join(filepath.Dir(database), reserveName))
}

func (r reserve) size() int64 {
	info, err := os.Stat(string(r))
	if err != nil {
		return 0
	}
	return info.Size()
}

// spend frees one piece.
func (r reserve) spend() { _ = os.Truncate(string(r), max(0, r.size()-pieceBytes)) }

// refill takes back what has been spent, until the disk is nearly full.
func (r reserve) refill() {
	if r.size() >= reservePieces*pieceBytes {
		return
	}
	file, err := os.OpenFile(string(r), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	for err == nil && r.size() < reservePieces*pieceBytes && hasRoom(string(r), 2*minFreeBytes) {
		_, err = io.CopyN(file, rand.Reader, pieceBytes) // which no file system can compress
	}
}

// minFreeBytes is the room below which a disk counts as full.
const minFreeBytes = 1 << 20
