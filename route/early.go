package route

import (
	"container/list"
	"encoding/json"
	"sync"
)

const (
	// maxEarlyRuns is how many of an unnamed connection's first runs are traced for a watcher of a name.
	maxEarlyRuns = 16
	// maxEarlyTraces leaves room for notes between those runs.
	maxEarlyTraces = 4 * maxEarlyRuns
	// maxEarlyBytes bounds what one watcher keeps of all connections, measured as JSON.
	maxEarlyBytes = 8 << 20
)

// earlyTraces keeps the first traces of unnamed connections, any of which may turn out to be
// the one that a watcher wants. When it is full, it forgets the connection that came first.
type earlyTraces struct {
	mu     sync.RWMutex
	byConn map[string]*list.Element
	order  list.List // of *earlyConn, the oldest first
	bytes  int
}

type earlyConn struct {
	id     string
	traces []Trace
	bytes  int
	seq    uint64 // of the latest run among the traces
}

// wants reports whether to trace an unnamed connection's seq'th run, or with seq 0 a note.
func (e *earlyTraces) wants(conn string, seq uint64) bool {
	if seq != 0 {
		return seq <= maxEarlyRuns
	}
	e.mu.RLock()
	defer e.mu.RUnlock()
	element := e.byConn[conn]
	if element == nil {
		return false
	}
	c := element.Value.(*earlyConn)
	return c.seq < maxEarlyRuns && len(c.traces) < maxEarlyTraces-maxEarlyRuns
}

// keep adds the trace of a connection's seq'th run, or with seq 0 a note.
func (e *earlyTraces) keep(t Trace, seq uint64) {
	encoded, _ := json.Marshal(t) // a Trace always has a JSON form
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byConn == nil {
		e.byConn = map[string]*list.Element{}
	}
	if e.byConn[t.Conn] == nil {
		e.byConn[t.Conn] = e.order.PushBack(&earlyConn{id: t.Conn})
	}
	c := e.byConn[t.Conn].Value.(*earlyConn)
	t.Missed = c.runsBefore(seq)
	c.traces, c.seq = append(c.traces, t), max(c.seq, seq)
	c.bytes += len(encoded)
	e.bytes += len(encoded)
	for e.bytes > maxEarlyBytes {
		e.removeLocked(e.order.Front())
	}
}

// runsBefore returns how many runs lie between the latest that was kept and the seq'th.
func (c *earlyConn) runsBefore(seq uint64) int64 { return max(int64(seq)-int64(c.seq)-1, 0) }

// take forgets a connection, and returns what was kept of it, or nil.
func (e *earlyTraces) take(conn string) *earlyConn {
	e.mu.Lock()
	defer e.mu.Unlock()
	element := e.byConn[conn]
	if element == nil {
		return nil
	}
	return e.removeLocked(element)
}

func (e *earlyTraces) removeLocked(element *list.Element) *earlyConn {
	c := e.order.Remove(element).(*earlyConn)
	delete(e.byConn, c.id)
	e.bytes -= c.bytes
	return c
}
