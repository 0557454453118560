package listener

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/txco/txco/listener/tcp"
)

const (
	// A recheck costs what several reads do. If fewer than minSpared were spared for one,
	// none is spared for the next restInputs.
	minSpared  = 8
	restInputs = 64
)

// exchange serves a client that waits for each answer, at one read and one write for each.
//
// Go forgets that a socket became readable whenever a read begins, so every wait starts with a
// system call that finds nothing. An exchange spares that by answering from within one long
// read. Input that does not fill the buffer was all that there was, and any more will wake it.
// Only an end of input that came along with it would not, so a timer has it look again.
type exchange struct {
	// Fixed.
	conn     *conn
	receiver *socketReceiver
	fd       uintptr
	attempt  func(fd uintptr) bool // tryAnswer, bound once

	armed atomic.Bool // whether the timer is to wake the reader; cleared under the stream's lock

	// The connection's goroutine's.
	timer   *time.Timer // nil until it is needed
	spared  int         // reads, since the timer was armed
	rest    int         // inputs to go before another is spared
	answer  func([]byte) bool
	brief   bool  // whether brief input is being answered, and no write has followed yet
	offered bool  // whether unsent may hold anything
	err     error // of writing an answer that was taken

	mu     sync.Mutex
	unsent []byte // empty unless the stream's gate is keeping fd open
}

// newExchange returns nil unless the connection is a bare socket.
func newExchange(c *conn) *exchange {
	receiver, bare := c.stream.receiver.(*socketReceiver)
	if !bare {
		return nil
	}
	x := &exchange{conn: c, receiver: receiver}
	x.attempt = x.tryAnswer
	if receiver.raw.Control(func(fd uintptr) { x.fd = fd }) != nil {
		return nil
	}
	return x
}

// receive returns input that it has not given to answer, or neither that nor an error.
func (x *exchange) receive(answer func([]byte) bool) ([]byte, error) {
	s := &x.conn.stream
	if !s.gate.CompareAndSwap(0, exchanging) {
		return x.receiver.receive()
	}
	defer x.leave()
	x.answer = answer
	data, err := x.receiver.await(x.attempt)
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
	case x.disturbed():
		err = nil
	case x.spared > 0 && x.inputEnded(): // the deadline came before the timer
		err = io.EOF
	}
	return data, err
}

func (x *exchange) inputEnded() bool {
	n, _, err := unix.Recvfrom(int(x.fd), make([]byte, 1), unix.MSG_PEEK)
	return n == 0 && err == nil
}

// disturbed reports whether mail, the timer or the head wants the long read to end.
func (x *exchange) disturbed() bool {
	s := &x.conn.stream
	return !s.listening.Load() || s.stopped.Load() != nil || s.isClosing()
}

// leave ends the long read, even after a panic, and does any closing that it has held up.
func (x *exchange) leave() {
	s := &x.conn.stream
	x.brief = false
	_ = x.settle() // the next offer will say
	if x.spared > 0 {
		s.mu.Lock()
		if rang := !x.armed.Swap(false); rang && x.spared < minSpared {
			x.rest = restInputs
		}
		s.mu.Unlock()
		x.timer.Stop()
		x.spared = 0
	}
	if s.gate.And(^exchanging)&closing != 0 {
		_ = s.socket.Close()
	}
}

// tryAnswer reads without blocking, and reports false if there is only waiting left to do. A
// call on this socket cannot block, and so skips the scheduler's preparations for that.
func (x *exchange) tryAnswer(fd uintptr) (done bool) {
	r := x.receiver
	buf := r.buffer()
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0, 0, 0)
	r.n, r.err = int(n), nil
	switch {
	case errno == syscall.EAGAIN:
		r.release()
		return false
	case errno != 0:
		r.err = errno
		return true
	case r.n == 0 || r.n == len(buf):
		return true
	}
	x.conn.stream.received(r.n)
	x.brief = r.n <= briefBytes
	goOn := x.answer(buf[:r.n])
	x.brief, r.n = false, answered
	r.release()
	return !goOn || x.disturbed() || !x.spare()
}

// spare reports whether the read that would find nothing may be left out.
func (x *exchange) spare() bool {
	switch {
	case x.rest > 0:
		x.rest--
		return false
	case x.spared > 0:
		x.spared++
		return x.armed.Load()
	}
	x.spared = 1
	x.armed.Store(true)
	if x.timer == nil {
		x.timer = time.AfterFunc(tcp.ConverseWithin, x.recheck)
	} else {
		x.timer.Reset(tcp.ConverseWithin)
	}
	return true
}

func (x *exchange) recheck() {
	s := &x.conn.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	if x.armed.Swap(false) {
		s.wakeLocked()
	}
}

// offer takes the first write of a brief answer to brief input, for its crowd to send.
func (x *exchange) offer(p []byte) (taken bool, _ error) {
	if err := x.settle(); err != nil || !x.brief || len(p) > briefBytes {
		return false, err
	}
	x.brief, x.offered = false, true
	x.mu.Lock()
	x.unsent = append(x.unsent, p...)
	x.mu.Unlock()
	x.conn.listener.crowd.join(x)
	return true, nil
}

// send writes what the kernel takes at once, and wakes the connection's goroutine for any rest.
func (x *exchange) send() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.sendLocked()
	if len(x.unsent) > 0 {
		x.conn.stream.wake()
	}
}

// sendLocked ignores a failure, which settle will meet again.
func (x *exchange) sendLocked() {
	if len(x.unsent) == 0 || x.conn.stream.isClosing() {
		return
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, x.fd, uintptr(unsafe.Pointer(&x.unsent[0])), uintptr(len(x.unsent)), unix.MSG_NOSIGNAL, 0, 0)
	if errno == 0 {
		x.unsent = x.unsent[:copy(x.unsent, x.unsent[n:])]
		x.conn.stream.sent(int(n))
	}
}

// settle sees that the latest answer has been written, and returns the first failure of any.
func (x *exchange) settle() error {
	if !x.offered {
		return x.err
	}
	x.offered = false
	x.mu.Lock()
	x.sendLocked()
	unsent := x.unsent
	x.unsent = unsent[:0]
	x.mu.Unlock()
	if len(unsent) > 0 {
		s := &x.conn.stream
		_ = s.SetWriteDeadline(deadline(x.conn.listener.server.opts.RespTimeout)) // on a closed socket, the write will say so
		_, x.err = s.Write(unsent)
	}
	return x.err
}
