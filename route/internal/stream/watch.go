package stream

import (
	"context"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"
)

// lookEvery is how often a fleet's reader looks for records that it may not have heard of.
const lookEvery = 2 * time.Second

// Watcher waits for a stream's records.
type Watcher struct {
	streams *Streams
	key     string
	woken   chan struct{}
}

// watchers are a node's Watchers, and the streams that it has yet to tell other nodes of.
type watchers struct {
	announceDue chan struct{}

	mu          sync.Mutex
	byKey       map[string]map[*Watcher]bool
	unannounced map[string]bool
}

func (w *watchers) init() {
	w.announceDue, w.byKey, w.unannounced = make(chan struct{}, 1), map[string]map[*Watcher]bool{}, map[string]bool{}
}

// keyOf stands for a stream in notifications, which any role in the database can hear.
func keyOf(name Name) string {
	h := fnv.New64a()
	h.Write([]byte(name.Tenant + "/" + name.Name))
	return strconv.FormatUint(h.Sum64(), 36)
}

// Watch returns a Watcher, which the caller must Close.
func (s *Streams) Watch(name Name) *Watcher {
	w, all := &Watcher{s, keyOf(name), make(chan struct{}, 1)}, &s.watchers
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey[w.key] == nil {
		all.byKey[w.key] = map[*Watcher]bool{}
	}
	all.byKey[w.key][w] = true
	return w
}

// Close ends the watch.
func (w *Watcher) Close() {
	all := &w.streams.watchers
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byKey[w.key], w)
	if len(all.byKey[w.key]) == 0 {
		delete(all.byKey, w.key)
	}
}

// Wait returns once the stream may have changed since Watch or the last Wait, or ctx has ended.
func (w *Watcher) Wait(ctx context.Context) error {
	var look <-chan time.Time
	if w.streams.options.Store.Shared() {
		look = time.After(lookEvery)
	}
	select {
	case <-w.woken:
	case <-look:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Changed wakes the Watchers of a stream that has grown or been deleted, on every node.
func (s *Streams) Changed(name Name) {
	key, all := keyOf(name), &s.watchers
	all.wake(key)
	if s.options.Store.Shared() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.unannounced[key] = true
		signal(all.announceDue)
	}
}

// WakeAll wakes every Watcher of this node, as when a tenant has been deleted with its streams.
func (s *Streams) WakeAll() {
	all := &s.watchers
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, ofStream := range all.byKey {
		for w := range ofStream {
			signal(w.woken)
		}
	}
}

func (w *watchers) wake(key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for watcher := range w.byKey[key] {
		signal(watcher.woken)
	}
}

// announceLoop tells the other nodes of a fleet which streams have grown, until Close.
func (s *Streams) announceLoop() {
	for w := &s.watchers; ; {
		select {
		case <-w.announceDue:
		case <-s.open.Done():
			return
		}
		w.mu.Lock()
		keys := slices.Collect(maps.Keys(w.unannounced))
		clear(w.unannounced)
		w.mu.Unlock()
		s.options.Store.AnnounceAppends(s.open, keys)
	}
}
