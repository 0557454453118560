package line

import (
	"net"
	"sync"
	"time"
)

const (
	// batchSize is how much may gather before it is written.
	batchSize = 32 << 10
	// maxHeld is how long rules may run while earlier replies wait for company.
	maxHeld = 2 * time.Millisecond
	// maxPooled keeps a buffer that one giant reply grew out of the pool.
	maxPooled = 4 * batchSize
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// replies gathers answers so that pipelined lines share a write.
type replies struct {
	conn     net.Conn
	deadline deadline      // for one write
	buf      *[]byte       // from buffers; nil while nothing is queued
	held     time.Duration // spent on the runs whose replies are queued
	err      error         // the first failed write; nothing is sent after it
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

// flush writes what is queued and gives the buffer back.
func (b *replies) flush() {
	b.held = 0
	if b.buf == nil {
		return
	}
	if len(*b.buf) > 0 && b.err == nil {
		if t, due := b.deadline.renew(); due {
			_ = b.conn.SetWriteDeadline(t) // on a closed socket, the write will say so
		}
		_, b.err = b.conn.Write(*b.buf)
	}
	if cap(*b.buf) <= maxPooled {
		*b.buf = (*b.buf)[:0]
		buffers.Put(b.buf)
	}
	b.buf = nil
}
