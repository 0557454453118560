package kv

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

// A row of the journal table is one tenant's writes in one commit, in order. This is a stored format.
// Each write is its namespace, name and value, each as a uvarint length and its bytes, and then its
// expiry as a uvarint. An empty value deletes the key.

func appendRecord(row []byte, key store.Key, held store.Entry) []byte {
	for _, text := range [...]string{key.Namespace, key.Name, held.Value} {
		row = binary.AppendUvarint(row, uint64(len(text)))
		row = append(row, text...)
	}
	return binary.AppendUvarint(row, uint64(held.Expires))
}

// cutRecord returns the first write of a row, less its tenant, and reports whether that is whole.
func cutRecord(row []byte) (item store.Item, rest []byte, ok bool) {
	for _, text := range [...]*string{&item.Namespace, &item.Name, &item.Value} {
		length, size := binary.Uvarint(row)
		if size <= 0 || length > uint64(len(row)-size) {
			return item, nil, false
		}
		row = row[size:]
		*text, row = string(row[:length]), row[length:]
	}
	expires, size := binary.Uvarint(row)
	item.Expires = int64(expires)
	return item, row[max(size, 0):], size > 0 && item.Expires >= 0
}

// replay takes a row of the journal into the cache, as its commit did before the node stopped.
func (l *local) replay(id int64, slug string, row []byte) error {
	t := l.tenant(slug)
	l.rows.add(id, t, len(row))
	for len(row) > 0 {
		item, rest, ok := cutRecord(row)
		if !ok {
			return fmt.Errorf("row %d of the journal in %s is damaged; restore a backup into a new data directory", id, store.FileName)
		}
		item.Tenant, row = slug, rest
		e := t.entry(item.Key)
		e.write(item.Entry, nil)
		e.committed(item.Entry, nil)
		l.rows.noteExpiry(item.Expires)
	}
	return nil
}

// writes is one tenant's in one commit.
type writes struct {
	owner   *tenant
	commit  *journal.Commit
	id      int64
	row     []byte
	changes []written
}

type written struct {
	entry *entry
	held  store.Entry
}

var spareWrites = sync.Pool{New: func() any { return new(writes) }}

// recordLocked has a key hold something, and returns the Commit that will make that durable.
func (l *local) recordLocked(e *entry, held store.Entry) *journal.Commit {
	t := e.owner
	if t.gathered == nil {
		t.gathered = spareWrites.Get().(*writes)
		t.gathered.owner, l.gathered = t, append(l.gathered, t.gathered)
	}
	w, before := t.gathered, len(t.gathered.row)
	w.row = appendRecord(w.row, e.Key, held)
	w.changes = append(w.changes, written{e, held})
	w.commit = t.lane.AddLocked(len(w.row) - before + writtenBytes)
	e.write(held, w.commit)
	return w.commit
}

// writtenBytes is what a written takes.
const writtenBytes = 32

// localBatch is every tenant's writes in one commit.
type localBatch struct {
	*local
	all []*writes
}

func (l *local) TakeLocked() journal.Batch {
	if l.gathered == nil {
		return nil
	}
	batch := localBatch{l, l.gathered}
	for _, w := range l.gathered {
		l.rows.next++
		w.id, w.owner.gathered = l.rows.next, nil
	}
	l.gathered = nil
	return batch
}

func (l *local) ForgetLocked(slug string) {
	l.gathered = slices.DeleteFunc(l.gathered, func(w *writes) bool { return w.owner.slug == slug })
	l.forget(slug)
}

func (b localBatch) Write(ctx context.Context, tx *store.Tx) error {
	for _, w := range b.all {
		if err := tx.AddJournal(ctx, w.id, w.owner.slug, w.row); err != nil {
			return err
		}
	}
	return nil
}

func (b localBatch) EndLocked(failure error) {
	for _, w := range b.all {
		for _, change := range w.changes {
			if failure == nil {
				change.entry.committed(change.held, w.commit)
				b.rows.noteExpiry(change.held.Expires)
			} else {
				change.entry.undo()
			}
		}
		if failure == nil {
			b.rows.add(w.id, w.owner, len(w.row))
		}
		clear(w.changes)
		*w = writes{row: w.row[:0], changes: w.changes[:0]}
		spareWrites.Put(w)
	}
	if b.rows.bytes >= foldJournalBytes || b.changedBytes >= b.limit/4*3 {
		b.foldSoon()
	}
}
