//go:build unix

package listener

import (
	"net"
	"syscall"
)

// disconnected reports whether a socket has been reset, or has ended both ways.
func disconnected(socket *net.TCPConn) bool {
	raw, err := socket.SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { _, err = syscall.Getpeername(int(fd)) }) != nil {
		return true
	}
	return err != nil
}
