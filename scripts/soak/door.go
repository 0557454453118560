package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/pires/go-proxyproto"
)

// owner is the process that a door belongs to.
type owner int

const (
	byNode owner = iota
	byHost
	byForwarder
)

// handler is what is spoken behind a door.
type handler string

const (
	lines   handler = "line"
	forward handler = "forward"
	tunnel  handler = "ahp"
)

// front is what a client must do first. For the node, it is the listener's option.
type front string

const (
	plain       front = ""
	secure      front = ";self-signed"
	edge        front = ";proxy=127.0.0.0/8"
	passthrough front = ";passthrough"
	socks       front = "socks"
)

// door is a way in.
type door struct {
	name    string
	owner   owner
	handler handler
	front   front
}

var doors = []door{
	{"plain", byNode, lines, plain},
	{"tls", byNode, lines, secure},
	{"edge", byNode, lines, edge},
	{"relay", byNode, forward, plain},
	{"relay-tls", byNode, forward, secure},
	{"relay-edge", byNode, forward, edge},
	{"passthrough", byNode, forward, passthrough},
	{"upstream", byNode, forward, plain},
	{"agent", byNode, forward, plain},
	{"tunnel", byNode, tunnel, plain},
	{"tunnel-tls", byNode, tunnel, secure},
	{"ahp", byHost, tunnel, plain},
	{"forward", byForwarder, forward, plain},
	{"socks", byForwarder, forward, socks},
}

// listener returns the name that a door is logged under. With no hostname to route
// on, each tenant has its own.
func (d door) listener(t *tenant) string {
	if d.owner == byNode && d.front == plain {
		return d.name + "-" + t.slug
	}
	return d.name
}

// duplex is a connection that can end in either way.
type duplex interface {
	net.Conn
	CloseWrite() error
	Reset()
}

// link is a socket, or TLS over one, that counts its bytes.
type link struct {
	net.Conn
	socket         *net.TCPConn
	sent, received atomic.Int64
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	l.received.Add(int64(n))
	return n, err
}

func (l *link) Write(p []byte) (int, error) {
	n, err := l.Conn.Write(p)
	l.sent.Add(int64(n))
	return n, err
}

func (l *link) CloseWrite() error {
	if conn, ok := l.Conn.(*tls.Conn); ok {
		// The peer may answer the alert by closing, which leaves no socket to half-close.
		defer func() { _ = l.socket.CloseWrite() }()
		return conn.CloseWrite()
	}
	return l.socket.CloseWrite()
}

func (l *link) Reset() {
	_ = l.socket.SetLinger(0) // fails only if it is closed
	l.socket.Close()
}

// Each visit has a loopback address of its own, by which its close line is known.
// Through an edge it claims another with the same last three bytes.
const visitBase = 1 << 16

func (v *visit) address(network byte) net.IP {
	n := visitBase + v.number%(1<<23)
	return net.IPv4(network, byte(n>>16), byte(n>>8), byte(n))
}

func addressKey(addr netip.Addr) [3]byte {
	b := addr.As16()
	return [3]byte(b[13:])
}

// clientIP returns the address that rules should see.
func (v *visit) clientIP() net.IP {
	if v.door.front == edge {
		return v.address(10)
	}
	return v.address(127)
}

// dial opens the visit's socket.
func (v *visit) dial() error {
	addrs := [...]map[string]string{byNode: v.node.addrs, byHost: v.host.addrs, byForwarder: v.forwarder.addrs}[v.door.owner]
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: v.address(127)}, Timeout: waitLimit}
	conn, err := dialer.Dial("tcp", addrs[v.door.listener(v.tenant)])
	if err != nil {
		return err
	}
	v.conn = &link{Conn: conn, socket: conn.(*net.TCPConn)}
	return conn.SetDeadline(time.Now().Add(v.visitLimit()))
}

// enter goes through the door's front.
func (v *visit) enter() error {
	socket := v.conn.socket
	switch v.door.front {
	case secure, passthrough:
		conn := tls.Client(socket, &tls.Config{ServerName: v.tenant.hostname(), RootCAs: v.roots})
		v.conn.Conn = conn
		return conn.Handshake()
	case edge:
		header := proxyproto.HeaderProxyFromAddrs(2, &net.TCPAddr{IP: v.clientIP(), Port: 1}, socket.RemoteAddr())
		if err := header.SetTLVs([]proxyproto.TLV{{Type: proxyproto.PP2_TYPE_AUTHORITY, Value: []byte(v.tenant.hostname())}}); err != nil {
			return err
		}
		_, err := header.WriteTo(socket)
		return err
	case socks:
		to := netip.MustParseAddrPort(v.backend)
		request := append([]byte{5, 1, 0, 5, 1, 0, 1}, to.Addr().AsSlice()...)
		if _, err := socket.Write(append(request, byte(to.Port()>>8), byte(to.Port()))); err != nil {
			return err
		}
		var replies [12]byte
		if _, err := io.ReadFull(socket, replies[:]); err != nil || replies[3] == 0 {
			return err
		}
		return fmt.Errorf("SOCKS reply %d", replies[3])
	}
	return nil
}

// openings are how the fronts begin, so that junk gets past the first check.
var openings = []string{"", "\x16\x03\x01\x02\x00\x01", "\r\n\r\n\x00\r\nQUIT\n\x21\x11", "GET / HTTP/1.1\r\n", "\x05\x01\x00\x05\x01\x00\x09"}

func (v *visit) knock(junk int) {
	// Being cut off in the middle is a fair answer.
	_, _ = v.conn.Write(append([]byte(openings[v.rng.IntN(len(openings))]), v.noise(junk)...))
}

func junkAtTheDoor(v *visit) error {
	v.knock(v.size(8 << 10))
	_ = v.conn.CloseWrite()
	return v.awaitEnd()
}

func stallAtTheDoor(v *visit) error {
	v.knock(0)
	return v.awaitEnd()
}

func resetAtTheDoor(v *visit) error {
	v.knock(0)
	v.conn.Reset()
	return nil
}

// awaitEnd waits for the other side to end the connection, in whatever way.
func (v *visit) awaitEnd() error {
	if _, err := io.Copy(io.Discard, v.conn); errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return nil
}
