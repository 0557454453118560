package kv

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/store"
)

// Change decides what the ith key of a write is to hold, given what it holds. It must be
// quick, and may be called even after its write has given up waiting.
type Change func(i int, old store.Entry) (store.Entry, error)

type write struct {
	ctx    context.Context
	keys   []store.Key
	bytes  int
	change Change

	results []store.Entry
	err     error
	done    chan struct{}
}

// Put makes a key hold an entry, or with the zero Entry deletes it.
func (k *KV) Put(ctx context.Context, key store.Key, e store.Entry) error {
	_, err := k.Write(ctx, []store.Key{key}, len(e.Value), func(int, store.Entry) (store.Entry, error) { return e, nil })
	return err
}

// Write changes keys of one tenant, all or none, and returns what they then hold once that
// is on disk. bytes is about how much it writes. If ctx ends first, the change may or may
// not be made.
func (k *KV) Write(ctx context.Context, keys []store.Key, bytes int, change Change) ([]store.Entry, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	w := &write{ctx: ctx, keys: keys, bytes: bytes, change: change, done: make(chan struct{})}
	withdraw := k.queue.add(w)
	select {
	case <-w.done:
		return w.results, w.err
	case <-ctx.Done():
		withdraw()
		return nil, ctx.Err()
	case <-k.open.Done():
		return nil, errClosed
	}
}

// Behind reports whether a write of the tenant's would wait for several commits.
func (k *KV) Behind(tenant string) bool { return k.queue.behind(tenant) }

// commitLoop commits together writes that arrived during the last commit.
func (k *KV) commitLoop() {
	for {
		select {
		case <-k.queue.ready:
			runtime.Gosched() // so that runs which are ready to write join this commit
			if batch := k.queue.take(); batch != nil {
				k.commit(batch)
			}
		case <-k.open.Done():
			return
		}
	}
}

func (k *KV) commit(batch []*write) {
	var keys []store.Key
	for _, w := range batch {
		keys = append(keys, w.keys...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), k.timeout)
	defer cancel()
	err := k.store.UpdateKV(ctx, keys, func(ledger store.Ledger) {
		now := k.now().UnixMilli()
		for _, w := range batch {
			w.results, w.err = k.apply(ledger, w, now)
		}
	})
	if errors.Is(err, context.DeadlineExceeded) { // a commit that is cut short has another error
		err = fmt.Errorf("%w: it was busy or locked for %v, and nothing was changed; try again", store.ErrUnavailable, k.timeout)
		k.logger.Error("kv writes timed out", zap.Int("writes", len(batch)), zap.Error(err))
	}
	for _, w := range batch {
		if err != nil {
			w.results, w.err = nil, err
		}
		close(w.done)
	}
}

func (k *KV) apply(ledger store.Ledger, w *write, now int64) (results []store.Entry, err error) {
	if err := w.ctx.Err(); err != nil {
		return nil, err
	}
	tenant := w.keys[0].Tenant
	sizeBefore, before := ledger.Sizes[tenant], make([]store.Entry, 0, len(w.keys))
	for i, key := range w.keys {
		var next store.Entry
		next, err = w.change(i, ledger.Entries[key].Live(now))
		if err != nil {
			break
		}
		before, results = append(before, ledger.Entries[key]), append(results, next)
		ledger.Set(key, next)
	}
	if size := ledger.Sizes[tenant]; err == nil && k.maxBytes > 0 && size > max(sizeBefore, k.maxBytes) {
		err = ErrFull
	}
	if err == nil {
		return results, nil
	}
	for i := len(before) - 1; i >= 0; i-- {
		ledger.Set(w.keys[i], before[i])
	}
	return nil, err
}
