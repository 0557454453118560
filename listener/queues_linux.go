package listener

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/txco/txco/listener/internal/line"
	"github.com/txco/txco/listener/socket"
)

// tcpInfo returns nil if the socket is closed.
func tcpInfo(conn transport) (info *unix.TCPInfo) {
	_ = socket.Control(conn, func(fd int) {
		if got, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			info = got
		}
	})
	return info
}

// delivered returns how many bytes have crossed the network on a socket, both
// ways together, or 0 if it is closed.
func delivered(conn transport) int64 {
	info := tcpInfo(conn)
	if info == nil {
		return 0
	}
	return int64(info.Bytes_acked + info.Bytes_received)
}

// arrivals reports false if the socket is closed, or if bytes come while it looks.
func arrivals(conn transport) (line.Arrivals, bool) {
	unread, info := waiting(conn), tcpInfo(conn)
	if info == nil || waiting(conn) != unread {
		return line.Arrivals{}, false
	}
	return line.Arrivals{Packets: info.Data_segs_in, Silence: time.Duration(info.Last_data_recv) * time.Millisecond, Unread: unread}, true
}

// waiting returns how many bytes a socket has received that have not been read.
func waiting(conn transport) int { return queued(conn, unix.SIOCINQ) }

// unsent returns how many bytes have been written to a socket that its peer has yet to take.
func unsent(conn transport) int { return queued(conn, unix.SIOCOUTQ) }

// queued returns 0 if the socket is closed.
func queued(conn transport, queue uint) (n int) {
	_ = socket.Control(conn, func(fd int) { n, _ = unix.IoctlGetInt(fd, queue) })
	return n
}
