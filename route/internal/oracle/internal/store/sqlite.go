package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// FileName is what the SQLite store is called in its directory.
const FileName = "txco.db"

// sqlitePragmas go in the DSN, so that every pooled connection gets them. A
// commit is on disk before it returns.
const sqlitePragmas = "?_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)"

const sqliteReaders = 4

// OpenSQLite opens the store in dir, creating or migrating it as needed. With no
// dir, the store lives in memory.
func OpenSQLite(ctx context.Context, dir string) (*Store, error) {
	name, dsn := "in memory", ":memory:"
	if dir != "" {
		var err error
		if name, err = createPrivate(filepath.Join(dir, FileName)); err != nil {
			return nil, fmt.Errorf("open the store: %w", err)
		}
		dsn = (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(name), "/")}).String()
	}
	writers, err := sql.Open("sqlite", dsn+sqlitePragmas)
	if err != nil {
		return nil, err
	}
	// SQLite has one writer, for which the readers of a file need not wait. A store
	// in memory is one connection.
	readers := limit(writers, 1)
	if dir != "" {
		if readers, err = sql.Open("sqlite", dsn+sqlitePragmas); err != nil {
			return nil, errors.Join(err, writers.Close())
		}
		limit(readers, sqliteReaders)
	}
	s := &Store{Reader: Reader{q: readers, dialect: sqlite{}}, writers: writers, readers: readers, routing: readers}
	if err := s.migrate(ctx, migrations); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store %s: %w", name, err), s.Close())
	}
	return s, nil
}

// createPrivate makes sure that the file exists, since SQLite would create it
// for all to read, and returns its absolute path.
func createPrivate(name string) (string, error) {
	// Closing a file drops the process's locks on it, so an existing one is left alone.
	f, err := os.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		err = f.Close()
	}
	if err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return filepath.Abs(name)
}

// sqlite is the dialect of a store that one process has to itself.
type sqlite struct{}

func (sqlite) schema(ddl string) string                    { return ddl }
func (sqlite) lockSchema(context.Context, *Tx) error       { return nil } // any transaction does
func (sqlite) announce(context.Context, *Tx) error         { return nil }
func (sqlite) unhurry(context.Context, *Tx) error          { return nil }
func (sqlite) checkRestored(context.Context, Reader) error { return nil }
func (sqlite) close()                                      {}

// SQLite takes $1 for a name, and searches all the earlier ones for each.
func (sqlite) placeholder(text []byte, _ int, _ bool) []byte { return append(text, '?') }

func (sqlite) guard(ctx context.Context) (context.Context, func()) { return ctx, func() {} }

func (sqlite) explain(_ context.Context, err error, _ bool) error {
	if failure, ok := err.(*driver.Error); ok { //nolint:errorlint // one that is wrapped has been explained
		switch failure.Code() & 0xff { // less the extended code
		case codes.SQLITE_FULL:
			return fmt.Errorf("%w: its disk is full; free some space in the data directory, and try again", ErrUnavailable)
		case codes.SQLITE_IOERR:
			return fmt.Errorf("%w: %w; check the disk of the data directory, and its free space", ErrUnavailable, err)
		}
	}
	return err
}
