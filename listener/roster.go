package listener

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/txco/txco/listener/socket"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/held"
)

// maxLeaving bounds the connections that hold a descriptor but no slot.
const maxLeaving = 256

var (
	errDraining = &tcp.DeniedError{Status: 503, Reason: "draining"}
	errFull     = &tcp.DeniedError{Status: 503, Reason: "too many connections"}
	errPeerFull = &tcp.DeniedError{Status: 503, Reason: "too many connections from your address"}
)

// roster tracks every connection that is being served. Each is either open,
// and holds one of the node's slots, or leaving: being refused, or waiting for
// its client to read the last bytes. Events never touch the roster.
type roster struct {
	maxOpen, maxPerPeer int           // 0 is no cap
	changed             chan struct{} // wakes the one waiter, Serve

	mu            sync.Mutex
	open, leaving map[*conn]struct{}
	peers         map[netip.Prefix]int // open connections, if there is a cap for each
	bridges       int                  // which stand-ins have opened, and which may outlast them
	paused        bool                 // by the operator, who may resume
	draining      bool                 // for shutdown
	aborted       bool
}

func (r *roster) init(maxOpen, maxPerPeer int) {
	r.maxOpen, r.maxPerPeer, r.peers = maxOpen, maxPerPeer, map[netip.Prefix]int{}
	r.changed = make(chan struct{}, 1)
	r.open, r.leaving = map[*conn]struct{}{}, map[*conn]struct{}{}
}

// add gives c a slot, or else returns the refusal that c is to be told. If there
// is no room even for that, c is not tracked.
func (r *roster) add(c *conn, descriptors held.Scarcity) (tracked bool, refusal error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.aborted:
		return false, tcp.ErrShutdown
	case r.paused, r.draining:
		refusal = errDraining
	case descriptors != held.Plenty:
		refusal = fmt.Errorf("%w: %w", errFull, held.ErrNoDescriptors)
	case r.maxOpen > 0 && len(r.open) >= r.maxOpen:
		refusal = errFull
	case len(c.listener.spec.Proxy) == 0 && !r.countPeerLocked(c):
		refusal = errPeerFull
	default:
		r.open[c] = struct{}{}
		c.listener.open.Add(1)
		return true, nil
	}
	if len(r.leaving) >= maxLeaving || descriptors == held.Critical {
		return false, refusal
	}
	r.leaving[c] = struct{}{}
	return true, refusal
}

// adopt gives a slot to a connection that another Server has admitted, whatever the caps are now.
func (r *roster) adopt(c *conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.countPeerLocked(c)
	r.open[c] = struct{}{}
	c.listener.open.Add(1)
}

// holds reports whether c has a slot.
func (r *roster) holds(c *conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, open := r.open[c]
	return open
}

// countPeer counts c against its client's address, once an edge has told that, or returns its refusal.
func (r *roster) countPeer(c *conn) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.countPeerLocked(c) {
		return errPeerFull
	}
	return nil
}

func (r *roster) countPeerLocked(c *conn) bool {
	if r.maxPerPeer == 0 {
		return true
	}
	peer := socket.Peer(c.stream.client.Addr())
	c.counted = r.peers[peer] < r.maxPerPeer
	if c.counted {
		r.peers[peer]++
	}
	return c.counted
}

// vacate frees c's slot ahead of its close, so that a client that sees the end
// can connect again at once. If too many are leaving, c keeps it until removed.
func (r *roster) vacate(c *conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.leaving) < maxLeaving {
		r.removeLocked(c)
		r.leaving[c] = struct{}{}
	}
}

func (r *roster) remove(c *conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.removeLocked(c)
}

func (r *roster) removeLocked(c *conn) {
	if _, open := r.open[c]; open {
		c.listener.open.Add(-1)
	}
	if c.counted {
		c.counted = false
		peer := socket.Peer(c.stream.client.Addr())
		r.peers[peer]--
		if r.peers[peer] == 0 {
			delete(r.peers, peer)
		}
	}
	delete(r.open, c)
	delete(r.leaving, c)
	r.notify()
}

func (r *roster) addBridges(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bridges += n
	r.notify()
}

func (r *roster) notify() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// list returns the connections that hold a slot.
func (r *roster) list() []*conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.AppendSeq(make([]*conn, 0, len(r.open)), maps.Keys(r.open))
}

func (r *roster) setPaused(paused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.paused = paused
}

func (r *roster) isDraining() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.paused || r.draining || r.aborted
}

func (r *roster) isShuttingDown() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.draining || r.aborted
}

// refuseNew turns new connections away for good.
func (r *roster) refuseNew() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draining = true
}

// drain stops reading from the open connections, other than long streams.
func (r *roster) drain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.open {
		c.stream.drainOrSpare()
	}
}

// abort closes every connection's socket, which resets those that are open.
func (r *roster) abort() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.aborted = true
	for c := range r.open {
		c.stream.countUnread()
		_ = c.stream.socket.Close()
	}
	for c := range r.leaving {
		_ = c.stream.socket.Close()
	}
}

// waitForOpen waits until no connection holds a slot.
func (r *roster) waitForOpen(ctx context.Context) {
	r.wait(ctx, func() int { return len(r.open) })
}

// waitForAll waits until every connection has ended, and returns how many have not.
func (r *roster) waitForAll(ctx context.Context, timeout time.Duration) int {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return r.wait(ctx, r.countAllLocked)
}

func (r *roster) countAllLocked() int { return len(r.open) + len(r.leaving) + r.bridges }

func (r *roster) wait(ctx context.Context, countLocked func() int) int {
	for {
		r.mu.Lock()
		n := countLocked()
		r.mu.Unlock()
		if n == 0 || ctx.Err() != nil {
			return n
		}
		select {
		case <-r.changed:
		case <-ctx.Done():
		}
	}
}
