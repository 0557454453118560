package line

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/txco/txco/route"
)

const (
	// writeBytes is how much may gather before it is written.
	writeBytes = 32 << 10
	// maxHeldBytes is how much may wait for the disk, and maxHeldParts for how many commits, before
	// the connection runs nothing more.
	maxHeldBytes = 8 * writeBytes
	maxHeldParts = 8
	// maxPooled keeps a buffer that one giant message or reply grew out of the pool.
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

// output gathers replies, so that pipelined messages share a write. It holds them back until the
// writes that they may tell of are on disk.
type output struct {
	queued []byte
	held   []heldPart // which divide up the front of queued
	pooled *[]byte    // what queued came from; nil while that is empty
	long   string     // a message that follows queued, and is too long to be copied whole

	counted int  // what the connection's Hold has for queued
	hurried bool // whether that is more than the node can spare

	unsaved error // why what was held has been dropped, after which nothing is sent

	deadlineSet time.Time // when the write deadline was last moved
	err         error     // the first failed write, after which nothing is sent
	failed      time.Time // when that was
}

// heldPart is replies that wait for one commit. There may be none, since a connection is to learn
// of a failure even if its client expects no reply.
type heldPart struct {
	commit *route.Commit
	end    int // in queued
	since  time.Time
}

// fresh returns how many bytes have been queued since the latest flush.
func (o *output) fresh() int {
	if len(o.held) == 0 {
		return len(o.queued)
	}
	return len(o.queued) - o.held[len(o.held)-1].end
}

// full reports whether runs must wait for what is held to leave.
func (o *output) full() bool {
	return len(o.held) > 0 && (len(o.held) >= maxHeldParts || len(o.queued) >= maxHeldBytes || o.long != "")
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

// flush is the one way by which replies leave. It writes those that may, and has the Session woken
// when more may.
func (s *Session) flush() {
	o := &s.out
	s.hold()
	s.write(s.release())
	for len(o.held) == 0 && o.long != "" && o.err == nil && o.unsaved == nil {
		n := min(len(o.long), writeBytes)
		o.queued, o.long = append(o.queued, o.long[:n]...), o.long[n:]
		s.countReplies()
		s.write(n)
	}
	if len(o.held) == 0 {
		o.long, o.held = "", nil
		o.returnBuffer()
	}
}

// hold has the fresh replies wait for the connection's pending commit, if there is one.
func (s *Session) hold() {
	o, commit := &s.out, s.route.Pending()
	switch last := len(o.held) - 1; {
	case o.unsaved != nil:
	case last >= 0 && (commit == nil || commit == o.held[last].commit):
		o.held[last].end = len(o.queued)
	case commit != nil:
		o.held = append(o.held, heldPart{commit, len(o.queued), s.Clock.Now()})
		s.busy(1)
		commit.Notify(s)
	}
}

// release returns how much of what is queued may be written. If a commit has failed, it drops the rest.
func (s *Session) release() (free int) {
	o := &s.out
	if len(o.held) == 0 && o.unsaved == nil {
		return len(o.queued)
	}
	for len(o.held) > 0 {
		ended, err := o.held[0].commit.Result()
		if !ended {
			return free
		}
		if err != nil {
			s.dropHeld(route.Unsaved(err))
			break
		}
		free = o.held[0].end
		o.held = slices.Delete(o.held, 0, 1)
		s.busy(-1)
	}
	o.queued = o.queued[:free]
	return free
}

// dropHeld gives up on all that has not been released, and on whatever follows.
func (s *Session) dropHeld(why error) {
	o := &s.out
	s.busy(-len(o.held))
	o.held, o.long, o.unsaved = nil, "", why
}

// drain is flush, and first waits until nothing has to be held.
func (s *Session) drain() error {
	s.flush()
	if len(s.out.held) > 0 {
		err := s.route.AwaitDurable(s.Context, s.Limits.RespTimeout)
		s.flush()
		if len(s.out.held) > 0 {
			s.dropHeld(err)
		}
	}
	return cmp.Or(s.out.unsaved, s.out.err)
}

// write sends the first n bytes that are queued.
func (s *Session) write(n int) {
	o := &s.out
	if n > 0 && o.err == nil {
		s.setWriteDeadline()
		if _, err := s.conn.Write(o.queued[:n]); err != nil {
			o.err, o.failed = err, s.Clock.Now()
		}
	}
	o.queued = o.queued[:copy(o.queued, o.queued[n:])]
	for i := range o.held {
		o.held[i].end -= n
	}
	s.route.Hold().Shrink(o.counted - len(o.queued))
	o.counted, o.hurried = min(o.counted, len(o.queued)), false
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
