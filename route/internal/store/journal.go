package store

import (
	"cmp"
	"context"
	"database/sql"
)

// This file has what only a single node does with kv.

const (
	addJournal  = `INSERT INTO journal VALUES (?, ?, ?)`
	selectEntry = `SELECT value, expires FROM kv WHERE tenant = ? AND namespace = ? AND name = ?`
	selectBytes = `SELECT octet_length(value) FROM kv WHERE tenant = ? AND namespace = ? AND name = ?`
	deleteEntry = `DELETE FROM kv WHERE tenant = ? AND namespace = ? AND name = ?`
	saveEntry   = `INSERT INTO kv VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (tenant, namespace, name) DO UPDATE SET value = excluded.value, expires = excluded.expires`
)

// Entry returns what a key's row holds, expired or not.
func (s *Store) Entry(ctx context.Context, key Key) (e Entry, err error) {
	if err := s.fault(selectEntry); err != nil {
		return e, s.dialect.explain(ctx, err, false)
	}
	err = s.each(ctx, func(rows *sql.Rows) error { return rows.Scan(&e.Value, &e.Expires) }, selectEntry, key.args()...)
	return e, err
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
	return t.exec(ctx, addJournal, id, tenant, writes)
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
		bytes, err := t.number(ctx, selectBytes, key...)
		if err != nil {
			return err
		}
		f.OldSize = f.sizeWith(int(bytes))
	}
	switch {
	case f.Value != "":
		return t.exec(ctx, saveEntry, key[0], key[1], key[2], f.Value, f.Expires)
	case f.OldSize > 0:
		return t.exec(ctx, deleteEntry, key...)
	}
	return nil
}
