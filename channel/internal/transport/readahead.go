package transport

import (
	"io"

	"github.com/txco/txco/channel/internal/pool"
)

const (
	idleReadAhead = 1 << 10
	busyReadAhead = 128 << 10
)

// readAhead is a buffered reader that waits with a small buffer, unless the last read
// brought more than that holds.
type readAhead struct {
	source io.Reader
	buffer *pool.Buffer // nil while nothing is unread
	unread []byte
	err    error // comes after unread
	busy   bool
}

func (r *readAhead) Read(p []byte) (int, error) {
	if len(r.unread) == 0 && r.err == nil {
		r.fill()
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	if len(r.unread) > 0 {
		return n, nil
	}
	r.buffer.Release()
	err := r.err
	r.buffer, r.unread, r.err = nil, nil, nil
	return n, err
}

func (r *readAhead) fill() {
	size := idleReadAhead
	if r.busy {
		size = busyReadAhead
	}
	r.buffer = pool.Get(size)
	n, err := r.source.Read(r.buffer.B)
	r.unread, r.err, r.busy = r.buffer.B[:n], err, n >= idleReadAhead
}
