package store

import (
	"fmt"
	"os"
)

// Health returns why a SQLite store cannot keep what it is given, or nil.
func (s *Store) Health() error {
	if s.file == "" {
		return nil
	}
	info, err := os.Stat(s.file)
	if err != nil || info.Size() == 0 {
		return fmt.Errorf("%w: %s is missing or empty", ErrUnavailable, FileName)
	}
	return nil
}
