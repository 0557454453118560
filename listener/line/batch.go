package line

import (
	"encoding/base64"
	"net"
	"sync"
	"time"

	"github.com/txco/txco/route/processor"
)

const (
	// batchSize is how much may gather before it is written.
	batchSize = 32 << 10
	// maxHeld is how long rules may run while earlier replies wait for company.
	maxHeld = 2 * time.Millisecond
	// maxPooled keeps a buffer that one giant reply grew out of the pool.
	maxPooled = 4 * batchSize
)

const notBase64 = "@tcp.res.write is not base64: wrap the value in &b64encode(...)"

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// batch gathers replies so that pipelined lines share a write.
type batch struct {
	conn     net.Conn
	deadline deadline      // for one write
	buf      *[]byte       // from buffers; nil while nothing is queued
	held     time.Duration // spent on the runs whose replies are queued
	err      error         // the first failed write; nothing is sent after it
}

func (b *batch) addJSON(p processor.Payload) {
	b.commit(append(p.AppendPublic(b.queued()), '\n'))
}

func (b *batch) addLine(text string) {
	b.commit(append(append(b.queued(), text...), '\n'))
}

// addBase64 reports whether it could decode the reply. If not, it queues an error.
func (b *batch) addBase64(encoded string) bool {
	buf, err := base64.StdEncoding.AppendDecode(b.queued(), []byte(encoded))
	if err != nil {
		b.addLine(`{"error":{"message":"` + notBase64 + `"}}`)
		return false
	}
	b.commit(buf)
	return true
}

// queued returns the replies so far, to be appended to and committed.
func (b *batch) queued() []byte {
	if b.buf == nil {
		b.buf = buffers.Get().(*[]byte)
	}
	return *b.buf
}

func (b *batch) commit(buf []byte) {
	if *b.buf = buf; len(buf) >= batchSize {
		b.flush()
	}
}

// took notes the time of the latest reply's run, so that slow rules answer as they go.
func (b *batch) took(run time.Duration) {
	if b.held += run; b.held >= maxHeld {
		b.flush()
	}
}

// flush writes what is queued and gives the buffer back.
func (b *batch) flush() {
	if b.held = 0; b.buf == nil {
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
