package topics

import (
	"context"
	"crypto/rand"
	"sync"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/store"
)

// directChannel carries the messages for a connection's id, which may be on any node. Those
// for topics have a channel for each tenant, which a node hears only while it has members.
const directChannel = "" // no tenant's slug

// Fleet carries messages to and from the other nodes, as PostgreSQL's notifications. No
// table is written, and a node that is not listening at the time never gets them.
type Fleet struct {
	FleetOptions
	node    string // tells this node's own notifications from others'
	stop    context.CancelFunc
	workers sync.WaitGroup

	outbox
	interests
	inboxes
}

// FleetOptions say what a Fleet works with.
type FleetOptions struct {
	Store  *store.Store
	Logger *zap.Logger
	// Space returns a tenant's, or nil.
	Space func(tenant string) *Space
	// Lost is told of messages that did not reach the other nodes, or this one.
	Lost func(tenant string, count int, cause error)
}

// OpenFleet returns a Fleet, which the caller must Close.
func OpenFleet(options FleetOptions) *Fleet {
	f := &Fleet{FleetOptions: options, node: rand.Text()[:12]}
	f.posted, f.lanes = make(chan struct{}, 1), map[string]*lane{}
	f.wanted, f.interrupt = map[string]*interest{}, func() {}
	f.arrived = map[*Space]*queue{}
	var ctx context.Context
	ctx, f.stop = context.WithCancel(context.Background())
	f.workers.Go(func() { f.publishLoop(ctx) })
	f.workers.Go(func() { f.listenLoop(ctx) })
	return f
}

// Close sends what is still queued, such as what close events sent at shutdown.
func (f *Fleet) Close() {
	f.stop()
	f.workers.Wait()
}
