package kv

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/store"
)

// inspect calls look under the Journal's lock.
func (n *testNode) inspect(look func(*local)) {
	n.Journal.Lock()
	defer n.Journal.Unlock()
	look(n.local)
}

func TestAFloodLeavesASmallTenantItsCache(t *testing.T) {
	t.Parallel()
	const limit = 256 << 10
	for name, flood := range map[string]func(*testNode, store.Item){
		"of reads":  func(n *testNode, item store.Item) { n.read(item) },
		"of writes": func(n *testNode, item store.Item) { n.must(n.write(item)) },
	} {
		t.Run(name, func(t *testing.T) {
			pool := held.NewPool(1 << 30)
			n := newSingleNode(t, Options{CacheBytes: limit, Memory: pool.Account()})
			var hot []store.Item
			for i := range limit / 3 / entryBytes {
				hot = append(hot, itemOf("small", strconv.Itoa(i), ""))
			}
			n.read(hot...)
			most := 0
			for i := range 10 * limit / entryBytes {
				flood(n, itemOf("large", strconv.Itoa(i), "1"))
				n.inspect(func(l *local) { most = max(most, l.bytes) })
			}
			if n.TryRead(n.watermark, hot) != None {
				t.Error("the small tenant's keys were evicted")
			}
			if counted := pool.Stats().Used; most > limit+limit/8 || counted < limit/2 || counted > limit+limit/8 {
				t.Errorf("the cache took up to %d bytes of %d, and counts as %d", most, limit, counted)
			}
		})
	}
}

func TestTheCacheIsBoundedWhileNothingIsFolded(t *testing.T) {
	const limit = 64 << 10
	n := newSingleNode(t, Options{CacheBytes: limit})
	n.stopUpkeep()
	for i := range 10 * limit / entryBytes {
		_, err := n.TryWrite(n.watermark, []store.Item{itemOf("writer", strconv.Itoa(i), "1")}, nil)
		n.must(err)
		n.read(itemOf("reader", strconv.Itoa(i), ""))
		if n.local.bytes > limit+limit/8 {
			t.Fatalf("the cache takes %d bytes of %d", n.local.bytes, limit)
		}
	}
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A key is often a part of a message, and a rule may build its namespace.
func TestTheCacheCountsWhatItKeeps(t *testing.T) {
	n := newSingleNode(t, Options{CacheBytes: 64 << 20})
	before := heapBytes()
	for i := range 5000 {
		message := strconv.Itoa(i) + strings.Repeat(" ", 4<<10)
		n.read(store.Item{Key: store.Key{Tenant: "acme", Namespace: message[:MaxNameBytes], Name: message[:8]}})
	}
	if taken, counted := heapBytes()-before, n.KV.CacheBytes(); taken > counted*5/4 {
		t.Errorf("the cache takes %d bytes, and counts as %d", taken, counted)
	}
}

// One key fills no cache, so only the journal's own size calls for a fold.
func TestTheJournalIsBounded(t *testing.T) {
	t.Parallel()
	n, large := newSingleNode(t, Options{CacheBytes: 64 << 20}), strings.Repeat("7", MaxValueBytes)
	n.stopUpkeep()
	mayWrite := func(tenant string) bool {
		wait, err := n.TryWrite(n.watermark, []store.Item{itemOf(tenant, "a", large)}, nil)
		n.must(err)
		return wait == None
	}
	for written := 0; written < 2*maxJournalBytes && mayWrite("flood"); written += len(large) {
		if written%(8*len(large)) == 0 {
			n.acknowledge()
		}
	}
	if bytes := n.journalBytes(); bytes < foldJournalBytes || bytes > maxJournalBytes+1<<20 || len(n.local.foldDue) == 0 {
		t.Fatalf("writes stopped at %d bytes, with %d folds due", bytes, len(n.local.foldDue))
	}
	if !mayWrite("other") {
		t.Error("another tenant must wait too")
	}
	n.acknowledge()
	n.must(n.tidy(true))
	if bytes := n.journalBytes(); bytes > 0 || !mayWrite("flood") {
		t.Errorf("a fold has left %d bytes, or no room", bytes)
	}
}

// meddlingContext calls meddle whenever an op is about to wait.
type meddlingContext struct {
	context.Context
	meddle func()
}

func (c meddlingContext) Done() <-chan struct{} {
	c.meddle()
	return nil
}

func TestAListingShowsAllOfAWriteOrNone(t *testing.T) {
	n := newSingleNode(t, Options{})
	n.stopUpkeep()
	var mu sync.Mutex
	version := 0
	// This leaves a in the journal and b in its row, with the same value.
	write := func() {
		mu.Lock()
		defer mu.Unlock()
		if version++; version < 5 {
			a, b := itemOf("acme", "a", strconv.Itoa(version)), itemOf("acme", "b", strconv.Itoa(version))
			n.must(n.write(a, b))
			n.acknowledge()
			n.must(n.local.fold(t.Context()))
			n.must(n.write(a))
		}
	}
	write()
	items, err := n.List(meddlingContext{t.Context(), write}, n.watermark, itemOf("acme", "", "").Key, MaxPage, true)
	if len(items) != 2 || items[0].Value != items[1].Value || items[0].Value == "1" {
		t.Error(items, err)
	}
}

// onRead calls do before each reading of a key's row.
func (n *testNode) onRead(do func()) {
	n.Store.Faults = func(step string) error {
		if strings.HasPrefix(step, "SELECT value") {
			do()
		}
		return nil
	}
}

// A key that is not in the cache is deleted with no look at its row, which makes the size a guess again.
func TestDeletesDoNotHoldUpTheVerdictOnAQuota(t *testing.T) {
	n := newSingleNode(t, Options{MaxBytes: 100})
	n.stopUpkeep()
	deletes := 0
	n.onRead(func() {
		if deletes++; deletes < 100 {
			_, err := n.TryWrite(n.watermark, []store.Item{itemOf("acme", strconv.Itoa(deletes), "")}, nil)
			n.must(err)
		}
	})
	if err := n.write(itemOf("acme", "a", strings.Repeat("7", 100))); !errors.Is(err, ErrFull) || deletes > 10 {
		t.Errorf("%v, after %d deletes", err, deletes)
	}
}

func TestWritersAtAQuotaShareTheReadingOfRows(t *testing.T) {
	const keys = 1000
	n := newSingleNode(t, Options{MaxBytes: 50 * keys, CacheBytes: 1 << 20})
	n.stopUpkeep()
	for i := range keys {
		n.must(n.write(itemOf("acme", strconv.Itoa(i), "1")))
	}
	var reads atomic.Int64
	n.onRead(func() {
		reads.Add(1)
		runtime.Gosched()
	})
	var writers sync.WaitGroup
	for range 20 {
		writers.Go(func() {
			if err := n.write(itemOf("acme", "0", strings.Repeat("7", 50*keys))); !errors.Is(err, ErrFull) {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if reads.Load() > int64(n.Store.Readers())*keys {
		t.Errorf("%d rows were read %d times", keys, reads.Load())
	}
}
