package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"go.uber.org/zap"
	engine "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// sqlitePragmas go in the DSN, so that every pooled connection gets them. A
// commit is on disk before it returns. On macOS that takes fullfsync: a plain fsync
// stops at the drive's cache.
const sqlitePragmas = "?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=foreign_keys(1)"

// exclusiveVFS keeps other programs out of an open store, so that SQLite has the index of its log on
// the heap. Otherwise it maps a file for that, and a page fault on a disk that hangs stops a thread
// where Go cannot preempt it. The next garbage collection then stops the whole node.
func exclusiveVFS() string {
	if runtime.GOOS == "windows" { // which has no such VFS
		return ""
	}
	return "&vfs=unix-excl"
}

const sqliteReaders = 4

// writePage changes nothing, and yet always writes a page.
const writePage = `PRAGMA user_version = 0`

// OpenSQLite opens the store in dir, creating or migrating it as needed. It does not
// create one where one has been lost. With no dir, the store lives in memory.
func OpenSQLite(ctx context.Context, dir string, logger *zap.Logger) (*Store, error) {
	if dir == "" {
		return openInMemory(ctx)
	}
	name, err := filepath.Abs(filepath.Join(dir, FileName))
	if err == nil {
		err = ensureFile(ctx, name)
	}
	if err != nil {
		return nil, fmt.Errorf("open the store: %w", err)
	}
	_, _ = engine.Fdatasync(true) // so that no commit waits for a file's times; it fails where the system has no such call
	file := sqliteConnector(fileURL(name) + sqlitePragmas + "&mode=rw" + exclusiveVFS())
	h := newHealth(file, logger)
	h.reserve = reserveOf(name)
	if !hasRoom(name, pieceBytes) {
		h.reserve.spend() // opening takes some
	}
	// SQLite has one writer, for which the readers of a file need not wait.
	writers := limit(sql.OpenDB(guardedConnector{file, h}), 1)
	readers := limit(sql.OpenDB(guardedConnector{file, h}), sqliteReaders)
	s := &Store{Reader: Reader{q: readers, dialect: sqlite{h}}, writers: writers, readers: readers, routing: readers}
	err = s.migrateFile(ctx, name)
	if err == nil {
		err = h.start(ctx, s, name)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store %s: %w", name, err), s.Close())
	}
	// A disk with no room for this must not keep the store from serving.
	if err := os.WriteFile(markerOf(name), nil, 0o600); err != nil && !wasCreated(name) {
		logger.Warn("cannot mark the data directory as holding a store", zap.Error(err))
	}
	return s, nil
}

func openInMemory(ctx context.Context) (*Store, error) {
	db := limit(sql.OpenDB(sqliteConnector(":memory:"+sqlitePragmas)), 1) // each connection is a database
	s := &Store{Reader: Reader{q: db, dialect: sqlite{}}, writers: db, readers: db, routing: db}
	if err := s.migrate(ctx, migrations); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in memory: %w", err), s.Close())
	}
	return s, nil
}

// migrateFile migrates, unless the tables have been lost, as they are with the
// write-ahead log of a young store.
func (s *Store) migrateFile(ctx context.Context, name string) error {
	tables, err := s.number(ctx, `SELECT COUNT(*) FROM sqlite_schema`)
	if err != nil {
		return err
	}
	if tables == 0 && wasCreated(name) {
		return lostError("it", "has no tables")
	}
	return s.migrate(ctx, migrations)
}

func fileURL(name string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(name), "/")}).String()
}

// sqliteConnector is a DSN.
type sqliteConnector string

func (sqliteConnector) Driver() driver.Driver { return new(engine.Driver) }

func (c sqliteConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.Driver().Open(string(c))
	if err != nil {
		return nil, err
	}
	return &preparingConn{conn.(engineConn), map[string]engineStmt{}}, nil
}

// sqlite is the dialect of a store that one process has to itself.
type sqlite struct {
	health *health // nil in memory
}

func (sqlite) schema(ddl string) string                    { return ddl }
func (sqlite) lockSchema(context.Context, *Tx) error       { return nil } // any transaction does
func (sqlite) unhurry(context.Context, *Tx) error          { return nil }
func (sqlite) checkRestored(context.Context, Reader) error { return nil }

func (sqlite) locking(string) string { return "" }

// Backup gives its copy another.
func (sqlite) home() string { return "1" }

// SQLite takes $1 for a name, and searches all the earlier ones for each.
func (sqlite) placeholder(text []byte, _ int, _ bool) []byte { return append(text, '?') }

func (sqlite) guard(ctx context.Context) (context.Context, func()) { return ctx, func() {} }

func (s sqlite) commit(tx *sql.Tx) error {
	if s.health == nil {
		return tx.Commit()
	}
	return s.health.commit(tx)
}

func (s sqlite) close(closePools func() error) error {
	if s.health == nil {
		return closePools()
	}
	s.health.stopWatching()
	err := closePools()
	return errors.Join(err, s.health.close())
}

func (s sqlite) explain(_ context.Context, err error, _ bool) error {
	fault := storageFault(err)
	if fault != nil && s.health != nil {
		s.health.failed(fault)
	}
	return cmp.Or(fault, err)
}

// storageFault rewords an error of the driver's that is no fault of the statement's.
// For any other it returns nil.
func storageFault(err error) error {
	failure, ok := err.(*engine.Error) //nolint:errorlint // one that is wrapped has been explained
	if !ok {
		return nil
	}
	if failure.Code() == codes.SQLITE_IOERR_SHORT_READ {
		return errDamaged
	}
	switch failure.Code() & 0xff { // less the extended code
	case codes.SQLITE_FULL:
		return errFull
	case codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB:
		return errDamaged
	case codes.SQLITE_BUSY:
		return errLocked
	case codes.SQLITE_IOERR:
		return fmt.Errorf("%w: %w; check the disk of the data directory, and its free space", ErrUnavailable, err)
	case codes.SQLITE_READONLY, codes.SQLITE_CANTOPEN, codes.SQLITE_PERM:
		return fmt.Errorf("%w: %w; check that the data directory can be written, and the limit on open files", ErrUnavailable, err)
	}
	return nil
}
