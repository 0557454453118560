// Package store owns what outlives a process, in SQL that both SQLite and
// PostgreSQL take. All that differs between them is in a dialect.
//
// Every change to the routing state raises one revision number and stamps the
// rows that it touched. Changes reads the rows above a revision, which is how a
// node both loads at boot and follows each change afterwards.
//
// Every write is part of a transaction, which database/sql never retries.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"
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
	// placeholder appends the nth of a VALUES list, whose types the query does not imply.
	placeholder(text []byte, n int, isBytes bool) []byte
	// locking returns a clause that locks a query's rows, or nothing if a transaction locks everything.
	locking(clause string) string
	// home returns an expression for a number that a copy of the store does not share with it.
	home() string
	// lockSchema keeps other processes from migrating until the transaction ends.
	lockSchema(context.Context, *Tx) error
	// unhurry lifts the time limits of a transaction that copies a whole store.
	unhurry(context.Context, *Tx) error
	// checkRestored fails while the routing's tables are being restored from a dump.
	checkRestored(context.Context, Reader) error

	commit(*sql.Tx) error
	// guard returns a context that also ends if the database stops answering.
	guard(context.Context) (_ context.Context, release func())
	// explain rewords an error of the driver's, met under a guarded context.
	explain(ctx context.Context, err error, committing bool) error

	// close releases what the dialect holds, and calls closePools at the right moment.
	close(closePools func() error) error
}

// Store is an open database.
type Store struct {
	Reader
	writers, readers *sql.DB
	routing          *sql.DB // for Changes, which must not queue behind rules' reads
	notifier         *sql.DB // for notifications, which must not queue behind commits; nil unless Shared

	// unconfirmed is the id of the first row of the journal whose commit has not succeeded, or 0.
	unconfirmed int64

	// Faults, if not nil, is called before each statement that writes kv or reads one key, with its
	// text; around each commit, with "commit" and "committed"; and with "replay" for each row that is
	// read from the journal, and then "replayed". It is for tests, which make a step fail by returning
	// an error, or stall it.
	Faults func(step string) error
}

// pools returns every pool of connections. Some may be the same one.
func (s *Store) pools() []*sql.DB {
	pools := []*sql.DB{s.routing, s.readers, s.writers}
	if s.notifier != nil {
		pools = append(pools, s.notifier)
	}
	return pools
}

// Close closes the database.
func (s *Store) Close() error {
	s.finisher.close()
	return s.dialect.close(func() (err error) {
		for _, db := range s.pools() {
			err = errors.Join(err, db.Close())
		}
		return err
	})
}

// Readers returns how many reads can be under way at once.
func (s *Store) Readers() int { return s.readers.Stats().MaxOpenConnections }

// dropIdle closes the pooled connections that are not in use.
func (s *Store) dropIdle() {
	for _, db := range s.pools() {
		db.SetMaxIdleConns(0)
		db.SetMaxIdleConns(db.Stats().MaxOpenConnections)
	}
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
	dialect  dialect
	finisher *finisher // nil if a read is to end with its context
}

// Tx is a transaction.
type Tx struct {
	Reader
	store    *Store
	tx       executor
	revision int64 // of a change to the routing state
}

// executor runs a transaction's statements that return nothing.
type executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Transact makes a change that is no part of the routing state, all of it or none. The timeout holds
// for PostgreSQL. SQLite has its own for a lock, and cannot be interrupted while it waits for a disk.
// On SQLite, calls must not overlap.
func (s *Store) Transact(timeout time.Duration, work func(context.Context, *Tx) error) error {
	if !s.Shared() {
		return s.transactOnJournal(work)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.transactInPipeline(ctx, work)
}

func (s *Store) transact(ctx context.Context, work func(*Tx) error) error {
	if h := s.health(); h != nil {
		defer Watch(h.setStalled)()
	}
	return s.transactOn(ctx, s.writers, &sql.TxOptions{}, work)
}

// snapshot lets work read the database as it is at one moment.
func (s *Store) snapshot(ctx context.Context, work func(*Tx) error) error {
	return s.transactOn(ctx, s.readers, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, func(t *Tx) error {
		if err := t.dialect.unhurry(ctx, t); err != nil {
			return err
		}
		return work(t)
	})
}

func (s *Store) transactOn(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(*Tx) error) error {
	ctx, release := s.dialect.guard(ctx)
	defer release()
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return s.dialect.explain(ctx, err, false)
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := work(&Tx{Reader: Reader{q: tx, dialect: s.dialect}, store: s, tx: tx}); err != nil || options.ReadOnly {
		return err
	}
	return s.commit(ctx, func() error { return s.dialect.commit(tx) })
}

func (s *Store) commit(ctx context.Context, commit func() error) error {
	err := s.fault("commit")
	if err == nil {
		err = cmp.Or(commit(), s.fault("committed"))
	}
	return s.dialect.explain(ctx, err, true)
}

func (s *Store) fault(step string) error {
	if s.Faults == nil {
		return nil
	}
	return s.Faults(step)
}

func (t *Tx) exec(ctx context.Context, query string, args ...any) error {
	ctx, release := t.dialect.guard(ctx)
	defer release()
	err := t.store.fault(query)
	if err == nil {
		_, err = t.tx.ExecContext(ctx, query, args...)
	}
	return t.dialect.explain(ctx, err, false)
}
