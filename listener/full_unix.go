//go:build unix

package listener

import (
	"golang.org/x/sys/unix"
)

// full reports whether a write to a socket would wait.
func full(socket transport) (full bool) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		writable, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
		full = err == nil && writable == 0
	})
	return full || err != nil
}
