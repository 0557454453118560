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
	if c, ok := conn.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
			})
		}
	}
}

// Failure returns why conn broke, without reading from it, or nil. A socket tells
// that only once. A reset that follows the end of its input does not count.
func Failure(conn net.Conn) (failure error) {
	if c, ok := conn.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				code, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR)
				if errno := unix.Errno(code); errno == unix.ECONNRESET || errno == unix.ETIMEDOUT {
					failure = errno
				}
			})
		}
	}
	return failure
}
