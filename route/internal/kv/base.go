package kv

import (
	"context"
	"sync"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

// base is what both kinds of KV have.
type base struct {
	Options
	readers sync.Map // by tenant, of a chan struct{} with a place for each read at a time
	open    context.Context
	close   context.CancelFunc
	upkeep  sync.WaitGroup
}

// start has tidy remove expired entries, which reads already ignore, until Close.
func (b *base) start(due <-chan struct{}, tidy func(asked bool) error) {
	b.open, b.close = context.WithCancel(context.Background())
	warn := func(err error) { b.Logger.Warn("cannot tidy kv", zap.Error(err)) }
	b.upkeep.Go(func() { journal.KeepTidy(b.open, due, tidy, warn) })
}

func (b *base) Close() {
	b.close()
	b.upkeep.Wait()
}

// live returns e, or no entry if it has expired.
func (b *base) live(e store.Entry) store.Entry {
	if e.Expires == 0 {
		return e
	}
	return e.Live(b.Now().UnixMilli())
}

// overflows reports whether a tenant may not grow by so much from a size.
func (b *base) overflows(size, growth int64) bool {
	return b.MaxBytes > 0 && growth > 0 && size+growth > b.MaxBytes
}

// decide settles the entries of a write, given what each key holds and its size. It returns by how
// much the tenant would grow.
func (b *base) decide(items []store.Item, change Change, held func(i int) (store.Entry, int64)) (growth int64, err error) {
	for i := range items {
		item := &items[i]
		old, size := held(i)
		for _, earlier := range items[:i] {
			if earlier.Key == item.Key {
				old, size = earlier.Entry, earlier.Size(item.Key)
			}
		}
		if change != nil {
			item.Entry, err = change(i, b.live(old))
		}
		if err != nil {
			return 0, err
		}
		growth += item.Size(item.Key) - size
	}
	return growth, nil
}

// reading keeps one tenant from using all of the store's readers.
func (b *base) reading(ctx context.Context, tenant string, read func() error) error {
	known, ok := b.readers.Load(tenant)
	if !ok {
		known, _ = b.readers.LoadOrStore(tenant, make(chan struct{}, max(1, b.Store.Readers()*3/4)))
	}
	places := known.(chan struct{})
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
		return read()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sweep calls step, which is to remove some rows that have expired by now, while there are any.
func (b *base) sweep(step func(now int64) (removed int, _ error)) error {
	now := b.Now().UnixMilli()
	more, err := b.Store.HasExpired(b.open, now)
	for more && err == nil {
		var removed int
		removed, err = step(now)
		more = removed == stepKeys && b.open.Err() == nil
	}
	return err
}

func (b *base) removeExpired(now int64) (removed []store.Row, err error) {
	err = b.Store.Transact(stepTimeout, func(ctx context.Context, tx *store.Tx) error {
		removed, err = tx.RemoveExpired(ctx, now, stepKeys)
		return err
	})
	return removed, err
}
