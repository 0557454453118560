// Package store owns what a node keeps across restarts, in SQL that both SQLite
// and PostgreSQL take.
//
// Every change to the routing state raises one revision number and stamps the
// rows that it touched. Changes reads the rows above a revision, which is how a
// router both loads at boot and follows each change afterwards.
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

	_ "modernc.org/sqlite" // the pure Go driver
)

// ErrNotFound reports that no row has the key asked for.
var ErrNotFound = sql.ErrNoRows

// Store is an open database.
type Store struct {
	Reader
	db      *sql.DB // for writing
	readers *sql.DB
}

// Reader has the queries that work both inside a transaction and outside one.
type Reader struct {
	q interface {
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

// sqlitePragmas go in the DSN, so that every pooled connection gets them. A
// commit is on disk before it returns.
const sqlitePragmas = "_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)"

// Open opens the SQLite store in dir, creating or migrating it as needed. With
// no dir, the store lives in memory.
func Open(ctx context.Context, dir string) (*Store, error) {
	name, dsn := "in memory", ":memory:"
	if dir != "" {
		var err error
		if name, err = createPrivate(filepath.Join(dir, "txco.db")); err != nil {
			return nil, fmt.Errorf("open the store: %w", err)
		}
		dsn = (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(name), "/")}).String()
	}
	s := new(Store)
	var err error
	if s.db, err = openPool(dsn, 1); err != nil { // SQLite has one writer
		return nil, err
	}
	// Readers of a file need not wait for a commit. A store in memory is one connection.
	if s.readers = s.db; dir != "" {
		if s.readers, err = openPool(dsn, maxReaders); err != nil {
			return nil, errors.Join(err, s.db.Close())
		}
	}
	s.Reader = Reader{s.readers}
	if err := s.migrate(ctx, migrations); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store %s: %w", name, err), s.Close())
	}
	return s, nil
}

const maxReaders = 4

func openPool(dsn string, size int) (*sql.DB, error) {
	db, err := sql.Open("sqlite", dsn+"?"+sqlitePragmas)
	if err == nil {
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
	}
	return db, err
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

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.db.Close()) }

// CopyTo writes the database, as it is at one moment, to a new file.
func (s *Store) CopyTo(ctx context.Context, name string) error {
	_, err := s.readers.ExecContext(ctx, `VACUUM INTO $1`, name)
	return err
}

// Tx is one change to the routing state.
type Tx struct {
	Reader
	tx       *sql.Tx
	revision int64
}

// Update makes a change, all of it or none. Changes happen one at a time.
func (s *Store) Update(ctx context.Context, change func(*Tx) error) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		t := &Tx{Reader: Reader{tx}, tx: tx}
		if err := tx.QueryRowContext(ctx, `UPDATE routing SET revision = revision + 1 RETURNING revision`).Scan(&t.revision); err != nil {
			return err
		}
		return change(t)
	})
}

func (s *Store) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (t *Tx) exec(ctx context.Context, query string, args ...any) error {
	_, err := t.tx.ExecContext(ctx, query, args...)
	return err
}

// row is a pointer to a struct that a query's columns are scanned into.
type row[T any] interface {
	*T
	columns() []any
}

func list[T any, P row[T]](ctx context.Context, r Reader, query string, args ...any) ([]T, error) {
	rows, err := r.q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []T
	for rows.Next() {
		var item T
		if err := rows.Scan(P(&item).columns()...); err != nil {
			return nil, err
		}
		found = append(found, item)
	}
	return found, rows.Err()
}

func one[T any, P row[T]](ctx context.Context, r Reader, query string, args ...any) (item T, err error) {
	found, err := list[T, P](ctx, r, query, args...)
	if err != nil {
		return item, err
	}
	if len(found) == 0 {
		return item, ErrNotFound
	}
	return found[0], nil
}

// Changes is the routing state that has changed since some revision.
type Changes struct {
	Revision  int64
	Tenants   []Tenant
	Stacks    []Deployment
	Hostnames []Hostname // in the order that they changed, removed ones included
}

// Changes returns what has changed above a revision. Revision 0 gives everything.
func (s *Store) Changes(ctx context.Context, since int64) (c Changes, err error) {
	// The revision comes first: a change that slips in after it is read twice, not missed.
	if err = s.readers.QueryRowContext(ctx, `SELECT revision FROM routing`).Scan(&c.Revision); err != nil {
		return c, err
	}
	if c.Stacks, err = s.deployments(ctx, since); err != nil {
		return c, err
	}
	if c.Hostnames, err = list[Hostname](ctx, s.Reader, selectHostnames+`WHERE revision > $1 ORDER BY revision`, since); err != nil {
		return c, err
	}
	c.Tenants, err = list[Tenant](ctx, s.Reader, selectTenants+`WHERE revision > $1`, since)
	return c, err
}
