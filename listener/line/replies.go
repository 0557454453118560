package line

import (
	"net"
	"sync"
	"time"

	"github.com/txco/txco/route/held"
)

const (
	// batchSize is how much may gather before it is written.
	batchSize = 32 << 10
	// maxHeld is the longest that a reply is held back to share a write.
	maxHeld = 2 * time.Millisecond
	// maxPooled keeps a buffer that one giant reply grew out of the pool.
	maxPooled = 4 * batchSize
	// uncounted is the size of replies that a socket all but always takes at once.
	uncounted = 4 << 10
	// hurriedWrite is the time for a write whose buffer the node cannot spare.
	hurriedWrite = 250 * time.Millisecond
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// replies gathers answers so that pipelined lines share a write.
type replies struct {
	conn     net.Conn
	offer    func([]byte) (bool, error) // may be nil
	deadline deadline                   // for one write
	buf      *[]byte                    // from buffers; nil while nothing is queued
	held     time.Duration              // spent on the runs whose replies are queued
	memory   *held.Hold
	counted  int   // what memory has for buf
	hurried  bool  // whether that is more than the node can spare
	err      error // the first failed write; nothing is sent after it
}

func (b *replies) addLine(text string) {
	b.commit(append(append(b.queued(), text...), '\n'))
}

// queued returns the replies so far, to be appended to and committed.
func (b *replies) queued() []byte {
	if b.buf == nil {
		b.buf = buffers.Get().(*[]byte)
	}
	return *b.buf
}

func (b *replies) commit(buf []byte) { *b.buf = buf }

// due reports whether the replies should wait no longer: they are many, or slow rules
// have held them back.
func (b *replies) due() bool { return len(b.queued()) >= batchSize || b.held >= maxHeld }

// count has the node count the replies, until they are written.
func (b *replies) count() {
	if b.buf != nil && len(*b.buf) > max(uncounted, b.counted) {
		b.hurried = !b.memory.Add(len(*b.buf) - b.counted)
		b.counted = len(*b.buf)
	}
}

// flush writes what is queued and gives the buffer back.
func (b *replies) flush() {
	b.held = 0
	if b.buf == nil {
		return
	}
	if len(*b.buf) > 0 && b.err == nil {
		b.err = b.write(*b.buf)
	}
	if cap(*b.buf) <= maxPooled {
		*b.buf = (*b.buf)[:0]
		buffers.Put(b.buf)
	}
	b.memory.Shrink(b.counted)
	b.buf, b.counted, b.hurried = nil, 0, false
}

func (b *replies) write(p []byte) error {
	if b.offer != nil {
		taken, err := b.offer(p)
		if taken || err != nil {
			return err
		}
	}
	t, due := b.deadline.renew()
	if b.hurried {
		t, due, b.deadline.good = time.Now().Add(hurriedWrite), true, 0
	}
	if due {
		_ = b.conn.SetWriteDeadline(t) // on a closed socket, the write will say so
	}
	_, err := b.conn.Write(p)
	return err
}

// check learns whether what was offered has been written.
func (b *replies) check() {
	if b.offer != nil && b.err == nil {
		_, b.err = b.offer(nil)
	}
}

// stream sends what is queued and then data, which it copies a part at a time.
func (b *replies) stream(data string) {
	b.flush()
	for len(data) > 0 && b.err == nil {
		n := min(len(data), batchSize)
		b.commit(append(b.queued(), data[:n]...))
		b.count()
		b.flush()
		data = data[n:]
	}
}
