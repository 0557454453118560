package topics

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/txco/txco/route/internal/store"
)

// directChannel carries the messages for a connection's id, which may be on any node. Those
// for topics have a channel for each tenant, which a node hears only while it has members.
const directChannel = "" // no tenant's slug

// callChannel carries calls and their notes. A node of a version that has no calls does not listen
// to it, and so cannot take one for a plain message.
const callChannel = "/calls" // no tenant's slug

// Fleet carries messages to and from the other nodes, as sealed notifications of PostgreSQL's.
// No table is written, and a node that is not listening at the time never gets them.
type Fleet struct {
	FleetOptions
	sealer   *sealer
	refusals rate.Sometimes // limits the log's lines about payloads

	listening                     context.Context
	stopListening, stopPublishing context.CancelFunc
	listener, publisher           sync.WaitGroup
	detached                      atomic.Bool // whether the listener outlasts Close

	outbox
	interests
	holding
	inboxes
}

// FleetOptions say what a Fleet works with.
type FleetOptions struct {
	Store  *store.Store
	Logger *zap.Logger
	// Key is the secret that the nodes share.
	Key []byte
	// Space returns a tenant's, and never nil.
	Space func(tenant string) *Space
	// Lost is told of messages that did not reach the other nodes, or this one.
	Lost func(tenant string, count int, cause error)
}

// OpenFleet returns a Fleet, which the caller must Close.
func OpenFleet(options FleetOptions) *Fleet {
	f := &Fleet{FleetOptions: options, sealer: newSealer(options.Key)}
	f.splitter.sealer = f.sealer
	f.posted, f.lanes = make(chan struct{}, 1), map[string]*lane{}
	f.wanted, f.interrupt = map[string]*interest{}, func() {}
	f.refusals.Interval = 10 * time.Second
	f.arrived = map[*Space]*queue{}
	f.begun = make(chan struct{})
	f.begin = sync.OnceFunc(func() { close(f.begun) })
	var publishing context.Context
	publishing, f.stopPublishing = context.WithCancel(context.Background())
	f.listening, f.stopListening = context.WithCancel(context.Background())
	f.publisher.Go(func() { f.publishLoop(publishing) })
	f.listener.Go(func() { f.listenLoop(f.listening) })
	return f
}

// Close sends what is still queued, such as what close events sent at shutdown.
func (f *Fleet) Close() {
	if !f.detached.Load() {
		f.stopListening()
		f.listener.Wait()
		f.deliverers.Wait()
	}
	f.stopPublishing()
	f.publisher.Wait()
}
