package endpoint

import (
	"net"
	"net/netip"
	"sync"

	"github.com/txco/txco/listener/socket"
	"github.com/txco/txco/route/held"
)

// maxPerPeer keeps one client from taking all of an HTTP port's connections.
const maxPerPeer = 64

// peerListener closes at once the TCP connections that one peer, or the process, has no room for.
type peerListener struct {
	net.Listener
	refused func(net.Addr)

	mu   sync.Mutex
	open map[netip.Prefix]int
}

func (l *peerListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		tcp, ok := conn.(*net.TCPConn)
		if !ok {
			return conn, err
		}
		peer := socket.Peer(tcp.RemoteAddr().(*net.TCPAddr).AddrPort().Addr())
		if held.Descriptors(tcp) != held.Critical && l.count(peer, 1) {
			return &peerConn{tcp, sync.OnceFunc(func() { l.count(peer, -1) })}, nil
		}
		l.refused(tcp.RemoteAddr())
		_ = tcp.Close()
	}
}

// count changes a peer's connections, unless that would take it over the cap.
func (l *peerListener) count(peer netip.Prefix, change int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch n := l.open[peer] + change; {
	case n > maxPerPeer:
		return false
	case n == 0:
		delete(l.open, peer)
	default:
		l.open[peer] = n
	}
	return true
}

type peerConn struct {
	*net.TCPConn
	release func()
}

func (c *peerConn) Close() error {
	defer c.release()
	return c.TCPConn.Close()
}
