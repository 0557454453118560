//go:build unix

package ending

import (
	"net"
	"syscall"
)

// isConnected is false for a socket that has been reset, or has ended both ways.
func isConnected(conn net.Conn) (connected, sure bool) {
	socket, ok := conn.(*net.TCPConn)
	if !ok {
		return false, false
	}
	raw, err := socket.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { // which is not called once the socket is closed
			_, err := syscall.Getpeername(int(fd))
			connected = err == nil
		})
	}
	return connected, true
}
