// Package usage owns what is billed: the hourly totals in the store, and the usage
// line, of which every routed run has one.
//
// A line through zap would cost more than the run that it bills. So the lines are
// put together here, from parts encoded once for each connection, and written in
// batches by one goroutine. None is dropped: while the reader is behind, the runs of
// the tenants that have the most lines waiting are held back.
package usage

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

const (
	flushEvery = 100 * time.Millisecond
	batchBytes = 64 << 10
	timeLayout = "2006-01-02T15:04:05.000Z"
)

// Log writes usage lines.
type Log struct {
	batches []batch // connections take turns, so that no lock is shared by all
	turn    atomic.Uint32
	backlog backlog

	out    io.Writer
	errors *zap.Logger
	stop   chan struct{}
	done   chan struct{} // closed when the writer has ended
}

type batch struct {
	mu    sync.Mutex
	lines []byte
	spans []span // the owners of lines
	milli int64  // the time that head gives
	head  []byte // the start of a line, up to its run id
	_     [64]byte
}

// Open starts a Log, which the caller must Close. Out receives batches of whole JSON lines, or
// is nil to drop them. What it fails to write is offered again, unless the error is
// io.ErrClosedPipe, and the failure is logged to errors.
func Open(out io.Writer, errors *zap.Logger) *Log {
	l := &Log{out: out, errors: errors, stop: make(chan struct{}), done: make(chan struct{})}
	l.backlog.wake = make(chan struct{}, 1)
	if l.out == nil {
		close(l.done)
		return l
	}
	// Processors seldom meet on one of several locks, while a single one is best off with one warm buffer.
	l.batches = make([]batch, 1+4*(runtime.GOMAXPROCS(0)-1))
	go l.writeLoop()
	return l
}

// Close writes what is left, for as long as the reader takes it. Nothing can
// interrupt a write that has stalled, so the writer is then left behind.
func (l *Log) Close() error {
	close(l.stop)
	tick := time.NewTicker(flushEvery)
	defer tick.Stop()
	for waiting := true; waiting; {
		select {
		case <-l.done:
			waiting = false
		case <-tick.C:
			waiting = !l.backlog.writingFor(lastWriteTimeout)
		}
	}
	l.collect()
	lost := l.backlog.lines()
	if lost == 0 {
		return nil
	}
	cause := cmp.Or(l.Health(), errStalled)
	l.errors.Error("usage lines are being lost", zap.Int("lines", lost), zap.Error(cause))
	return fmt.Errorf("up to %d usage lines were not written: %w", lost, cause)
}

// Health returns why lines are not being written, or nil.
func (l *Log) Health() error { return l.backlog.health() }

func (l *Log) writeLoop() {
	defer close(l.done)
	tick := time.NewTicker(flushEvery)
	defer tick.Stop()
	var failure error
	for open := true; open; {
		wake := l.backlog.wake
		if failure != nil {
			wake = nil // try again only at a tick
		}
		select {
		case <-wake:
		case <-tick.C:
			l.collect()
		case <-l.stop:
			l.collect()
			open = false
		}
		l.backlog.writeTo(l.out)
		err := l.backlog.health()
		if err != nil && failure == nil {
			l.errors.Error("cannot write usage lines", zap.Error(err))
		} else if err == nil && failure != nil {
			l.errors.Info("usage lines are being written again")
		}
		failure = err
	}
}

// collect moves every batch to the backlog.
func (l *Log) collect() {
	for i := range l.batches {
		l.submit(&l.batches[i])
	}
}

// submit moves a batch to the backlog, and returns the offset at which that then ends.
func (l *Log) submit(b *batch) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return l.submitLocked(b)
}

func (l *Log) submitLocked(b *batch) (end int64) {
	end, b.lines = l.backlog.add(b.lines, b.spans)
	b.spans = b.spans[:0]
	return end
}

// Account writes the lines of one connection.
type Account struct {
	log   *Log
	conn  *envelope.Conn
	share *Share
	batch *batch // nil if lines go nowhere

	// Under batch.mu: the middle of the latest line, from after its run id up to its
	// fuel, and what that says. It is seldom different for the next.
	middle         []byte
	source, status string
}

// Account returns the Account of a routed connection, whose tenant has that Share.
func (l *Log) Account(conn *envelope.Conn, share *Share) Account {
	a := Account{log: l, conn: conn, share: share}
	if len(l.batches) > 0 {
		a.batch = &l.batches[l.turn.Add(1)%uint32(len(l.batches))]
	}
	return a
}

// Full reports whether the tenant's runs must wait for the reader.
func (a *Account) Full() bool { return a.log.backlog.full(a.share) }

// AwaitRoom waits until the Account is not Full, or ctx ends.
func (a *Account) AwaitRoom(ctx context.Context) error {
	return a.log.backlog.await(ctx, func() bool { return !a.Full() })
}

func (a *Account) encodeMiddle(source, status string) {
	part := value.AppendString(append(make([]byte, 0, 256), `","conn":`...), a.conn.ID)
	part = value.AppendString(append(part, `,"tenant":`...), a.conn.Tenant)
	part = value.AppendString(append(part, `,"stack":`...), a.conn.Stack)
	part = value.AppendString(append(part, `,"src":`...), source)
	part = value.AppendString(append(part, `,"status":`...), status)
	part = append(part, `,"fuel":`...)
	a.middle, a.source, a.status = append(a.middle[:0], part...), source, status
}

// Runs is runs that came one after another, and whose lines differ only in their ids.
type Runs struct {
	Seq      uint64 // of the first
	Count    int
	Status   string
	Fuel     int64 // of each
	Duration time.Duration
}

// Add writes the lines of runs that began at about one time. It never waits for the reader.
func (a *Account) Add(at envelope.Instant, source string, r *Runs) {
	b := a.batch
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if milli := time.Duration(at).Milliseconds(); milli != b.milli || b.head == nil {
		b.milli = milli
		b.head = at.Time().UTC().AppendFormat(append(b.head[:0], `{"level":"info","ts":"`...), timeLayout)
		b.head = append(b.head, `","msg":"usage","rid":"`...)
	}
	if source != a.source || r.Status != a.status {
		a.encodeMiddle(source, r.Status)
	}
	before := len(b.lines)
	b.lines = a.appendLines(b.lines, b.head, r)
	b.spans = appendSpan(b.spans, span{a.share, len(b.lines) - before})
	if len(b.lines) >= batchBytes || a.log.backlog.crowded() {
		a.log.submitLocked(b)
	}
}

// appendLines appends a line for each run. All that follows the id is encoded once.
func (a *Account) appendLines(dst, head []byte, r *Runs) []byte {
	var room [64]byte
	tail := strconv.AppendInt(room[:0], r.Fuel, 10)
	tail = strconv.AppendInt(append(tail, `,"duration_us":`...), r.Duration.Microseconds(), 10)
	tail = append(tail, "}\n"...)
	for i := range uint64(r.Count) {
		dst = envelope.AppendRunID(append(dst, head...), a.conn.ID, r.Seq+i)
		dst = append(append(dst, a.middle...), tail...)
	}
	return dst
}

// Submit is Flush with no wait, for a connection that does not close.
func (a *Account) Submit() {
	if a.batch != nil {
		a.log.submit(a.batch)
	}
}

// Flush writes the connection's lines now. If the reader is behind, it leaves
// them in the backlog, so that the connection can close.
func (a *Account) Flush() {
	if a.batch != nil {
		a.log.backlog.awaitWritten(a.log.submit(a.batch))
	}
}
