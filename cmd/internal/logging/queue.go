package logging

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxQueuedBytes = 1 << 20
	// flushTimeout is how long an exit waits for a reader that is behind.
	flushTimeout = 2 * time.Second
)

// Queue takes lines without ever waiting for their reader. It drops and
// counts those that it has no room for, or cannot write.
type Queue struct {
	// Fixed.
	out    io.Writer
	notice func(dropped uint64) []byte // the line that says how many
	wake   chan struct{}
	stop   chan struct{}
	done   chan struct{}

	dropped  atomic.Uint64
	reported uint64 // the writer's: how many of them a notice has told of

	mu    sync.Mutex
	lines []byte
}

// NewQueue starts a Queue, which the caller must Close. notice returns the line that tells of dropped ones.
func NewQueue(out io.Writer, notice func(dropped uint64) []byte) *Queue {
	q := &Queue{out: out, notice: notice, wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{})}
	go q.writeLoop()
	return q
}

// Write queues one line.
func (q *Queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	if len(q.lines) < maxQueuedBytes {
		q.lines = append(q.lines, line...)
	} else {
		q.dropped.Add(1)
	}
	q.mu.Unlock()
	select {
	case q.wake <- struct{}{}:
	default:
	}
	return len(line), nil
}

func (q *Queue) writeLoop() {
	defer close(q.done)
	var lines []byte
	for open := true; open; {
		select {
		case <-q.wake:
		case <-q.stop:
			open = false
		}
		q.mu.Lock()
		lines, q.lines = q.lines, lines[:0]
		q.mu.Unlock()
		q.write(lines)
	}
}

func (q *Queue) write(lines []byte) {
	n, err := q.out.Write(lines)
	if err != nil {
		q.dropped.Add(uint64(bytes.Count(lines[n:], newline)))
		return
	}
	dropped := q.dropped.Load()
	if dropped == q.reported {
		return
	}
	n, _ = q.out.Write(q.notice(dropped - q.reported)) // a failure leaves it for the next time
	if n > 0 {
		q.reported = dropped
	}
}

// Close writes what is queued. Nothing can interrupt a write that its reader
// does not take, so after flushTimeout the writer is left to the process's exit.
func (q *Queue) Close() {
	close(q.stop)
	select {
	case <-q.done:
	case <-time.After(flushTimeout):
	}
}
