// Package usage owns the usage line: one for every routed run, never sampled.
//
// A line through zap would cost more than the run that it bills. So the lines are
// put together here, from parts encoded once for each connection, and written in
// batches.
package usage

import (
	"bytes"
	"io"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

const (
	flushEvery = 100 * time.Millisecond
	batchBytes = 64 << 10
	timeLayout = "2006-01-02T15:04:05.000Z"
)

// Options says where lines go. With neither Writer nor Logger, they go nowhere.
type Options struct {
	Writer io.Writer   // receives batches of whole JSON lines
	Logger *zap.Logger // takes the lines instead of Writer, slowly
	Errors *zap.Logger // hears of failed writes
}

// Log writes usage lines.
type Log struct {
	options Options
	batches []batch // connections take turns, so that no lock is shared by all
	turn    atomic.Uint32
	stop    chan struct{}
	flusher sync.WaitGroup

	writeMu  sync.Mutex
	torn     []byte // the rest of a line that was written in part
	complain rate.Sometimes
}

type batch struct {
	mu    sync.Mutex
	lines []byte
	milli int64  // the time that head gives
	head  []byte // the start of a line, up to its run id
	_     [64]byte
}

// Open starts a Log, which the caller must Close.
func Open(options Options) *Log {
	l := &Log{options: options, stop: make(chan struct{}), complain: rate.Sometimes{Interval: time.Minute}}
	if options.Writer != nil && options.Logger == nil {
		l.batches = make([]batch, 4*runtime.GOMAXPROCS(0))
		l.flusher.Go(l.flushRegularly)
	}
	return l
}

// Close writes what is left.
func (l *Log) Close() {
	close(l.stop)
	l.flusher.Wait()
}

func (l *Log) flushRegularly() {
	tick := time.NewTicker(flushEvery)
	defer tick.Stop()
	for open := true; open; {
		select {
		case <-tick.C:
		case <-l.stop:
			open = false
		}
		for i := range l.batches {
			l.flush(&l.batches[i])
		}
	}
}

func (l *Log) flush(b *batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l.flushLocked(b)
}

func (l *Log) flushLocked(b *batch) {
	if len(b.lines) == 0 {
		return
	}
	err := l.write(b.lines)
	if b.lines = b.lines[:0]; err != nil {
		l.complain.Do(func() { l.options.Errors.Error("usage lines are being lost", zap.Error(err)) })
	}
}

// write finishes a line that a full disk cut short before it begins another, so that
// the log still parses once there is room.
func (l *Log) write(lines []byte) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if len(l.torn) > 0 {
		n, err := l.options.Writer.Write(l.torn)
		if l.torn = l.torn[n:]; err != nil {
			return err
		}
	}
	n, err := l.options.Writer.Write(lines)
	if n > 0 && lines[n-1] != '\n' {
		l.torn = bytes.Clone(lines[n : n+bytes.IndexByte(lines[n:], '\n')+1])
	}
	return err
}

// Account writes the lines of one connection.
type Account struct {
	log   *Log
	conn  *envelope.Conn
	batch *batch // nil unless lines go to the Writer

	// Under batch.mu: the middle of the latest line, from after its run id up to its
	// fuel, and what that says. It is seldom different for the next.
	middle         []byte
	source, status string
}

// Account returns the Account of a routed connection.
func (l *Log) Account(conn *envelope.Conn) Account {
	a := Account{log: l, conn: conn}
	if len(l.batches) > 0 {
		a.batch = &l.batches[l.turn.Add(1)%uint32(len(l.batches))]
	}
	return a
}

func (a *Account) encodeMiddle(r *Record) {
	part := value.AppendString(append(make([]byte, 0, 256), `","conn":`...), a.conn.ID)
	part = value.AppendString(append(part, `,"tenant":`...), a.conn.Tenant)
	part = value.AppendString(append(part, `,"stack":`...), a.conn.Stack)
	part = value.AppendString(append(part, `,"src":`...), r.Source)
	part = value.AppendString(append(part, `,"status":`...), r.Status)
	part = append(part, `,"fuel":`...)
	a.middle, a.source, a.status = append(a.middle[:0], part...), r.Source, r.Status
}

// Record is what differs from one line of a connection to the next.
type Record struct {
	Time     envelope.Instant
	Seq      uint64
	Source   string
	Status   string
	Fuel     int64
	Duration time.Duration
}

// Add bills one run.
func (a *Account) Add(r *Record) {
	b := a.batch
	if b == nil {
		a.addSlowly(r)
		return
	}
	b.mu.Lock()
	if milli := time.Duration(r.Time).Milliseconds(); milli != b.milli || b.head == nil {
		b.milli = milli
		b.head = r.Time.Time().UTC().AppendFormat(append(b.head[:0], `{"level":"info","ts":"`...), timeLayout)
		b.head = append(b.head, `","msg":"usage","rid":"`...)
	}
	if r.Source != a.source || r.Status != a.status {
		a.encodeMiddle(r)
	}
	line := envelope.AppendRunID(append(b.lines, b.head...), a.conn.ID, r.Seq)
	line = strconv.AppendInt(append(line, a.middle...), r.Fuel, 10)
	line = strconv.AppendInt(append(line, `,"duration_us":`...), r.Duration.Microseconds(), 10)
	line = append(line, "}\n"...)
	if b.lines = line; len(b.lines) >= batchBytes {
		a.log.flushLocked(b)
	}
	b.mu.Unlock()
}

func (a *Account) addSlowly(r *Record) {
	if logger := a.log.options.Logger; logger != nil {
		logger.Info("usage",
			zap.ByteString("rid", envelope.AppendRunID(nil, a.conn.ID, r.Seq)),
			zap.String("conn", a.conn.ID),
			zap.String("tenant", a.conn.Tenant),
			zap.String("stack", a.conn.Stack),
			zap.String("src", r.Source),
			zap.String("status", r.Status),
			zap.Int64("fuel", r.Fuel),
			zap.Int64("duration_us", r.Duration.Microseconds()))
	}
}

// Flush writes the connection's lines now.
func (a *Account) Flush() {
	if a.batch != nil {
		a.log.flush(a.batch)
	}
}
