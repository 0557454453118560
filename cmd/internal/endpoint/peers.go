package endpoint

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/txco/txco/listener/socket"
	"github.com/txco/txco/route/held"
)

const (
	// maxConns keeps one HTTP port from using up the descriptors of the rest.
	maxConns = 1024
	// maxPerPeer keeps one client from taking all of those.
	maxPerPeer = 64
)

// peerListener has further TCP connections wait once it has maxConns, and closes at once those
// that one peer, or the process, has no room for.
type peerListener struct {
	net.Listener
	refused func(net.Addr)

	mu     sync.Mutex
	freed  sync.Cond
	open   map[netip.Prefix]int
	total  int
	closed bool
}

func newPeerListener(inner net.Listener, refused func(net.Addr)) *peerListener {
	l := &peerListener{Listener: inner, refused: refused, open: map[netip.Prefix]int{}}
	l.freed.L = &l.mu
	return l
}

func (l *peerListener) Accept() (net.Conn, error) {
	for {
		l.awaitRoom()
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

func (l *peerListener) awaitRoom() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.total >= maxConns && !l.closed {
		l.freed.Wait()
	}
}

func (l *peerListener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.freed.Signal()
	return l.Listener.Close()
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
	l.total += change
	l.freed.Signal()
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

// peerConnOf returns nil for a connection that is not TCP.
func peerConnOf(conn net.Conn) *peerConn {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	counted, _ := conn.(*peerConn)
	return counted
}

// releaseHijacked stops counting the link of an agent, of which many may come from one address.
func releaseHijacked(conn net.Conn, state http.ConnState) {
	if counted := peerConnOf(conn); counted != nil && state == http.StateHijacked {
		counted.release()
	}
}

// connKey finds a request's net.Conn in its context.
type connKey struct{}

// MayLinger reports whether the process can spare a request's descriptor for good.
func MayLinger(r *http.Request) bool {
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	counted := peerConnOf(conn)
	return counted == nil || held.Descriptors(counted.TCPConn) == held.Plenty
}
