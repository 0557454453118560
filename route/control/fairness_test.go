package control_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/held"
)

// steppedNode has a second tenant, and a disk whose transactions the test lets through one by one.
type steppedNode struct {
	*node
	pool       *held.Pool
	turn       chan struct{} // each lets one transaction commit
	holdsReads atomic.Bool
	heldReads  atomic.Int32
	folded     atomic.Int32 // keys
	failsFolds atomic.Bool
	flooded    atomic.Int32 // lines that have been answered
}

const (
	steppedCache = 4 << 20
	floodConns   = 200
	floodBytes   = 32 << 10
)

func openStepped(t *testing.T) *steppedNode {
	n := &steppedNode{pool: held.NewPool(1 << 30), turn: make(chan struct{})}
	n.node = open(t, func(o *control.Options) {
		o.DataDir, o.Memory, o.KVCacheBytes, o.Faults = t.TempDir(), n.pool, steppedCache, n.step
		o.Listeners["quiet"] = route.Target{Tenant: "quiet", Stack: "t"}
	})
	check(t, n.Tenants.Create(t.Context(), "quiet"))
	n.push(kvRules("t"))
	n.pushAs("quiet", kvRules("t"))
	return n
}

func (n *steppedNode) step(name string) error {
	switch {
	case name == "commit" && isKVWrite():
		<-n.turn
	case strings.HasPrefix(name, "INSERT INTO kv ") && n.failsFolds.Load():
		return syscall.EIO
	case strings.HasPrefix(name, "INSERT INTO kv "):
		n.folded.Add(1)
	case strings.HasPrefix(name, "SELECT") && n.holdsReads.Load():
		n.heldReads.Add(1)
		<-n.t.Context().Done()
	}
	return nil
}

// flood has many connections of the default tenant send lines, each about a new key.
func (n *steppedNode) flood(line func(key string) string) {
	ctx := n.t.Context()
	var senders sync.WaitGroup
	for i := range floodConns {
		c := n.connect()
		senders.Go(func() {
			for j := 0; ctx.Err() == nil; j++ {
				if _, err := c.Run(ctx, route.Event{Source: "tcp", Body: []byte(line(fmt.Sprint(i, ".", j)))}); err == nil {
					n.flooded.Add(1)
				}
			}
		})
	}
	n.t.Cleanup(func() {
		close(n.turn)
		senders.Wait()
	})
	synctest.Wait()
}

func largeSet(key string) string { return setLine(key, floodBytes, 0) }

// quietWrite returns how many transactions the other tenant's write takes, its own included.
func (n *steppedNode) quietWrite(key string) (transactions int) {
	c := n.connect(func(c *route.Conn) { c.Listener = "quiet" })
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.expect(`{"incr":"`+key+`"}`, `{"v":1}`)
	}()
	for ; ; transactions++ {
		synctest.Wait()
		select {
		case <-done:
			return transactions
		default:
		}
		before := n.flooded.Load()
		time.Sleep(time.Millisecond) // which a transaction takes
		n.turn <- struct{}{}
		synctest.Wait()
		if bytes := (n.flooded.Load() - before) * floodBytes; bytes > 1<<20+floodBytes {
			n.t.Errorf("one commit had %d bytes of the flood", bytes)
		}
	}
}

func TestAFloodOfWritesDelaysAnotherTenantByTwoTransactions(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		n := openStepped(t)
		n.flood(largeSet)
		for i := range 20 {
			// One that is under way, and a step of a fold, may come before its own.
			if took := n.quietWrite(fmt.Sprint(i)); took > 3 {
				t.Errorf("write %d took %d transactions", i, took)
			}
		}
		if flooded := n.flooded.Load(); flooded*floodBytes < 2*steppedCache || n.folded.Load() == 0 {
			t.Errorf("the flood made %d writes, of which %d were folded", flooded, n.folded.Load())
		}
	})
}

func TestAFloodThatCannotBeFoldedHoldsUpOnlyItsTenant(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		n := openStepped(t)
		n.failsFolds.Store(true)
		n.flood(largeSet)
		for i := range 10 {
			if took := n.quietWrite(fmt.Sprint(i)); took > 2 {
				t.Errorf("write %d took %d transactions", i, took)
			}
		}
		if bytes := n.KV.CacheBytes(); bytes < steppedCache*3/4 || bytes > steppedCache*5/4 {
			t.Errorf("the cache has %d bytes", bytes)
		}
	})
}

func TestAFloodOfCacheMissesLeavesAnotherTenantAReader(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		n := openStepped(t)
		n.holdsReads.Store(true)
		n.flood(func(key string) string { return `{"get":"` + key + `"}` })
		n.holdsReads.Store(false)
		if reads := n.heldReads.Load(); reads != 3 {
			t.Errorf("the flood has %d of the store's 4 readers", reads)
		}
		if took := n.quietWrite("a"); took != 1 {
			t.Errorf("the write took %d transactions", took)
		}
	})
}

func TestTheCacheAndUncommittedBytesCountInTheNodesMemory(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		n := openStepped(t)
		var writers sync.WaitGroup
		for i := range floodConns { // through the API, which holds nothing of its own
			key := control.Key{Tenant: route.DefaultTenant, Namespace: "t", Name: fmt.Sprint(i)}
			writers.Go(func() {
				if err := n.KV.Set(t.Context(), key, []byte(filler(floodBytes)), 0); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		// A tenant has up to 1 MiB in the commit that is under way, and as much in the next.
		if uncommitted := n.pool.Stats().Used - n.KV.CacheBytes(); uncommitted < 1<<20 || uncommitted > 2<<20+4*floodBytes {
			t.Errorf("%d bytes count as uncommitted", uncommitted)
		}
		close(n.turn)
		writers.Wait()
		time.Sleep(time.Minute)
		if used, cached := n.pool.Stats().Used, n.KV.CacheBytes(); used != cached || cached < steppedCache*3/4 || cached > steppedCache {
			t.Errorf("%d bytes are held, and the cache has %d", used, cached)
		}
	})
}

func TestAFullCacheLeavesASmallNodeRoomToAnswer(t *testing.T) {
	n := open(t, func(o *control.Options) { o.Memory = held.NewPool(1 << 20) })
	n.push(kvRules("t"))
	c := n.connect()
	for i := range 64 {
		c.expect(largeSet(fmt.Sprint(i)), `{}`)
		c.expect(fmt.Sprintf(`{"get":"%d"}`, i), `{"v":`+filler(floodBytes)+`}`)
	}
}
