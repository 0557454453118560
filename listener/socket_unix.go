//go:build unix

package listener

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/txco/txco/listener/socket"
)

type readBuffer [maxReadBuffer]byte

var readBuffers = sync.Pool{New: func() any { return new(readBuffer) }}

// newReceiver returns the cheapest way to wait for conn's input.
func newReceiver(conn net.Conn) receiver {
	if bare, ok := conn.(*net.TCPConn); ok {
		if raw, err := bare.SyscallConn(); err == nil {
			r := &socketReceiver{raw: raw}
			r.attempt = r.tryRead
			return r
		}
	}
	return &bufferedReceiver{r: conn}
}

// socketReceiver reads a bare socket, and holds a buffer only while there is
// input in it.
type socketReceiver struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // tryRead, bound once

	buf *readBuffer // lent out until the next receive
	n   int
	err error
}

func (r *socketReceiver) receive() ([]byte, error) {
	err := r.raw.Read(r.attempt)
	switch {
	case err != nil:
	case r.err != nil:
		err = os.NewSyscallError("read", r.err)
	case r.n == 0:
		err = io.EOF
	default:
		return r.buf[:r.n], nil
	}
	r.release()
	return nil, err
}

// tryRead reads without blocking, and reports false if it must wait.
func (r *socketReceiver) tryRead(fd uintptr) bool {
	for {
		r.n, _, r.err = syscall.Recvfrom(int(fd), r.buffer(), 0) // which spares the checks on a file that a read has
		switch {
		case errors.Is(r.err, syscall.EAGAIN):
			r.release()
			return false
		case !errors.Is(r.err, syscall.EINTR):
			return true
		}
	}
}

func (r *socketReceiver) buffer() []byte {
	if r.buf == nil {
		r.buf = readBuffers.Get().(*readBuffer)
	}
	return r.buf[:]
}

func (r *socketReceiver) release() {
	if r.buf != nil {
		readBuffers.Put(r.buf)
		r.buf = nil
	}
}

// full reports whether a write to a socket would wait.
func full(conn transport) (full bool) {
	err := socket.Control(conn, func(fd int) {
		writable, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
		full = err == nil && writable == 0
	})
	return full || errors.Is(err, net.ErrClosed)
}
