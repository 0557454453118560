// Package store owns what outlives a process, in SQL that both SQLite and
// PostgreSQL take. All that differs between them is in a dialect.
//
// Every change to the routing state raises one revision number and stamps the
// rows that it touched. Changes reads the rows above a revision, which is how a
// router both loads at boot and follows each change afterwards.
//
// Every write is part of a transaction, which database/sql never retries.
package store

import (
	"context"
	"database/sql"
	"errors"
)

var (
	// ErrNotFound reports that no row has the key asked for.
	ErrNotFound = sql.ErrNoRows
	// ErrUnavailable reports a failure that will pass by itself or by the operator's
	// hand. Tenants may read it, so it says nothing of where the database is.
	ErrUnavailable = errors.New("the store is unavailable")
)

// dialect is what differs between the databases.
type dialect interface {
	// schema rewrites a migration.
	schema(ddl string) string
	// bytes is what follows a placeholder for bytes whose type the query does not imply.
	bytes() string
	// lockSchema keeps other processes from migrating until the transaction ends.
	lockSchema(context.Context, *Tx) error
	// announce tells other processes of a change, once the transaction commits.
	announce(context.Context, *Tx) error

	// guard returns a context that also ends if the database stops answering.
	guard(context.Context) (_ context.Context, release func())
	// explain rewords an error of the driver's, met under a guarded context.
	explain(ctx context.Context, err error, committing bool) error

	close()
}

// Store is an open database.
type Store struct {
	Reader
	writers, readers *sql.DB
	routing          *sql.DB // for Changes, which must not queue behind rules' reads
}

// Close closes the database.
func (s *Store) Close() error {
	s.dialect.close()
	return errors.Join(s.routing.Close(), s.readers.Close(), s.writers.Close())
}

func limit(db *sql.DB, conns int) *sql.DB {
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
	return db
}

// Reader has the queries that work both inside a transaction and outside one.
type Reader struct {
	q interface {
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
	dialect dialect
}

// Tx is a transaction.
type Tx struct {
	Reader
	tx       *sql.Tx
	revision int64 // of a change to the routing state
}

func (s *Store) transact(ctx context.Context, work func(*Tx) error) error {
	return s.transactOn(ctx, s.writers, nil, work)
}

// snapshot lets work read the database as it is at one moment.
func (s *Store) snapshot(ctx context.Context, work func(*Tx) error) error {
	return s.transactOn(ctx, s.readers, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, work)
}

func (s *Store) transactOn(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(*Tx) error) error {
	ctx, release := s.dialect.guard(ctx)
	defer release()
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return s.dialect.explain(ctx, err, false)
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := work(&Tx{Reader: Reader{tx, s.dialect}, tx: tx}); err != nil {
		return err
	}
	return s.dialect.explain(ctx, tx.Commit(), true)
}

func (t *Tx) exec(ctx context.Context, query string, args ...any) error {
	ctx, release := t.dialect.guard(ctx)
	defer release()
	_, err := t.tx.ExecContext(ctx, query, args...)
	return t.dialect.explain(ctx, err, false)
}
