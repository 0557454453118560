package kv

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

const (
	// A fold begins once the journal has so many bytes. A key that is written often then costs one
	// change to its row for many writes.
	foldJournalBytes = 64 << 20
	// maxJournalBytes is where those who wrote most of it wait. It bounds the replay at a start.
	maxJournalBytes = 96 << 20
	// rowBytes is what a row of the journal counts as, besides its writes.
	rowBytes = 256
	// stepBytes is the most that one transaction of a fold writes, and trimBytes what it deletes.
	stepBytes = 1 << 20
	trimBytes = 2 << 20
)

// journalRows is what the journal table holds.
type journalRows struct {
	next  int64 // the highest id that has been used
	bytes int
	runs  []rowRun // oldest first

	lastTidied int64 // what next was at the latest tidy
	expiry     int64 // the earliest among the writes since the latest fold began, or 0
}

// rowRun is rows that are deleted together.
type rowRun struct {
	last   int64 // the id
	bytes  int
	sealed bool // whether a fold has taken it
}

func (r *journalRows) add(id int64, t *tenant, bytes int) {
	bytes += rowBytes
	if n := len(r.runs); n == 0 || r.runs[n-1].sealed || r.runs[n-1].bytes >= trimBytes {
		r.runs = append(r.runs, rowRun{})
	}
	run := &r.runs[len(r.runs)-1]
	run.last, run.bytes = id, run.bytes+bytes
	r.next, r.bytes = max(r.next, id), r.bytes+bytes
	t.journaled += bytes
}

func (l *local) foldSoon() {
	select {
	case l.foldDue <- struct{}{}:
	default:
	}
}

// mustWaitLocked reports whether a tenant has to wait before it writes more. Past a bound on the
// whole, only those who have more than an equal part of it do.
func (l *local) mustWaitLocked(t *tenant) bool {
	if t.lane == nil {
		t.lane = l.Journal.LaneLocked(t.slug)
	}
	cacheFull := l.crowding == t || l.changedBytes >= l.limit && t.changedBytes*len(l.tenants) >= l.limit
	journalFull := l.rows.bytes >= maxJournalBytes && t.journaled*len(l.tenants) >= maxJournalBytes
	if cacheFull || journalFull {
		l.foldSoon()
	}
	return cacheFull || journalFull || t.lane.FullLocked()
}

// tidy folds if that has been asked for, costs nobody anything, or lets the sweep see expired keys.
func (l *local) tidy(asked bool) error {
	l.Journal.Lock()
	due := asked || l.rows.next == l.rows.lastTidied || l.rows.expiry != 0 && l.rows.expiry <= l.Now().UnixMilli()
	l.rows.lastTidied = l.rows.next
	l.Journal.Unlock()
	if due {
		if err := l.fold(l.open); err != nil {
			return err
		}
	}
	return l.sweep(l.sweepStep)
}

// noteExpiry is told that of each write, or 0.
func (r *journalRows) noteExpiry(expires int64) {
	if expires != 0 && (r.expiry == 0 || expires < r.expiry) {
		r.expiry = expires
	}
}

// Fold brings a single node's kv table up to date with its journal, which it leaves empty. Nothing
// else may be using the store.
func Fold(ctx context.Context, db *store.Store) error {
	o := Options{Store: db, Logger: zap.NewNop(), Now: time.Now}
	o.Journal = journal.Open(journal.Options{Store: db, Logger: o.Logger})
	defer o.Journal.Close()
	l, err := openLocal(ctx, o)
	if err != nil {
		return err
	}
	l.base.Close()
	return l.fold(ctx)
}

func (l *local) Settle() { _ = l.fold(l.open) } // the journal keeps the rest

// Close folds what it can in a moment, so that the next start has little to replay.
func (l *local) Close() {
	l.base.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if l.Journal.Health() == nil {
		_ = l.fold(ctx) // the journal keeps the rest
	}
}

// fold writes the changed entries to their rows, in key order and in short steps, and then deletes
// the part of the journal that was there when it began. A crash at any point loses nothing, since
// replaying a write that has been folded changes nothing.
func (l *local) fold(ctx context.Context) (err error) {
	l.folding.Lock()
	defer l.folding.Unlock()
	if err := l.Journal.Exclusively(ctx, l.mend); err != nil {
		return err
	}
	entries, runs := l.beginFold()
	defer l.endFold()
	slices.SortFunc(entries, func(a, b *entry) int { return a.Compare(b.Key) })
	for len(entries) > 0 && err == nil {
		err = l.Journal.Exclusively(ctx, func() (err error) {
			entries, err = l.foldStep(entries)
			return err
		})
		err = cmp.Or(err, ctx.Err())
	}
	for i := 0; i < len(runs) && err == nil; i++ {
		err = l.Journal.Exclusively(ctx, func() error { return l.trim(runs[i]) })
	}
	return err
}

// mend sees to what a failed transaction has left in doubt, since it may have been made all the same.
func (l *local) mend() (err error) {
	if l.sizesDoubted {
		err = l.readSizes(context.Background())
		l.sizesDoubted = err != nil
	}
	return cmp.Or(err, l.Store.RetractJournal())
}

func (l *local) beginFold() (entries []*entry, runs []rowRun) {
	l.Journal.Lock()
	defer l.Journal.Unlock()
	for _, t := range l.tenants {
		entries = append(entries, t.changed...)
		t.changed, t.folding, t.nearCap = nil, t.changed, false
		for _, e := range t.folding {
			e.folding = true
		}
	}
	l.foldsBegun.Add(1)
	l.rows.expiry = 0
	if n := len(l.rows.runs); n > 0 {
		l.rows.runs[n-1].sealed = true
	}
	return entries, append(runs, l.rows.runs...)
}

// endFold leaves what a failed fold did not reach for the next.
func (l *local) endFold() {
	l.Journal.Lock()
	defer l.unlock()
	for _, t := range l.tenants {
		for _, e := range t.folding {
			if e.folding {
				e.folding, t.changed = false, append(t.changed, e)
				l.rows.noteExpiry(max(e.durable.Expires, 0))
			}
		}
		t.folding, t.journaled = nil, min(t.journaled, l.rows.bytes)
	}
	select {
	case <-l.foldDue: // which was asked for meanwhile, and will be again if need be
	default:
	}
	l.Journal.MadeRoomLocked()
}

// foldStep folds the first few entries, and returns the rest. No commit ends meanwhile, so what is
// durable stays so.
func (l *local) foldStep(entries []*entry) (rest []*entry, _ error) {
	var folds []store.Fold
	var dirty []*entry
	n := 0
	l.Journal.Lock()
	for bytes := 0; n < min(len(entries), stepKeys) && bytes < stepBytes; n++ {
		if e := entries[n]; e.dirty && l.tenants[e.Tenant] == e.owner {
			folds = append(folds, store.Fold{Item: store.Item{Key: e.Key, Entry: e.durable}, OldSize: e.rowSize})
			dirty, bytes = append(dirty, e), bytes+len(e.durable.Value)
		}
	}
	l.Journal.Unlock()
	if err := l.Store.Transact(stepTimeout, func(ctx context.Context, tx *store.Tx) error { return tx.SaveFolds(ctx, folds) }); err != nil {
		l.Journal.Lock()
		l.doubtLocked(dirty)
		l.Journal.Unlock()
		return entries, cmp.Or(err, l.mend())
	}

	l.Journal.Lock()
	defer l.unlock()
	for i, e := range dirty {
		e.count(-1)
		e.rowSize, e.dirty = folds[i].Size(e.Key), false
		e.owner.rowBytes += e.rowSize - folds[i].OldSize
		e.count(1)
	}
	for _, e := range entries[:n] {
		e.count(-1)
		e.folding, e.changed = false, e.commit != nil
		e.count(1)
		if e.changed {
			e.owner.changed = append(e.owner.changed, e)
		}
	}
	l.Journal.MadeRoomLocked()
	return entries[n:], nil
}

// doubtLocked forgets the sizes of rows that a failed transaction may have written all the same, and
// has the next fold write them.
func (l *local) doubtLocked(entries []*entry) {
	for _, e := range entries {
		e.count(-1)
		e.rowSize, e.dirty = store.UnknownSize, true
		e.count(1)
		e.write(e.latest, e.commit)
	}
	l.sizesDoubted = true
}

func (l *local) trim(run rowRun) error {
	err := l.Store.Transact(stepTimeout, func(ctx context.Context, tx *store.Tx) error { return tx.TrimJournal(ctx, run.last) })
	if err != nil {
		return err
	}
	l.Journal.Lock()
	defer l.Journal.Unlock()
	l.rows.runs, l.rows.bytes = l.rows.runs[1:], l.rows.bytes-run.bytes
	l.Journal.MadeRoomLocked()
	return nil
}

func (l *local) sweepStep(now int64) (count int, err error) {
	err = l.Journal.Exclusively(l.open, func() error {
		removed, err := l.removeExpired(now)
		count = len(removed)
		var cached []*entry
		l.Journal.Lock()
		for _, row := range removed {
			if e := l.tenant(row.Tenant).expire(row); e != nil {
				cached = append(cached, e)
			}
		}
		if err != nil {
			l.doubtLocked(cached)
		}
		l.unlock()
		return cmp.Or(err, l.mend())
	})
	return count, err
}

// expire follows the removal of a row that has expired, and returns its entry, or nil.
func (t *tenant) expire(row store.Row) *entry {
	t.rowBytes -= row.Size
	e := t.entries[name{row.Namespace, row.Name}]
	if e == nil {
		return nil
	}
	e.count(-1)
	e.rowSize = 0
	if !e.dirty {
		e.durable = store.Entry{}
	}
	if e.commit == nil {
		e.latest = e.durable
	}
	e.count(1)
	return e
}
