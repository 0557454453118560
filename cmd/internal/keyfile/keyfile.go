// Package keyfile reads and mints the small files that hold tokens, keys, certificates and egress entries.
package keyfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/txco/txco/cmd/internal/draft"
)

const maxBytes = 4 << 20 // room for a bundle of every public root

// Read reads a file as an editor may have saved it.
func Read(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is over %d bytes, too large for a token, a key, certificates or a list of networks", file, maxBytes)
	}
	return text, err
}

// Mint creates a private file that holds line, unless there is one, and reports
// whether it did. The file is whole from the moment that it exists, and on disk
// when Mint returns. Of two processes that mint together, one wins.
func Mint(file, line string) (minted bool, err error) {
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return false, err
	}
	f, err := draft.Create(file, 0o600)
	if err != nil {
		return false, err
	}
	defer f.Discard()
	_, err = f.WriteString(line + "\n")
	if err := errors.Join(err, f.Sync()); err != nil {
		return false, err
	}
	err = f.Commit(os.Link)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	return err == nil, f.SyncDir()
}
