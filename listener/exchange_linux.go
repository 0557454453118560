package listener

import (
	"errors"
	"os"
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
	attempt  func(fd uintptr) bool // tryAnswer, bound once

	armed atomic.Bool // whether the timer is to wake the reader; cleared under the stream's lock

	// The connection's goroutine's.
	timer  *time.Timer // nil until it is needed
	spared int         // reads, since the timer was armed
	rest   int         // inputs to go before another is spared
	answer func([]byte) bool
	fd     uintptr // valid while brief is set
	brief  bool    // whether brief input is being answered, and no write has followed yet
}

// newExchange returns nil unless the connection is a bare socket.
func newExchange(c *conn) *exchange {
	receiver, bare := c.stream.receiver.(*socketReceiver)
	if !bare {
		return nil
	}
	x := &exchange{conn: c, receiver: receiver}
	x.attempt = x.tryAnswer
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
	if err != nil && x.disturbed() && errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, nil
	}
	return data, err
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

// tryAnswer reads without blocking, and reports false if there is only waiting left to do. As
// nothing here can block, the system calls skip the scheduler's preparations for that.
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
	x.fd, x.brief = fd, r.n <= briefBytes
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

// offer makes the first write of a brief answer to brief input, once its crowd has gathered.
// It writes as much as the kernel takes at once.
func (x *exchange) offer(p []byte) (int, error) {
	if !x.brief || len(p) == 0 || len(p) > briefBytes {
		return 0, nil
	}
	x.brief = false
	x.conn.listener.crowd.gather()
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, x.fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
	switch errno {
	case 0:
		return int(n), nil
	case syscall.EAGAIN:
		return 0, nil
	}
	return 0, os.NewSyscallError("write", errno)
}
