package kv

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/scripts/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testNode is a KV with all that it works with, and one client's Watermark.
type testNode struct {
	*testing.T
	KV
	Options
	local     *local  // nil in a fleet
	shared    *shared // nil on a single node
	watermark *journal.Watermark

	openStore func() (*store.Store, error)
	millis    *atomic.Int64 // the time
}

// newSingleNode returns a node on a new data directory. Its cache may be smaller than a user's can.
func newSingleNode(t *testing.T, o Options) *testNode {
	dir := t.TempDir()
	return newTestNode(t, o, new(atomic.Int64), func() (*store.Store, error) { return store.OpenSQLite(t.Context(), dir, zap.NewNop()) })
}

// newFleetNodes returns two nodes that share a database and a clock.
func newFleetNodes(t *testing.T, o Options, url string) []*testNode {
	database := store.Database{URL: url, Password: func() (string, error) { return pgtest.Password, nil }}
	open := func() (*store.Store, error) { return store.OpenPostgres(t.Context(), database, zap.NewNop()) }
	millis := new(atomic.Int64)
	return []*testNode{newTestNode(t, o, millis, open), newTestNode(t, o, millis, open)}
}

func newTestNode(t *testing.T, o Options, millis *atomic.Int64, openStore func() (*store.Store, error)) *testNode {
	n := &testNode{T: t, Options: o, openStore: openStore, millis: millis}
	n.Logger, n.Now = zap.NewNop(), func() time.Time { return time.UnixMilli(millis.Load()) }
	n.open()
	t.Cleanup(n.close)
	return n
}

func (n *testNode) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *testNode) open() {
	var err error
	n.Store, err = n.openStore()
	n.must(err)
	n.Journal = journal.Open(journal.Options{Store: n.Store, Logger: n.Logger, Errors: new(errlog.Log), Memory: func(string) *held.Account { return nil }})
	opened, err := Open(n.Context(), n.Options)
	n.must(err)
	n.KV, n.watermark = opened, new(journal.Watermark)
	n.local, _ = n.KV.(*local)
	n.shared, _ = n.KV.(*shared)
	if n.local != nil && n.Options.CacheBytes > 0 {
		n.Journal.Lock()
		n.local.limit = n.Options.CacheBytes
		n.local.unlock()
	}
}

func (n *testNode) base() *base {
	if n.local != nil {
		return &n.local.base
	}
	return &n.shared.base
}

// stopUpkeep leaves folds and sweeps to the test.
func (n *testNode) stopUpkeep() {
	n.base().Close()
	n.base().open = context.Background()
}

func (n *testNode) tidy(asked bool) error {
	if n.local != nil {
		return n.local.tidy(asked)
	}
	return n.shared.tidy(asked)
}

func (n *testNode) close() {
	n.Close()
	n.Journal.Close()
	n.must(n.Store.Close())
}

// crash stops the node with its journal as it is.
func (n *testNode) crash() {
	n.base().Close()
	n.Journal.Close()
	n.must(n.Store.Close())
}

// acknowledge waits until the client's writes are on disk.
func (n *testNode) acknowledge() { n.must(n.watermark.Wait(n.Context())) }

// write does as an op does: it waits only if it must.
func (n *testNode) write(items ...store.Item) error {
	wait, err := n.TryWrite(n.watermark, items, nil)
	if wait == None {
		return err
	}
	return n.Write(n.Context(), n.watermark, items, nil)
}

func (n *testNode) read(items ...store.Item) []store.Item {
	if n.TryRead(n.watermark, items) != None {
		n.must(n.Read(n.Context(), n.watermark, items))
	}
	return items
}

func (n *testNode) removeTenant(slug string) {
	ctx := n.Context()
	n.must(n.Journal.RemoveTenant(ctx, slug, func() error {
		return n.Store.Update(ctx, func(tx *store.Tx) error { return errors.Join(tx.RemoveKeys(ctx, slug), tx.RemoveTenant(ctx, slug)) })
	}))
}

func (n *testNode) storedSize(tenant string) int64 {
	sizes, err := n.Store.KVSizes(n.Context())
	n.must(err)
	return sizes[tenant]
}

// journalBytes returns what the rows of the journal table count as.
func (n *testNode) journalBytes() (bytes int) {
	n.must(n.Store.ReadJournal(n.Context(), func(_ int64, _ string, row []byte) error {
		bytes += len(row) + rowBytes
		return nil
	}))
	return bytes
}

func itemOf(tenant, name, value string) store.Item {
	return store.Item{Key: store.Key{Tenant: tenant, Namespace: "n", Name: name}, Entry: store.Entry{Value: value}}
}
