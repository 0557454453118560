package kv

import (
	"container/list"
	"sync"
)

const (
	// shareBytes is how much one tenant writes in one commit, unless a single write is more.
	shareBytes = 256 << 10
	// behindCommits is how many commits' worth a tenant has queued when it counts as behind.
	behindCommits = 8
)

// queue holds the writes that wait, and gives each tenant an equal part of a commit. It
// needs no bound of its own: a write is there only while its caller waits.
type queue struct {
	ready chan struct{} // signalled while there may be writes

	mu    sync.Mutex
	lanes map[string]*lane // of the tenants that have any
	order []*lane          // whose turn it is
}

// lane is one tenant's writes, oldest first.
type lane struct {
	tenant string
	writes list.List // of *write
	bytes  int
}

func (q *queue) init() { q.ready, q.lanes = make(chan struct{}, 1), map[string]*lane{} }

func (q *queue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// add queues a write, and returns how to remove it if it is still there.
func (q *queue) add(w *write) (withdraw func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	tenant := w.keys[0].Tenant
	l := q.lanes[tenant]
	if l == nil {
		l = &lane{tenant: tenant}
		q.lanes[tenant], q.order = l, append(q.order, l)
	}
	place := l.writes.PushBack(w)
	l.bytes += w.bytes
	q.signal()
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		l.remove(place)
	}
}

func (l *lane) remove(place *list.Element) {
	before := l.writes.Len()
	if w := l.writes.Remove(place).(*write); l.writes.Len() < before {
		l.bytes -= w.bytes
	}
}

func (q *queue) behind(tenant string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[tenant]
	return l != nil && (l.writes.Len() > behindCommits*maxBatch || l.bytes > behindCommits*shareBytes)
}

// take returns the writes of the next commit.
func (q *queue) take() (batch []*write) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lanes := q.order[:min(len(q.order), maxBatch)]
	q.order = q.order[len(lanes):]
	for _, l := range lanes {
		for keys, bytes := 0, 0; l.writes.Len() > 0 && keys < maxBatch/len(lanes) && bytes < shareBytes; {
			w := l.writes.Front().Value.(*write)
			l.remove(l.writes.Front())
			batch, keys, bytes = append(batch, w), keys+len(w.keys), bytes+w.bytes
		}
		if l.writes.Len() == 0 {
			delete(q.lanes, l.tenant)
		} else {
			q.order = append(q.order, l)
		}
	}
	if len(q.order) > 0 {
		q.signal()
	}
	return batch
}
