package transport

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/channel/internal/pool"
	"github.com/txco/txco/channel/internal/wire"
)

const (
	gatherBytes = 64 << 10 // room to start a batch with
	// unsentBytes is what the kernel may queue, which a small message cannot overtake.
	unsentBytes = 128 << 10
	// closeTimeout is how long Close waits to send a close frame or a TLS alert.
	closeTimeout = 250 * time.Millisecond
	// stalled is how long a write must have waited for its success to show that
	// the peer is taking data, rather than that the kernel had room.
	stalled = 100 * time.Millisecond
)

var errUnread = errors.New("the other end does not read")

// socket lies under TLS and WebSocket, which would write every record and every
// masked 4 KiB by itself. Once gathering, Write only collects, and one flush
// sends the lot. That also keeps the library's pings and pongs from ever
// blocking, which it would answer by closing the connection.
type socket struct {
	net.Conn
	gathering atomic.Bool
	in        readAhead // once gathering
	monitor   *monitor
	onStray   func() // is told of a write that no flush is due for

	mu      sync.Mutex
	pending *pool.Buffer
	due     bool // a flush is coming

	flushMu sync.Mutex
}

func newSocket(conn net.Conn) *socket {
	KeepQueueShort(bare(conn), unsentBytes)
	return &socket{Conn: conn}
}

// bare returns what lies under an HTTP server's TLS, whose Close would wait to send an alert.
func bare(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return conn
}

// gather ends the handshake, whose writes go straight through.
func (s *socket) gather(silence time.Duration, onStray func()) {
	s.monitor = watch(struct {
		io.Reader
		io.Closer
	}{s.Conn, bare(s.Conn)}, silence)
	s.in.source, s.onStray = s.monitor, onStray
	s.gathering.Store(true)
}

func (s *socket) Read(p []byte) (int, error) {
	if s.gathering.Load() {
		return s.in.Read(p)
	}
	return s.Conn.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	if !s.gathering.Load() {
		return s.Conn.Write(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		s.pending = s.pending.Grow(gatherBytes)
	}
	if len(s.pending.B) > wire.MaxMessageBytes {
		return 0, errUnread
	}
	s.pending = s.pending.Grow(len(p))
	s.pending.B = append(s.pending.B, p...)
	if !s.due {
		s.due = true
		s.onStray()
	}
	return len(p), nil
}

// expect announces about n bytes, which the caller will flush.
func (s *socket) expect(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	const framing = 32 // TLS and WebSocket add less than this share
	s.due, s.pending = true, s.pending.Grow(max(n+n/framing, gatherBytes))
}

func (s *socket) flush() error {
	s.flushMu.Lock()
	defer s.flushMu.Unlock()
	s.mu.Lock()
	batch := s.pending
	s.pending, s.due = nil, false
	s.mu.Unlock()
	if batch == nil {
		return nil
	}
	defer batch.Release()
	start := time.Now()
	_, err := s.Conn.Write(batch.B)
	if err == nil && time.Since(start) > stalled {
		s.monitor.alive()
	}
	return err
}

func (s *socket) Close() error {
	if s.gathering.Load() && s.SetWriteDeadline(time.Now().Add(closeTimeout)) == nil {
		_ = s.flush()
	}
	return s.Conn.Close()
}
