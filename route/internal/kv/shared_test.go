package kv

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/scripts/pgtest"
)

func TestAFleet(t *testing.T) {
	t.Parallel()
	const quota = 16 << 20
	server := pgtest.For(t)
	for name, test := range map[string]func(url string, a, b *testNode){
		"floods end near the quota":               testFloodsAndTheQuota,
		"a deletion holds up no other tenant":     testSlowDeletion,
		"an older node's tenant is not swept":     testSweepBesideAnOlderNode,
		"an older node learns the size":           testAnOlderNodeLearnsTheSize,
		"an older node's deletion leaves no size": testAnOlderNodeDeletes,
	} {
		t.Run(name, func(t *testing.T) {
			url := server.NewSchema(t)
			nodes := newFleetNodes(t, Options{MaxBytes: quota}, url)
			nodes[0].stopUpkeep()
			nodes[1].stopUpkeep()
			test(url, nodes[0], nodes[1])
		})
	}
}

// Each node may have two commits of 1 MiB that it has not held against the other's.
func testFloodsAndTheQuota(_ string, a, b *testNode) {
	value := strings.Repeat("7", MaxValueBytes)
	var floods sync.WaitGroup
	for prefix, n := range map[string]*testNode{"a": a, "b": b} {
		floods.Go(func() {
			var err error
			for i := 0; err == nil && i < 2*int(n.MaxBytes)/len(value); i++ {
				err = n.write(itemOf("acme", prefix+strconv.Itoa(i), value))
			}
			if !errors.Is(err, ErrFull) {
				n.Errorf("a flood ended with %v", err)
			}
		})
	}
	floods.Wait()
	if size := a.storedSize("acme"); size < a.MaxBytes-2*MaxValueBytes || size > a.MaxBytes+4<<20 {
		a.Errorf("the tenant has %d bytes of %d", size, a.MaxBytes)
	}
}

func testSlowDeletion(_ string, a, _ *testNode) {
	ctx, cancel := context.WithTimeout(a.Context(), 10*time.Second)
	defer cancel()
	a.must(a.Journal.RemoveTenant(ctx, "large", func() error {
		return a.Write(ctx, a.watermark, []store.Item{itemOf("other", "a", "1")}, nil)
	}))
}

// A node of schema 5 knows only kv_sizes. It locks a tenant by its row there, and then reads keys with no lock.
func testSweepBesideAnOlderNode(url string, a, _ *testNode) {
	item := itemOf("acme", "a", "1")
	item.Expires = 1
	a.must(a.write(item))
	a.millis.Store(2)
	older := pgtest.Connect(a, url)
	_, err := older.Exec(a.Context(), `BEGIN; UPDATE kv_sizes SET bytes = bytes`)
	a.must(err)
	a.must(a.tidy(false))
	if a.storedSize("acme") == 0 {
		a.Error("a key was swept that the older node may be replacing")
	}
	_, err = older.Exec(a.Context(), `COMMIT`)
	a.must(err)
	a.must(a.tidy(false))
	if size := a.storedSize("acme"); size != 0 {
		a.Errorf("%d bytes were not swept", size)
	}
}

func testAnOlderNodeLearnsTheSize(url string, a, b *testNode) {
	item := itemOf("acme", "a", "1")
	a.must(a.write(item))
	a.must(b.tidy(false))
	var size int64
	a.must(pgtest.Connect(a, url).QueryRow(a.Context(), `SELECT bytes FROM kv_sizes`).Scan(&size))
	if size != item.Size(item.Key) || a.storedSize("acme") != size {
		a.Errorf("an older node sees %d bytes, and this one %d", size, a.storedSize("acme"))
	}
}

func testAnOlderNodeDeletes(url string, a, _ *testNode) {
	a.must(a.write(itemOf("acme", "a", "1")))
	pgtest.Exec(a, url, `DELETE FROM kv_sizes; DELETE FROM kv`)
	if size := a.storedSize("acme"); size != 0 {
		a.Errorf("the next tenant of that name begins with %d bytes", size)
	}
}
