package kv

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

// trustFor is how long after a commit its word on a tenant's size holds, and that PostgreSQL is up.
const trustFor = time.Second

// shared is the KV of a fleet's node, which has no cache. Each commit locks its keys in PostgreSQL,
// and applies the writes to what they hold. A run waits for that only if its write needs a result,
// or might fail.
type shared struct {
	base

	// Under the Journal's lock.
	gathered []*request
	sizes    map[string]*estimate // of the tenants that have written
}

// estimate is at least a tenant's size, unless other nodes have added to that lately.
type estimate struct {
	stored  int64
	learnt  time.Time // when stored was; zero after a failure
	pending int64     // the size of the writes that were not waited for
}

// request is one write.
type request struct {
	items  []store.Item
	change Change
	bytes  int64

	waiter context.Context // nil if nobody waits, and then the write cannot fail by itself
	err    error
}

func openShared(o Options) *shared {
	s := &shared{base: base{Options: o}, sizes: map[string]*estimate{}}
	o.Journal.Add(s)
	s.start(nil, s.tidy)
	return s
}

func (s *shared) tidy(bool) error {
	err := s.sweep(func(now int64) (int, error) {
		removed, err := s.removeExpired(now)
		return len(removed), err
	})
	if err != nil {
		return err
	}
	if grown, err := s.Store.HasGrowth(s.open); !grown {
		return err
	}
	return s.Journal.Exclusively(s.open, func() error { // or this node's own commits would be in the way
		return s.Store.Transact(stepTimeout, func(ctx context.Context, tx *store.Tx) error { return tx.MergeGrowth(ctx) })
	})
}

func (*shared) CacheBytes() int { return 0 }

func (*shared) TryRead(*journal.Watermark, []store.Item) Wait { return Long }

func (s *shared) Read(ctx context.Context, w *journal.Watermark, items []store.Item) error {
	return s.afterOwnWrites(ctx, w, items[0].Tenant, func() error {
		found, err := s.Store.Entries(ctx, items)
		for i := range items {
			items[i].Entry = s.live(found[items[i].Key])
		}
		return err
	})
}

func (s *shared) List(ctx context.Context, w *journal.Watermark, after store.Key, limit int, values bool) (items []store.Item, err error) {
	err = s.afterOwnWrites(ctx, w, after.Tenant, func() error {
		items, err = s.Store.Items(ctx, after, s.Now().UnixMilli(), limit, values)
		return err
	})
	return items, err
}

func (s *shared) afterOwnWrites(ctx context.Context, w *journal.Watermark, tenant string, read func() error) error {
	if err := w.Wait(ctx); err != nil {
		return err
	}
	return s.reading(ctx, tenant, read)
}

func newRequest(items []store.Item, change Change) *request {
	r := &request{items: slices.Clone(items), change: change}
	for _, item := range items {
		r.bytes += item.Size(item.Key)
	}
	return r
}

func (s *shared) TryWrite(w *journal.Watermark, items []store.Item, change Change) (Wait, error) {
	if change != nil {
		return Long, nil
	}
	r, tenant := newRequest(items, nil), items[0].Tenant
	s.Journal.Lock()
	defer s.Journal.Unlock()
	size, lane := s.sizes[tenant], s.Journal.LaneLocked(tenant)
	if size == nil || time.Since(size.learnt) > trustFor || s.overflows(size.stored+size.pending, r.bytes) || lane.FullLocked() || s.Journal.RefusalLocked(w) != nil {
		return Long, nil
	}
	size.pending += r.bytes
	w.RaiseLocked(s.addLocked(lane, r))
	return None, nil
}

func (s *shared) addLocked(lane *journal.Lane, r *request) *journal.Commit {
	const itemBytes = 1 << 10 // which stands for the server's work on a key too
	s.gathered = append(s.gathered, r)
	return lane.AddLocked(int(r.bytes) + itemBytes*len(r.items))
}

func (s *shared) Write(ctx context.Context, w *journal.Watermark, items []store.Item, change Change) error {
	r := newRequest(items, change)
	r.waiter = ctx
	commit, err := s.queue(w, r)
	if err == nil {
		err = commit.Wait(ctx)
	}
	if err != nil {
		return err
	}
	copy(items, r.items)
	return r.err
}

func (s *shared) queue(w *journal.Watermark, r *request) (*journal.Commit, error) {
	s.Journal.Lock()
	defer s.Journal.Unlock()
	lane := s.Journal.LaneLocked(r.items[0].Tenant)
	for {
		if err := s.Journal.RefusalLocked(w); err != nil {
			return nil, err
		}
		if !lane.FullLocked() {
			return s.addLocked(lane, r), nil
		}
		if err := s.Journal.AwaitRoomLocked(r.waiter); err != nil {
			return nil, err
		}
	}
}

// sharedBatch is every tenant's writes in one commit.
type sharedBatch struct {
	*shared
	requests []*request
	ledger   *store.Ledger
}

func (s *shared) TakeLocked() journal.Batch {
	if s.gathered == nil {
		return nil
	}
	batch := &sharedBatch{shared: s, requests: s.gathered}
	s.gathered = nil
	return batch
}

func (s *shared) ForgetLocked(tenant string) {
	if size := s.sizes[tenant]; size != nil {
		size.learnt = time.Time{}
	}
}

func (b *sharedBatch) Write(ctx context.Context, tx *store.Tx) (err error) {
	keys := map[store.Key]bool{}
	for _, r := range b.requests {
		for _, item := range r.items {
			keys[item.Key] = keys[item.Key] || r.change != nil
		}
	}
	b.ledger, err = tx.OpenLedger(ctx, keys)
	if err != nil {
		return err
	}
	for _, r := range b.requests {
		r.err = b.apply(r)
	}
	return tx.SaveLedger(ctx, b.ledger)
}

func (b *sharedBatch) apply(r *request) error {
	if r.waiter != nil {
		growth, err := b.decide(r.items, r.change, func(i int) (store.Entry, int64) { return b.ledger.Get(r.items[i].Key) })
		if err := cmp.Or(r.waiter.Err(), err); err != nil {
			return err
		}
		if b.overflows(b.ledger.Sizes[r.items[0].Tenant], growth) {
			return ErrFull
		}
	}
	for _, item := range r.items {
		b.ledger.Set(item.Key, item.Entry)
	}
	return nil
}

func (b *sharedBatch) EndLocked(failure error) {
	now := time.Now()
	for _, r := range b.requests {
		tenant := r.items[0].Tenant
		if b.sizes[tenant] == nil {
			b.sizes[tenant] = new(estimate)
		}
		size := b.sizes[tenant]
		if r.waiter == nil {
			size.pending -= r.bytes
		}
		if failure == nil {
			size.stored, size.learnt = b.ledger.Sizes[tenant], now
		}
	}
	if failure != nil {
		for _, size := range b.sizes {
			size.learnt = time.Time{}
		}
	}
}

func (*shared) Settle() {}
