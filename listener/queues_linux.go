package listener

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/txco/txco/listener/internal/line"
)

// tcpInfo returns nil if the socket is closed.
func tcpInfo(socket transport) (info *unix.TCPInfo) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if got, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				info = got
			}
		})
	}
	return info
}

// delivered returns how many bytes have crossed the network on a socket, both
// ways together, or 0 if it is closed.
func delivered(socket transport) int64 {
	info := tcpInfo(socket)
	if info == nil {
		return 0
	}
	return int64(info.Bytes_acked + info.Bytes_received)
}

// arrivals reports false if the socket is closed, or if bytes come while it looks.
func arrivals(socket transport) (line.Arrivals, bool) {
	unread, info := waiting(socket), tcpInfo(socket)
	if info == nil || waiting(socket) != unread {
		return line.Arrivals{}, false
	}
	return line.Arrivals{Packets: info.Data_segs_in, Silence: time.Duration(info.Last_data_recv) * time.Millisecond, Unread: unread}, true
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
