//go:build linux || darwin

package transport

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// KeepQueueShort has the kernel hold little that is not yet in flight. It is only a
// tuning, so failure does not matter.
func KeepQueueShort(conn net.Conn, unsentBytes int) {
	control(conn, func(fd int) { _ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes) })
}

// Failure returns why conn broke, without reading from it, or nil. A socket tells
// that only once. A reset that follows the end of its input does not count.
func Failure(conn net.Conn) (failure error) {
	control(conn, func(fd int) {
		code, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
		if errno := unix.Errno(code); errno == unix.ECONNRESET || errno == unix.ETIMEDOUT {
			failure = errno
		}
	})
	return failure
}

// controller lends its descriptor. So does a connection of txco's listener, which
// is no syscall.Conn.
type controller interface {
	Control(use func(fd uintptr)) error
}

// control calls use with conn's descriptor, if it has one and is open.
func control(conn net.Conn, use func(fd int)) {
	lender, _ := conn.(controller)
	if c, ok := conn.(syscall.Conn); ok {
		raw, err := c.SyscallConn()
		if err != nil {
			return
		}
		lender = raw
	}
	if lender != nil {
		_ = lender.Control(func(fd uintptr) { use(int(fd)) })
	}
}
