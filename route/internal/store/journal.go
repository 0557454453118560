package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
)

// This file has what only a single node does with kv. Parsing a statement costs SQLite more than
// running it, so those that run for each commit or key are prepared.

type statement string

const (
	addJournal  statement = `INSERT INTO journal VALUES (?, ?, ?)`
	selectEntry statement = `SELECT value, expires FROM kv WHERE tenant = ? AND namespace = ? AND name = ?`
	selectBytes statement = `SELECT octet_length(value) FROM kv WHERE tenant = ? AND namespace = ? AND name = ?`
	deleteEntry statement = `DELETE FROM kv WHERE tenant = ? AND namespace = ? AND name = ?`
	saveEntry   statement = `INSERT INTO kv VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (tenant, namespace, name) DO UPDATE SET value = excluded.value, expires = excluded.expires`
)

// prepare prepares the statements, which last until their pools are closed.
func (s *Store) prepare(ctx context.Context) (err error) {
	s.prepared = map[statement]*sql.Stmt{}
	pools := map[statement]*sql.DB{selectEntry: s.readers, addJournal: s.writers, selectBytes: s.writers, deleteEntry: s.writers, saveEntry: s.writers}
	for text, db := range pools {
		s.prepared[text], err = db.PrepareContext(ctx, string(text))
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Tx) statement(ctx context.Context, text statement) *sql.Stmt {
	if t.statements[text] == nil {
		if t.statements == nil {
			t.statements = map[statement]*sql.Stmt{}
		}
		t.statements[text] = t.tx.StmtContext(ctx, t.store.prepared[text])
	}
	return t.statements[text]
}

func (t *Tx) execPrepared(ctx context.Context, text statement, args ...any) error {
	err := t.store.fault(string(text))
	if err == nil {
		_, err = t.statement(ctx, text).ExecContext(ctx, args...)
	}
	return t.dialect.explain(ctx, err, false)
}

// Entry returns what a key's row holds, expired or not.
func (s *Store) Entry(ctx context.Context, key Key) (e Entry, err error) {
	err = s.fault(string(selectEntry))
	if err == nil {
		err = s.prepared[selectEntry].QueryRowContext(ctx, key.args()...).Scan(&e.Value, &e.Expires)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return e, nil
	}
	return e, s.dialect.explain(ctx, err, false)
}

// Snapshot lets read see the store as it was just before it was called.
func (s *Store) Snapshot(ctx context.Context, read func(Reader) error) error {
	return s.snapshot(ctx, func(t *Tx) error {
		if _, err := t.number(ctx, `SELECT revision FROM routing`); err != nil { // the first read fixes the moment
			return err
		}
		return read(t.Reader)
	})
}

// AddJournal adds a row, whose id must be higher than any other's.
func (t *Tx) AddJournal(ctx context.Context, id int64, tenant string, writes []byte) error {
	t.store.unconfirmed = cmp.Or(t.store.unconfirmed, id)
	return t.execPrepared(ctx, addJournal, id, tenant, writes)
}

// transactOnJournal is Transact on SQLite. A commit that fails may have reached the disk all the
// same, and a start would replay its rows over values that have been read since. So those rows are
// deleted at once, or else before any other change.
func (s *Store) transactOnJournal(work func(context.Context, *Tx) error) error {
	if err := s.RetractJournal(); err != nil {
		return err
	}
	ctx := context.Background()
	err := s.transact(ctx, func(t *Tx) error { return work(ctx, t) })
	if err != nil {
		_ = s.RetractJournal() // which the next call tries again
		return err
	}
	s.unconfirmed = 0
	return nil
}

// RetractJournal deletes the rows of a commit that has failed, if there may be any. It must not overlap
// with Transact.
func (s *Store) RetractJournal() error {
	if s.unconfirmed == 0 {
		return nil
	}
	ctx := context.Background()
	err := s.transact(ctx, func(t *Tx) error {
		if err := t.exec(ctx, `DELETE FROM journal WHERE id >= $1`, s.unconfirmed); err != nil {
			return err
		}
		// After a failed sync the rows are only in the write-ahead log, where recovery would find them.
		return t.exec(ctx, writePage)
	})
	if err == nil {
		s.unconfirmed = 0
	}
	return err
}

// ReadJournal calls visit for each row, oldest first. It lends the writes.
func (s *Store) ReadJournal(ctx context.Context, visit func(id int64, tenant string, writes []byte) error) error {
	err := s.each(ctx, func(rows *sql.Rows) error {
		var id int64
		var tenant string
		var writes sql.RawBytes
		if err := cmp.Or(s.fault("replay"), rows.Scan(&id, &tenant, &writes)); err != nil {
			return err
		}
		return visit(id, tenant, writes)
	}, `SELECT id, tenant, writes FROM journal ORDER BY id`)
	return cmp.Or(err, s.fault("replayed"))
}

// TrimJournal deletes the rows up to and including an id.
func (t *Tx) TrimJournal(ctx context.Context, id int64) error {
	return t.exec(ctx, `DELETE FROM journal WHERE id <= $1`, id)
}

// UnknownSize stands for the size of a row that has not been read.
const UnknownSize = -1

// Fold is what a key's row is to hold, and the size of what it holds now.
type Fold struct {
	Item
	OldSize int64
}

// SaveFolds makes the changes, and fills in each OldSize that is unknown.
func (t *Tx) SaveFolds(ctx context.Context, folds []Fold) error {
	growth := map[string]int64{}
	for i := range folds {
		f := &folds[i]
		if err := t.saveFold(ctx, f); err != nil {
			return err
		}
		growth[f.Tenant] += f.Size(f.Key) - f.OldSize
	}
	return t.grow(ctx, growth)
}

func (t *Tx) saveFold(ctx context.Context, f *Fold) error {
	key := f.args()
	if f.OldSize == UnknownSize {
		var bytes int
		err := t.statement(ctx, selectBytes).QueryRowContext(ctx, key...).Scan(&bytes)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return t.dialect.explain(ctx, err, false)
		}
		f.OldSize = f.sizeWith(bytes)
	}
	switch {
	case f.Value != "":
		return t.execPrepared(ctx, saveEntry, key[0], key[1], key[2], f.Value, f.Expires)
	case f.OldSize > 0:
		return t.execPrepared(ctx, deleteEntry, key...)
	}
	return nil
}
