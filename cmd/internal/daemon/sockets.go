package daemon

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/txco/txco/cmd/internal/endpoint"
	"github.com/txco/txco/cmd/internal/handover"
	"github.com/txco/txco/cmd/internal/systemd"
)

// adminSocketKey is the admin socket's key in handover.Sockets.
const adminSocketKey = "admin.sock"

// address is a TCP address as the operator wrote it, with the name of its listener or flag.
type address struct{ name, addr string }

// key identifies the address's socket to a successor. Several addresses may have port 0, so their
// keys include the name.
func (a address) key() string {
	if strings.HasSuffix(a.addr, ":0") {
		return a.name + "=" + a.addr
	}
	return a.addr
}

func (o *Options) addresses() (all []address) {
	for _, spec := range o.Listen.Specs {
		all = append(all, address{spec.Name, spec.Addr})
	}
	for _, a := range []address{{"--admin-addr", o.Admin.Addr}, {"--metrics-addr", o.MetricsAddr}, {"--acme-http-addr", o.ACME.HTTPAddr}} {
		if a.addr != "" {
			all = append(all, a)
		}
	}
	return all
}

// bindMissing binds the addresses that the old daemon has no socket for. A port that is in use then
// fails the upgrade before any connection has been paused.
func (o *Options) bindMissing(sockets handover.Sockets) error {
	for key := range sockets {
		if strings.HasPrefix(key, systemd.Prefix) && !slices.Contains(o.addrs(), key) {
			return fmt.Errorf("no address names %s any more, so its clients would wait for ever\nname it again, or disable its .socket unit and restart the service", key)
		}
	}
	for _, a := range o.addresses() {
		if sockets[a.key()] != nil {
			continue
		}
		socket, err := endpoint.Listen(a.addr)
		if err != nil {
			return fmt.Errorf("%s=%s: %w", a.name, a.addr, err)
		}
		sockets[a.key()] = socket
	}
	return nil
}

// bind takes the socket that the node has been given for an address, or else binds one.
func (n *Node) bind(name, addr string) (socket *net.TCPListener, err error) {
	key := address{name, addr}.key()
	socket, given := n.options.sockets[key].(*net.TCPListener)
	if !given {
		socket, err = endpoint.Listen(addr)
	}
	if err == nil {
		delete(n.options.sockets, key)
		n.sockets[key] = socket
	}
	return socket, err
}

// bindHTTP opens an address for a server that is yet to be set. It returns nil for no address.
func (n *Node) bindHTTP(name, flag, addr string) (*endpoint.HTTP, error) {
	if addr == "" {
		return nil, nil
	}
	socket, err := n.bind(flag, addr)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return &endpoint.HTTP{Name: name, Socket: socket}, nil
}

func (n *Node) bindAdminSocket() (err error) {
	o := n.options
	socket := o.sockets[adminSocketKey]
	if socket == nil {
		socket, err = o.Dir.Listen()
	}
	if err != nil {
		return fmt.Errorf("cannot open the admin socket: %w", err)
	}
	delete(o.sockets, adminSocketKey)
	n.sockets[adminSocketKey] = socket
	n.adminSocket = &endpoint.HTTP{Name: "admin", Socket: o.Dir.Own(socket)}
	return nil
}

// copySockets duplicates the node's listening sockets, so that clients queue on them after it has stopped.
func (n *Node) copySockets() (handover.Sockets, error) {
	copies := handover.Sockets{}
	for key, socket := range n.sockets {
		copied, err := handover.Copy(socket)
		if err != nil {
			copies.Close()
			return nil, err
		}
		copies[key] = copied
	}
	return copies, nil
}
