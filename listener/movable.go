package listener

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/txco/txco/listener/tcp"
)

// parkWithin is how long a relay has to come to rest. One whose write is blocked stays in its process.
const parkWithin = restWithin / 2

var errMoved = errors.New("the relay has gone over to a successor")

// A relayResumer is a handler that can go on from within its Relay, given far and its annotations.
type relayResumer interface {
	ResumeRelay(ctx context.Context, rc tcp.RoutedConn, far net.Conn, notes map[string]string) error
}

// relaySnapshot is a relay whose second socket is the destination's.
type relaySnapshot struct {
	In    int64             `json:"in"`
	Out   int64             `json:"out"`
	Notes map[string]string `json:"notes,omitempty"`
}

// movable is a relay between two plain sockets. If both flows are parked between a write and the next
// read, it goes over whole, and leaves nothing to keep its process.
type movable struct {
	conn *conn
	far  *net.TCPConn

	mu      sync.Mutex
	changed sync.Cond
	asked   time.Time // when it was asked to rest; zero if it is not
	parked  int
	stays   bool // whether a flow has ended, or was too late
	counts  *relayCounts
}

// newMovable returns nil for a relay that cannot go over.
func (c *conn) newMovable(far net.Conn, counts *relayCounts) *movable {
	socket, plain := far.(*net.TCPConn)
	if _, resumes := c.listener.handler.(relayResumer); !resumes || !plain || c.stream.isSecured() {
		return nil
	}
	m := &movable{conn: c, far: socket, counts: counts}
	m.changed.L = &m.mu
	return m
}

// rests asks the flows to park, and reports whether they have or it is too late for that.
func (m *movable) rests() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.asked.IsZero() {
		m.asked = time.Now()
	}
	if m.parked == 2 || m.stays {
		return true
	}
	if time.Since(m.asked) > parkWithin {
		m.stayLocked()
		return true
	}
	// Each call does this, since a flow sets deadlines of its own. On a closed socket, the flow has ended.
	_ = errors.Join(m.conn.stream.socket.SetReadDeadline(longAgo), m.far.SetReadDeadline(longAgo))
	return false
}

// keep makes sure that the relay does not go over, and reports false if it has. m may be nil.
func (m *movable) keep() bool {
	if m == nil {
		return true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stayLocked()
	return !m.conn.stream.gone.Load()
}

func (m *movable) stayLocked() {
	m.stays = true
	m.changed.Broadcast()
}

func (m *movable) proceed() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.asked = time.Time{}
	m.changed.Broadcast()
}

// run is f.run, with a stop for each rest. It adds the bytes to total. m may be nil.
func (m *movable) run(f flow, total *int64) error {
	if m == nil {
		n, err := f.run()
		*total += n
		return err
	}
	f.yields = true
	for {
		n, err := f.run()
		m.mu.Lock()
		*total += n
		if !errors.Is(err, errYield) {
			m.stayLocked()
			m.mu.Unlock()
			return err
		}
		m.parked++
		for !m.asked.IsZero() && !m.stays {
			m.changed.Wait()
		}
		m.parked--
		m.mu.Unlock()
		if m.conn.stream.gone.Load() {
			return errMoved
		}
		if why := m.conn.stream.stopped.Load(); why != nil {
			return *why
		}
		_ = f.from.SetReadDeadline(time.Time{}) // on a closed socket, the read will say so
	}
}

// leave returns nil unless both flows are parked. What unwinds afterwards leaves the sockets alone.
func (m *movable) leave() *snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.conn
	if m.parked < 2 || m.stays || !c.stream.stopped.CompareAndSwap(nil, &errMoved) {
		return nil
	}
	c.stream.gone.Store(true)
	c.stream.ended.Store(true)
	saved := c.save()
	saved.Replay, saved.Relay = c.stream.replay, &relaySnapshot{In: m.counts.in, Out: m.counts.out, Notes: map[string]string{}}
	c.notesMu.Lock()
	defer c.notesMu.Unlock()
	for _, note := range c.notes {
		if note.Type == zapcore.StringType {
			saved.Relay.Notes[note.Key] = note.String
		}
	}
	c.listener.server.roster.remove(c)
	return saved
}

// resumeRelay is serve, for a relay that has come over.
func (c *conn) resumeRelay(saved *relaySnapshot) {
	defer func() { c.finish(recover()) }()
	rc := c.routed()
	rc.Relay = func(ctx context.Context, far net.Conn) (int64, int64, error) {
		return c.relayFrom(ctx, far, saved.In, saved.Out)
	}
	c.err = c.listener.handler.(relayResumer).ResumeRelay(c.listener.server.ctx, rc, c.resident.inherited, saved.Notes)
}
