package tunnel

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/txco/txco/channel/syserr"
	"github.com/txco/txco/cmd/internal/endpoint"
)

// boundPort is a Port and its sockets.
type boundPort struct {
	Port
	socket *net.TCPListener
	ipv6   *net.TCPListener // the same port on ::1; may be nil
}

// freePortTries is how many ports that are free on 127.0.0.1 are tried on ::1, for port 0.
const freePortTries = 8

// bindPorts binds every port, or none.
func bindPorts(ports []Port) ([]boundPort, error) {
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
	for i := range bound {
		if err := bound[i].bindIPv6(bound); err != nil {
			closePorts(bound)
			return nil, err
		}
	}
	return bound, nil
}

// bindIPv6 binds p's port on ::1 too, if p wants that and the machine has IPv6. It fails
// if another program has the port there, since connections to localhost would reach it.
func (p *boundPort) bindIPv6(all []boundPort) error {
	if !p.BothLoopbacks {
		return nil
	}
	for try := 1; ; try++ {
		addr := &net.TCPAddr{IP: net.IPv6loopback, Port: p.socket.Addr().(*net.TCPAddr).Port}
		if slices.ContainsFunc(all, func(other boundPort) bool { return other.socket.Addr().String() == addr.String() }) {
			return nil
		}
		var err error
		p.ipv6, err = net.ListenTCP("tcp6", addr)
		if !syserr.IsAddrInUse(err) {
			return nil
		}
		if !strings.HasSuffix(p.Addr, ":0") || try == freePortTries {
			return fmt.Errorf("another program listens on %s, and would get connections to localhost\nchoose another port, or write 127.0.0.1:%d to listen only there", addr, addr.Port)
		}
		another, err := endpoint.Listen(p.Addr)
		if err != nil {
			return err
		}
		p.socket.Close()
		p.socket = another
	}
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
