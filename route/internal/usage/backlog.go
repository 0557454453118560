package usage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// stalledAfter is how long one write may take before its reader counts as gone. A
	// journal that one tenant has flooded pauses for seconds, and the node is still healthy.
	stalledAfter = 10 * time.Second
	// lastWriteTimeout is how long an exit waits for one write.
	lastWriteTimeout = 2 * time.Second
	// flushTimeout is the longest that a closing connection waits for its lines.
	// maxFlushBytes is the longest backlog that it waits for at all.
	maxFlushBytes = 2 * batchBytes
	flushTimeout  = 250 * time.Millisecond
)

var errStalled = errors.New("the usage log is stalled: nothing is reading it, or its disk does not answer")

// backlog holds the lines that are waiting for the writer.
type backlog struct {
	wake    chan struct{} // tells the writer of new lines
	waiting atomic.Int64  // added less written, to be read without the lock

	mu             sync.Mutex
	queued         []byte        // not yet taken by the writer
	taken          []byte        // by the writer; the last unwritten bytes of it are left
	unwritten      int           // of taken
	owners         []span        // of all that is not written, oldest first
	added, written int64         // offsets in all that was ever added
	writingSince   time.Time     // zero between writes
	err            error         // of the last write
	progress       chan struct{} // closed after the next write; nil if nobody waits
}

// add takes over whole lines, whose owners are in spans. It returns the offset of their end, and an empty buffer in exchange.
func (b *backlog) add(lines []byte, spans []span) (end int64, empty []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(lines) == 0 {
		return b.added, lines
	}
	b.added += int64(len(lines))
	if len(b.queued) == 0 && cap(b.queued) <= 2*batchBytes {
		b.queued, empty = lines, b.queued
	} else {
		b.queued, empty = append(b.queued, lines...), lines[:0]
	}
	b.chargeLocked(spans)
	select {
	case b.wake <- struct{}{}:
	default:
	}
	return b.added, empty
}

// writeTo writes the lines that are there when it is called. After a failure, the
// next call resumes at the first byte that was not written.
func (b *backlog) writeTo(out io.Writer) {
	end, _ := b.add(nil, nil)
	for {
		piece := b.beginWrite(end)
		if piece == nil {
			return
		}
		n, err := out.Write(piece)
		if errors.Is(err, io.ErrClosedPipe) {
			n = len(piece) // no reader can come back for them
		}
		b.endWrite(n, err)
		if n < len(piece) {
			return
		}
	}
}

// beginWrite returns the next lines, or nil once all before end are written. They
// are about a batch, so that a slow reader is seen to make progress.
func (b *backlog) beginWrite(end int64) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.written >= end {
		return nil
	}
	if b.unwritten == 0 {
		b.taken, b.queued, b.unwritten = b.queued, b.taken[:0], len(b.queued)
	}
	b.writingSince = time.Now()
	piece := b.taken[len(b.taken)-b.unwritten:]
	if len(piece) > batchBytes {
		piece = piece[:batchBytes+bytes.IndexByte(piece[batchBytes:], '\n')+1]
	}
	return piece
}

func (b *backlog) endWrite(n int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unwritten -= n
	b.written += int64(n)
	b.writingSince, b.err = time.Time{}, err
	b.releaseLocked(n)
	if b.progress != nil {
		close(b.progress)
		b.progress = nil
	}
}

// await waits until ready, which it calls under the lock, or until ctx ends.
func (b *backlog) await(ctx context.Context, ready func() bool) error {
	for {
		b.mu.Lock()
		if ready() {
			b.mu.Unlock()
			return nil
		}
		if b.progress == nil {
			b.progress = make(chan struct{})
		}
		progress := b.progress
		b.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaitWritten waits briefly for all before an offset to be written, unless the
// writer is behind or in trouble.
func (b *backlog) awaitWritten(end int64) {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	_ = b.await(ctx, func() bool {
		return b.written >= end || end-b.written > maxFlushBytes || b.err != nil || b.writingForLocked(flushTimeout)
	})
}

// writingFor reports whether a write has been under way for d.
func (b *backlog) writingFor(d time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.writingForLocked(d)
}

func (b *backlog) writingForLocked(d time.Duration) bool {
	return !b.writingSince.IsZero() && time.Since(b.writingSince) >= d
}

func (b *backlog) health() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.writingForLocked(stalledAfter):
		return errStalled
	case b.err != nil:
		return fmt.Errorf("the usage log cannot be written: %w", b.err)
	}
	return nil
}

// lines counts those that are not known to be written.
func (b *backlog) lines() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	newline := []byte("\n")
	return bytes.Count(b.taken[len(b.taken)-b.unwritten:], newline) + bytes.Count(b.queued, newline)
}
