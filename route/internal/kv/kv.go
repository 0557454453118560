// Package kv owns the values that rules keep between runs: their limits, their
// expiry, and the sharing of commits among concurrent writes.
package kv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/value"
)

// Limits on one entry, and on one page of a listing.
const (
	MaxNameBytes  = 256
	MaxValueBytes = 64 << 10
	MaxPage       = 200
)

const (
	maxBatch     = 256 // keys in one commit
	sweepEvery   = 5 * time.Second
	batchTimeout = 10 * time.Second
)

var (
	// ErrFull reports a write that would take a tenant past its cap.
	ErrFull = errors.New("the tenant's kv is full: delete keys, give them a ttl, or raise --kv-max-bytes-per-tenant")

	errClosed = errors.New("the store is closed")
)

// CheckName returns why s cannot be a key or a namespace, or nil.
func CheckName(what, s string) error {
	if s == "" || len(s) > MaxNameBytes || strings.ContainsFunc(s, func(r rune) bool { return r == '/' || unicode.IsControl(r) }) {
		return fmt.Errorf("a %s must be 1 to %d bytes, with no / or control character; &urlencode makes other text fit", what, MaxNameBytes)
	}
	return nil
}

// NewEntry returns the entry that holds v for ttl, or for ever if that is 0.
func (k *KV) NewEntry(a *value.Arena, v value.Value, ttl time.Duration) (e store.Entry, err error) {
	if v.Size() <= 16*MaxValueBytes { // an estimate, to spare encoding what is far too large
		e.Value = a.Stored(v)
	}
	if e.Value == "" || len(e.Value) > MaxValueBytes {
		return store.Entry{}, fmt.Errorf("a value may be %d bytes of JSON, in which a binary byte takes up to 6; store binary data with &b64encode", MaxValueBytes)
	}
	if v.Depth() > value.MaxDepth {
		if _, err := a.ParseStored(e.Value); err != nil { // it would be too deep to read back
			return store.Entry{}, err
		}
	}
	if ttl > 0 {
		e.Expires = k.now().Add(ttl + time.Millisecond - 1).UnixMilli()
	}
	return e, nil
}

// KV is every tenant's kv. It is safe for concurrent use.
type KV struct {
	store    *store.Store
	maxBytes int64
	now      func() time.Time
	timeout  time.Duration // of one batch
	logger   *zap.Logger
	queue    queue
	readers  sync.Map // by tenant, of a chan struct{} with a place for each read at a time
	open     context.Context
	close    context.CancelFunc
	workers  sync.WaitGroup
}

// Open starts a KV that holds maxBytes for each tenant, or any amount if that is
// 0. Entries expire by now. The caller must Close it.
func Open(s *store.Store, maxBytes int64, now func() time.Time, logger *zap.Logger) *KV {
	k := &KV{store: s, maxBytes: maxBytes, now: now, timeout: batchTimeout, logger: logger}
	k.queue.init()
	k.open, k.close = context.WithCancel(context.Background())
	k.workers.Go(k.commitLoop)
	k.workers.Go(k.sweepLoop)
	return k
}

// Close lets the commit in progress finish.
func (k *KV) Close() {
	k.close()
	k.workers.Wait()
}

// Get returns what a key holds.
func (k *KV) Get(ctx context.Context, key store.Key) (store.Entry, error) {
	done, err := k.beginRead(ctx, key.Tenant)
	if err != nil {
		return store.Entry{}, err
	}
	defer done()
	e, err := k.store.Entry(ctx, key)
	return e.Live(k.now().UnixMilli()), err
}

// GetMany returns what keys of one tenant hold at one moment, in their order.
func (k *KV) GetMany(ctx context.Context, tenant string, keys []store.Key) ([]store.Entry, error) {
	done, err := k.beginRead(ctx, tenant)
	if err != nil {
		return nil, err
	}
	defer done()
	found, err := k.store.Entries(ctx, keys)
	entries, now := make([]store.Entry, len(keys)), k.now().UnixMilli()
	for i, key := range keys {
		entries[i] = found[key].Live(now)
	}
	return entries, err
}

// List returns up to limit items that follow a key in its namespace, with their
// values or without, and whether there are more.
func (k *KV) List(ctx context.Context, after store.Key, limit int, values bool) (items []store.Item, more bool, err error) {
	if limit <= 0 || limit > MaxPage {
		limit = MaxPage
	}
	done, err := k.beginRead(ctx, after.Tenant)
	if err != nil {
		return nil, false, err
	}
	defer done()
	items, err = k.store.Items(ctx, after, k.now().UnixMilli(), limit+1, values)
	return items[:min(len(items), limit)], len(items) > limit, err
}

// beginRead keeps one tenant from using all of the store's readers.
func (k *KV) beginRead(ctx context.Context, tenant string) (done func(), _ error) {
	known, ok := k.readers.Load(tenant)
	if !ok {
		known, _ = k.readers.LoadOrStore(tenant, make(chan struct{}, max(1, k.store.Readers()*3/4)))
	}
	places := known.(chan struct{})
	select {
	case places <- struct{}{}:
		return func() { <-places }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// sweepLoop frees the room of expired entries, which reads already ignore.
func (k *KV) sweepLoop() {
	tick := time.NewTicker(sweepEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if err := k.sweep(k.open); err != nil && k.open.Err() == nil && !errors.Is(err, store.ErrUnavailable) {
				k.logger.Warn("cannot sweep expired kv entries", zap.Error(err))
			}
		case <-k.open.Done():
			return
		}
	}
}

func (k *KV) sweep(ctx context.Context) error {
	for {
		now := k.now().UnixMilli()
		items, err := k.store.Expired(ctx, now, maxBatch)
		if err != nil || len(items) == 0 {
			return err
		}
		keys := make([]store.Key, len(items))
		for i, item := range items {
			keys[i] = item.Key
		}
		if err := k.store.UpdateKV(ctx, keys, func(ledger store.Ledger) {
			for _, key := range keys {
				ledger.Set(key, ledger.Entries[key].Live(now)) // it may have been written since
			}
		}); err != nil {
			return err
		}
	}
}
