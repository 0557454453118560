package kv

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

// local is a single node's KV. A write changes the cache at once. Its commit adds it to the journal
// table (records.go), and later a fold brings its row in the kv table up to date (fold.go).
type local struct {
	base
	foldDue    chan struct{}
	foldsBegun atomic.Uint64
	folding    sync.Mutex // held during a fold

	sizesDoubted bool // whether the tenants' rowBytes must be read again; the upkeep's

	// Under the Journal's lock.
	cache
	hold     *held.Hold
	counted  int // what hold has for the cache
	gathered []*writes
	rows     journalRows
}

// minCacheBytes leaves writes room to wait for their fold, and the smallest node room for its clients.
const minCacheBytes = 128 << 10

func openLocal(ctx context.Context, o Options) (*local, error) {
	l := &local{base: base{Options: o}, foldDue: make(chan struct{}, 1), hold: o.Memory.Hold()}
	l.tenants, l.limit = map[string]*tenant{}, max(o.CacheBytes, minCacheBytes)
	if err := l.readSizes(ctx); err != nil {
		return nil, err
	}
	if err := o.Store.ReadJournal(ctx, l.replay); err != nil {
		return nil, err
	}
	o.Journal.Add(l)
	l.start(l.foldDue, l.tidy)
	return l, nil
}

func (l *local) readSizes(ctx context.Context) error {
	sizes, err := l.Store.KVSizes(ctx)
	l.Journal.Lock()
	defer l.Journal.Unlock()
	for slug, bytes := range sizes {
		l.tenant(slug).rowBytes = bytes
	}
	return err
}

func (l *local) CacheBytes() int {
	l.Journal.Lock()
	defer l.Journal.Unlock()
	return l.counted
}

// unlock follows anything that may have changed the size of the cache.
func (l *local) unlock() {
	const grain = 64 << 10
	l.evict()
	if l.crowding != nil {
		l.foldSoon()
	}
	if bytes := l.bytes / grain * grain; bytes > l.counted {
		l.hold.Add(bytes - l.counted)
		l.counted = bytes
	} else if bytes < l.counted-grain {
		l.hold.Shrink(l.counted - bytes)
		l.counted = bytes
	}
	l.Journal.Unlock()
}

func (l *local) TryRead(w *journal.Watermark, items []store.Item) Wait {
	l.Journal.Lock()
	defer l.Journal.Unlock()
	if l.readLocked(w, items) != nil {
		return Brief
	}
	return None
}

// What keeps an op from being done at once.
var (
	errUnread  = errors.New("a row must be read first")
	errGuessed = errors.New("the tenant's size must be known exactly first")
	errNoRoom  = errors.New("too much is waiting for the disk")
)

func (l *local) readLocked(w *journal.Watermark, items []store.Item) error {
	t := l.tenant(items[0].Tenant)
	for i := range items {
		item := &items[i]
		e := t.entries[name{item.Namespace, item.Name}]
		if e == nil || e.latest == unknown {
			return errUnread
		}
		if e.commit != nil {
			if err := l.Journal.Health(); err != nil { // rather than wait for a commit that may never end
				return err
			}
			w.RaiseLocked(e.commit)
		}
		e.used, item.Entry = true, l.live(e.latest)
	}
	return nil
}

func (l *local) Read(ctx context.Context, w *journal.Watermark, items []store.Item) error {
	return l.persevere(ctx, items, func() error { return l.readLocked(w, items) })
}

func (l *local) TryWrite(w *journal.Watermark, items []store.Item, change Change) (Wait, error) {
	l.Journal.Lock()
	defer l.unlock()
	switch err := l.writeLocked(w, items, change); err {
	case errUnread: //nolint:errorlint // none is wrapped
		return Brief, nil
	case errGuessed, errNoRoom:
		return Long, nil
	default:
		return None, err
	}
}

func (l *local) Write(ctx context.Context, w *journal.Watermark, items []store.Item, change Change) error {
	return l.persevere(ctx, items, func() error { return l.writeLocked(w, items, change) })
}

func (l *local) writeLocked(w *journal.Watermark, items []store.Item, change Change) error {
	if err := l.Journal.RefusalLocked(w); err != nil {
		return err
	}
	t := l.tenant(items[0].Tenant)
	if l.mustWaitLocked(t) {
		return errNoRoom
	}
	var few [4]*entry
	entries, unread := few[:0], false
	for _, item := range items {
		e := t.entry(item.Key)
		entries, unread = append(entries, e), unread || e.latest == unknown
		w.RaiseLocked(e.commit)
	}
	if unread && (change != nil || t.nearCap) {
		return errUnread
	}
	growth, err := l.decide(items, change, func(i int) (store.Entry, int64) { return entries[i].latest, entries[i].size() })
	switch {
	case err != nil:
		return err
	case !l.overflows(t.rowBytes+t.growth, growth):
	case unread:
		return errUnread
	case t.guesses > 0:
		t.nearCap = true
		return errGuessed
	default:
		return ErrFull
	}
	for i, e := range entries {
		if change == nil || e.latest != items[i].Entry { // as it is not after a cas that swaps nothing
			w.RaiseLocked(l.recordLocked(e, items[i].Entry))
		}
	}
	return nil
}

// persevere tries an op until nothing keeps it from being done.
func (l *local) persevere(ctx context.Context, items []store.Item, tryLocked func() error) error {
	l.Journal.Lock()
	defer l.unlock()
	for {
		err := tryLocked()
		t := l.tenant(items[0].Tenant)
		switch err {
		case errUnread: //nolint:errorlint // none is wrapped
			var entries []*entry
			for _, item := range items {
				entries = append(entries, t.entry(item.Key))
			}
			err = l.loadLocked(ctx, entries)
		case errGuessed:
			known := func(e *entry) bool { return !e.changed || e.rowSize != store.UnknownSize }
			err = l.loadLocked(ctx, slices.DeleteFunc(slices.Concat(t.changed, t.folding), known))
		case errNoRoom:
			err = l.Journal.AwaitRoomLocked(ctx)
		default:
			return err
		}
		if err != nil {
			return err
		}
	}
}

// loadLocked reads the rows that entries lack, and lets go of the lock meanwhile.
func (l *local) loadLocked(ctx context.Context, entries []*entry) error {
	for _, e := range entries {
		e.pins++
	}
	l.Journal.Unlock()
	err := l.reading(ctx, entries[0].Tenant, func() (err error) {
		for i := 0; i < len(entries) && err == nil; i++ {
			err = l.load(ctx, entries[i])
		}
		return err
	})
	l.Journal.Lock()
	for _, e := range entries {
		e.pins--
	}
	return err
}

// load reads an entry's row, unless another op has by now.
func (l *local) load(ctx context.Context, e *entry) error {
	l.Journal.Lock()
	known := e.rowSize != store.UnknownSize
	l.Journal.Unlock()
	if known {
		return nil
	}
	row, err := l.Store.Entry(context.WithoutCancel(ctx), e.Key) // to watch ctx would cost as much as the read
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	l.Journal.Lock()
	defer l.unlock()
	e.loaded(row)
	return nil
}

// List lays the entries that have not been folded over the rows. The two are of one moment unless a
// fold has begun between them, and then it looks again.
func (l *local) List(ctx context.Context, w *journal.Watermark, after store.Key, limit int, values bool) (items []store.Item, err error) {
	err = l.reading(ctx, after.Tenant, func() (err error) {
		for listed := false; !listed && err == nil; {
			folds, unfolded := l.foldsBegun.Load(), l.unfolded(w, after)
			err = l.Store.Snapshot(ctx, func(rows store.Reader) (err error) {
				if listed = l.foldsBegun.Load() == folds; listed {
					items, err = l.overlay(ctx, rows, unfolded, after, limit, values)
				}
				return err
			})
		}
		return err
	})
	l.Journal.Lock()
	defer l.Journal.Unlock()
	if len(l.tenant(after.Tenant).changed) > stepKeys { // so that the next listing has less to look at
		l.foldSoon()
	}
	return items, err
}

func (l *local) overlay(ctx context.Context, db store.Reader, unfolded map[store.Key]store.Entry, after store.Key, limit int, values bool) (items []store.Item, _ error) {
	now := l.Now().UnixMilli()
	for more := true; more && len(items) < limit; {
		rows, err := db.Items(ctx, after, now, limit, values)
		if err != nil {
			return nil, err
		}
		if more = len(rows) == limit; more {
			after = rows[limit-1].Key
		}
		items = append(items, slices.DeleteFunc(rows, func(row store.Item) bool {
			_, newer := unfolded[row.Key]
			return newer
		})...)
	}
	enough := len(items) >= limit
	for key, held := range unfolded {
		if held.Live(now).Value != "" && (!enough || key.Name < items[limit-1].Name) {
			items = append(items, store.Item{Key: key, Entry: held})
		}
	}
	slices.SortFunc(items, func(a, b store.Item) int { return strings.Compare(a.Name, b.Name) })
	return slices.Clone(items[:min(limit, len(items))]), nil
}

// unfolded returns what the changed keys hold that follow a key in its namespace.
func (l *local) unfolded(w *journal.Watermark, after store.Key) map[store.Key]store.Entry {
	l.Journal.Lock()
	t := l.tenant(after.Tenant)
	var items []store.Item
	for _, list := range [][]*entry{t.changed, t.folding} {
		for _, e := range list {
			if e.changed && e.latest != unknown && e.Namespace == after.Namespace && e.Name > after.Name {
				items = append(items, store.Item{Key: e.Key, Entry: e.latest})
				w.RaiseLocked(e.commit)
			}
		}
	}
	l.Journal.Unlock()
	found := make(map[store.Key]store.Entry, len(items))
	for _, item := range items {
		found[item.Key] = item.Entry
	}
	return found
}
