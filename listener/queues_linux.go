package listener

import (
	"golang.org/x/sys/unix"
)

// delivered returns how many bytes have crossed the network on a socket, both
// ways together, or 0 if it is closed.
func delivered(socket transport) (n int64) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				n = int64(info.Bytes_acked + info.Bytes_received)
			}
		})
	}
	return n
}

// waiting returns how many bytes a socket has received that have not been read.
func waiting(socket transport) (n int) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) })
	}
	return n
}

// unsent returns how many bytes have been written to a socket that its peer has yet to take, or 0 if it is closed.
func unsent(socket transport) (n int) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
	}
	return n
}
