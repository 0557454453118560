package line

import (
	"sync"
	"time"
)

const (
	// writeBytes is how much may gather before it is written.
	writeBytes = 32 << 10
	// maxPooled keeps a buffer that one giant reply grew out of the pool.
	maxPooled = 4 * writeBytes
	// uncounted is the size of replies that a socket all but always takes at once.
	uncounted = 4 << 10
	// hurriedWrite is the time for a write whose buffer the node cannot spare.
	hurriedWrite = 250 * time.Millisecond
	// deadlineSlack is how much longer than its timeout a write may have. Moving the deadline is
	// costly, so writes within that time share one.
	deadlineSlack = 10 * time.Millisecond
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// output gathers replies, so that pipelined messages share a write.
type output struct {
	queued []byte
	pooled *[]byte // what queued came from; nil between steps
	long   string  // a message that follows queued, and is too long to be copied whole

	counted int  // what the connection's Hold has for queued
	hurried bool // whether that is more than the node can spare

	deadlineSet time.Time // when the write deadline was last moved
	err         error     // the first failed write, after which nothing is sent
	failed      time.Time // when that was
}

func (o *output) borrowBuffer() {
	if o.pooled == nil && o.queued == nil {
		o.pooled = buffers.Get().(*[]byte)
		o.queued = (*o.pooled)[:0]
	}
}

func (o *output) returnBuffer() {
	if o.pooled != nil && cap(o.queued) <= maxPooled {
		*o.pooled = o.queued
		buffers.Put(o.pooled)
	}
	o.queued, o.pooled = nil, nil
}

// countReplies has the node count what is queued, until it is written.
func (s *Session) countReplies() {
	if o := &s.out; len(o.queued) > max(uncounted, o.counted) {
		o.hurried = !s.route.Hold().Add(len(o.queued) - o.counted)
		o.counted = len(o.queued)
	}
}

// flush is the one way by which replies leave.
func (s *Session) flush() {
	o := &s.out
	s.write()
	for o.long != "" && o.err == nil {
		n := min(len(o.long), writeBytes)
		o.queued, o.long = append(o.queued, o.long[:n]...), o.long[n:]
		s.countReplies()
		s.write()
	}
	o.long = ""
	o.returnBuffer()
}

func (s *Session) write() {
	o := &s.out
	if len(o.queued) > 0 && o.err == nil {
		s.setWriteDeadline()
		if _, err := s.conn.Write(o.queued); err != nil {
			o.err, o.failed = err, s.Clock.Now()
		}
	}
	s.route.Hold().Shrink(o.counted)
	o.queued, o.counted, o.hurried = o.queued[:0], 0, false
}

func (s *Session) setWriteDeadline() {
	o, timeout := &s.out, s.Limits.RespTimeout
	slack := min(timeout/100, deadlineSlack)
	var deadline time.Time
	switch {
	case o.hurried:
		deadline, o.deadlineSet = time.Now().Add(hurriedWrite), time.Time{}
	case time.Since(o.deadlineSet) < slack:
		return
	case timeout > 0:
		o.deadlineSet = time.Now()
		deadline = o.deadlineSet.Add(timeout + slack)
	}
	_ = s.conn.SetWriteDeadline(deadline) // on a closed socket, the write will say so
}
