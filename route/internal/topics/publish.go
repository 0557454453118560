package topics

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/route/internal/store"
)

const (
	// laneBytes is how much a tenant has queued for the fleet before its senders wait.
	laneBytes = 256 << 10

	publishTimeout = 10 * time.Second
	// lastPublish is how long Close waits for PostgreSQL.
	lastPublish = time.Second
	// retryAfter is how long PostgreSQL is left alone after a failure.
	retryAfter = 250 * time.Millisecond
)

// outbox is what waits to be published. Each transaction takes all of it.
type outbox struct {
	posted chan struct{} // signalled while there may be lanes
	lost   atomic.Uint64

	splitter splitter // publishLoop's

	outboxMu sync.Mutex
	lanes    map[string]*lane // by tenant
}

// lane is one tenant's parcels, oldest first.
type lane struct {
	parcels []*parcel
	bytes   int
	taken   chan struct{} // closed when it leaves the outbox
}

// post queues p for the other nodes, and takes over the caller's hold on it. If it returns a
// channel, the sender should wait for that.
func (f *Fleet) post(tenant string, p *parcel) <-chan struct{} {
	f.outboxMu.Lock()
	defer f.outboxMu.Unlock()
	l := f.lanes[tenant]
	if l == nil {
		l = &lane{taken: make(chan struct{})}
		f.lanes[tenant] = l
	}
	l.parcels = append(l.parcels, p)
	l.bytes += parcelBytes + len(p.Data)
	select {
	case f.posted <- struct{}{}:
	default:
	}
	if l.bytes < laneBytes {
		return nil
	}
	return l.taken
}

// Unsent returns how many messages have not reached the other nodes.
func (f *Fleet) Unsent() uint64 { return f.lost.Load() }

func (f *Fleet) publishLoop(ctx context.Context) {
	lingering, cancel := context.WithCancel(context.Background())
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(lastPublish, cancel) })

	var failure error
	var failed time.Time
	for open := true; open; {
		select {
		case <-f.posted:
		case <-ctx.Done():
			open = false
		}
		lanes := f.takeLanes()
		if len(lanes) > 0 && (failure == nil || time.Since(failed) >= retryAfter) {
			failure = f.publish(lingering, lanes)
			failed = time.Now()
		}
		f.finish(lanes, failure)
	}
}

func (f *Fleet) takeLanes() map[string]*lane {
	f.outboxMu.Lock()
	defer f.outboxMu.Unlock()
	lanes := f.lanes
	f.lanes = map[string]*lane{}
	for _, l := range lanes {
		close(l.taken)
	}
	return lanes
}

func (f *Fleet) publish(ctx context.Context, lanes map[string]*lane) error {
	var notifications []store.Notification
	for tenant, l := range lanes {
		for parcels := l.parcels; len(parcels) > 0; {
			channel, count := channelOf(tenant, parcels[0]), 1
			for count < len(parcels) && channelOf(tenant, parcels[count]) == channel {
				count++
			}
			hidden := f.sealer.hide(channel)
			for _, payload := range f.splitter.split(encode(tenant, parcels[:count])) {
				notifications = append(notifications, store.Notification{Channel: hidden, Payload: payload})
			}
			parcels = parcels[count:]
		}
	}
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	return f.Store.Notify(ctx, notifications)
}

func channelOf(tenant string, p *parcel) string {
	switch {
	case p.kind != 0:
		return callChannel
	case p.Topic == "":
		return directChannel
	}
	return tenant
}

// finish lets go of parcels that have been published, or lost through failure.
func (f *Fleet) finish(lanes map[string]*lane, failure error) {
	for tenant, l := range lanes {
		for _, p := range l.parcels {
			if failure != nil && p.kind == noteCall {
				p.space.cutOff(p.call)
			}
			p.release()
		}
		if failure != nil {
			f.lost.Add(uint64(len(l.parcels)))
			f.Lost(tenant, len(l.parcels), failure)
		}
	}
}
