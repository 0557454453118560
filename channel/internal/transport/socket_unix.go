//go:build linux || darwin

package transport

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

const unsentBytes = 128 << 10

// keepQueueShort has the kernel hold little that is not yet in flight, since a
// small message cannot overtake what is queued there. It is only a tuning, so
// failure does not matter.
func keepQueueShort(conn net.Conn) {
	if c, ok := conn.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
			})
		}
	}
}
