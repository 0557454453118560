// Package kv owns the values that rules keep between runs: their limits, their
// expiry, and the sharing of commits among concurrent writes.
package kv

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"
	"unicode"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/oracle/internal/store"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// Limits on one entry, and on one page of a listing.
const (
	MaxNameBytes  = 256
	MaxValueBytes = 64 << 10
	MaxPage       = 200
)

const (
	maxBatch     = 256 // writes in one commit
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
		return fmt.Errorf("a %s must be 1 to %d bytes, with no / or control character", what, MaxNameBytes)
	}
	return nil
}

// NewEntry returns the entry that holds v for ttl seconds, or for ever if ttl is
// not positive.
func NewEntry(v value.Value, ttl float64) (e store.Entry, err error) {
	if v.Size() <= 16*MaxValueBytes { // an estimate, to spare encoding what is far too large
		e.Value = string(v.AppendJSON(nil))
	}
	if e.Value == "" || len(e.Value) > MaxValueBytes {
		return store.Entry{}, fmt.Errorf("a value may be %d bytes of JSON", MaxValueBytes)
	}
	if _, err := value.Parse(nil, e.Value); err != nil { // it would be too deep to read back
		return store.Entry{}, err
	}
	if ttl > 0 {
		e.Expires = time.Now().UnixMilli() + int64(math.Ceil(min(ttl, 1e11)*1000))
	}
	return e, nil
}

// Change decides what a key is to hold, given what it holds. It must be quick,
// and may be called even after its Write has given up waiting.
type Change func(old store.Entry) (store.Entry, error)

type write struct {
	ctx    context.Context
	key    store.Key
	change Change
	result store.Entry
	err    error
	done   chan struct{}
}

// KV is every tenant's kv. It is safe for concurrent use.
type KV struct {
	store    *store.Store
	maxBytes int64
	timeout  time.Duration // of one batch
	logger   *zap.Logger
	writes   chan *write
	open     context.Context
	close    context.CancelFunc
	workers  sync.WaitGroup
}

// Open starts a KV that holds maxBytes for each tenant, or any amount if that is
// 0. The caller must Close it.
func Open(s *store.Store, maxBytes int64, logger *zap.Logger) *KV {
	k := &KV{store: s, maxBytes: maxBytes, timeout: batchTimeout, logger: logger, writes: make(chan *write, maxBatch)}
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
	e, err := k.store.Entry(ctx, key)
	return e.Live(time.Now().UnixMilli()), err
}

// List returns up to limit items that follow a key in its namespace, with their
// values or without, and whether there are more.
func (k *KV) List(ctx context.Context, after store.Key, limit int, values bool) (items []store.Item, more bool, err error) {
	if limit <= 0 || limit > MaxPage {
		limit = MaxPage
	}
	items, err = k.store.Items(ctx, after, time.Now().UnixMilli(), limit+1, values)
	return items[:min(len(items), limit)], len(items) > limit, err
}

// Write changes a key atomically, and returns what it then holds once that is on
// disk. If ctx ends first, the change may or may not be made.
func (k *KV) Write(ctx context.Context, key store.Key, change Change) (store.Entry, error) {
	w := &write{ctx: ctx, key: key, change: change, done: make(chan struct{})}
	for queue := k.writes; ; {
		select {
		case queue <- w:
			queue = nil
		case <-w.done:
			return w.result, w.err
		case <-ctx.Done():
			return store.Entry{}, ctx.Err()
		case <-k.open.Done():
			return store.Entry{}, errClosed
		}
	}
}

// commitLoop commits together all the writes that arrived during the last commit.
func (k *KV) commitLoop() {
	for {
		select {
		case first := <-k.writes:
			batch := []*write{first}
			for len(batch) < maxBatch && len(k.writes) > 0 {
				batch = append(batch, <-k.writes)
			}
			k.commit(batch)
		case <-k.open.Done():
			return
		}
	}
}

func (k *KV) commit(batch []*write) {
	keys := make([]store.Key, len(batch))
	for i, w := range batch {
		keys[i] = w.key
	}
	ctx, cancel := context.WithTimeout(context.Background(), k.timeout)
	defer cancel()
	err := k.store.UpdateKV(ctx, keys, func(ledger store.Ledger) {
		now := time.Now().UnixMilli()
		for _, w := range batch {
			w.result, w.err = k.apply(ledger, w, now)
		}
	})
	if errors.Is(err, context.DeadlineExceeded) { // a commit that is cut short has another error
		err = fmt.Errorf("%w: it was busy or locked for %v, and nothing was changed; try again", store.ErrUnavailable, k.timeout)
	}
	for _, w := range batch {
		if err != nil {
			w.err = err
		}
		close(w.done)
	}
}

func (k *KV) apply(ledger store.Ledger, w *write, now int64) (store.Entry, error) {
	if err := w.ctx.Err(); err != nil {
		return store.Entry{}, err
	}
	old := ledger.Entries[w.key]
	next, err := w.change(old.Live(now))
	if err != nil {
		return store.Entry{}, err
	}
	if growth := next.Size(w.key) - old.Size(w.key); k.maxBytes > 0 && growth > 0 && ledger.Sizes[w.key.Tenant]+growth > k.maxBytes {
		return store.Entry{}, ErrFull
	}
	ledger.Set(w.key, next)
	return next, nil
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
		now := time.Now().UnixMilli()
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
