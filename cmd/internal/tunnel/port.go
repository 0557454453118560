package tunnel

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/endpoint"
)

// boundPort is a Port and its sockets.
type boundPort struct {
	Port
	socket *net.TCPListener
	ipv6   *net.TCPListener // the same port on ::1; may be nil
}

// bindPorts binds every port's own address, or none.
func bindPorts(ports []Port, log *zap.Logger) ([]boundPort, error) {
	var bound []boundPort
	for _, port := range ports {
		socket, err := endpoint.Listen(port.Addr)
		if err != nil {
			closePorts(bound)
			return nil, fmt.Errorf("%w\nchoose another local address, or port 0 for any that is free", err)
		}
		bound = append(bound, boundPort{Port: port, socket: socket})
	}
	// These come last, so that a port given as [::1] keeps its address.
	for i, port := range bound {
		if port.BothLoopbacks {
			bound[i].ipv6 = bindIPv6(port.socket.Addr().(*net.TCPAddr).Port, bound, log)
		}
	}
	return bound, nil
}

// bindIPv6 binds a port on ::1, or returns nil: a machine may have no IPv6.
func bindIPv6(port int, bound []boundPort, log *zap.Logger) *net.TCPListener {
	addr := &net.TCPAddr{IP: net.IPv6loopback, Port: port}
	for _, other := range bound {
		if other.socket.Addr().String() == addr.String() {
			return nil
		}
	}
	socket, err := net.ListenTCP("tcp6", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		log.Warn("another program has this port on ::1, and connections to localhost may reach it; use 127.0.0.1, or choose another port", zap.Stringer("addr", addr))
	}
	return socket
}

func closePorts(ports []boundPort) {
	for _, port := range ports {
		for _, socket := range port.sockets() {
			socket.Close()
		}
	}
}

func (p boundPort) sockets() []*net.TCPListener {
	if p.ipv6 == nil {
		return []*net.TCPListener{p.socket}
	}
	return []*net.TCPListener{p.socket, p.ipv6}
}
