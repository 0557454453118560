package dev

import (
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/route"
)

const (
	lineInlet = "_tcp"
	echoInlet = "_echo"

	// The plain listener has the name that a bare address gets from txco serve.
	plainListener = "default"
	tlsListener   = "tls"
	echoListener  = "echo"
)

// ParseAddr reads "PORT", ":PORT" or "HOST:PORT", where HOST must be loopback.
func ParseAddr(s string) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		host, port = "", s
	}
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	addr, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	if err != nil || !addr.Addr().IsLoopback() || addr.Addr().Zone() != "" {
		return addr, fmt.Errorf("%q is not a loopback address such as 127.0.0.1:5050; only `txco serve` listens on others", s)
	}
	return addr, nil
}

// plan is what a node cannot change once it has started.
type plan struct {
	stack   string   // where the plain port leads; "" is nowhere
	further []string // the other line inlets, each with a port of its own
	echo    bool     // whether there is an echo port
}

// next returns the plan for stacks. It keeps what still works, since a new
// plan costs the open connections.
func (p plan) next(stacks []string, chosen string) plan {
	lines := withInlet(stacks, lineInlet)
	switch {
	case chosen != "":
		p.stack = chosen
	case len(lines) == 1:
		p.stack = lines[0]
	}
	p.echo = p.echo || withInlet(stacks, echoInlet) != nil
	p.further = slices.Clone(p.further)
	for _, stack := range lines {
		if stack != p.stack && !slices.Contains(p.further, stack) {
			p.further = append(p.further, stack)
		}
	}
	return p
}

func (p plan) equal(other plan) bool {
	return p.stack == other.stack && p.echo == other.echo && slices.Equal(p.further, other.further)
}

// furtherListener names the listener of a plan's i'th further inlet.
func furtherListener(i int) string { return fmt.Sprint("inlet", i+1) }

// routes returns where each plain listener leads.
func (p plan) routes() map[string]route.Target {
	routes := map[string]route.Target{}
	if p.stack != "" {
		routes[plainListener] = target(p.stack)
	}
	for i, stack := range p.further {
		routes[furtherListener(i)] = target(stack)
	}
	return routes
}

// furtherAddr returns the i'th port after the plain one, or port 0 if that is not free.
func furtherAddr(plain netip.AddrPort, i int) netip.AddrPort {
	if plain.Port() == 0 {
		return plain
	}
	addr := netip.AddrPortFrom(plain.Addr(), plain.Port()+uint16(i)+1)
	probe, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return netip.AddrPortFrom(plain.Addr(), 0)
	}
	defer probe.Close()
	return addr
}

func withInlet(stacks []string, inlet string) (found []string) {
	for _, stack := range stacks {
		if strings.HasSuffix(stack, "/"+inlet) {
			found = append(found, stack)
		}
	}
	return found
}

func (p plan) specs(o Options, further []netip.AddrPort) ([]listener.Spec, error) {
	entries := []string{
		fmt.Sprintf("%s=%s;self-signed;starttls", plainListener, o.Addr),
		fmt.Sprintf("%s=%s;self-signed", tlsListener, o.TLSAddr),
	}
	if p.echo {
		entries = append(entries, fmt.Sprintf("%s=%s;self-signed;handler=echo", echoListener, o.EchoAddr))
	}
	for i, addr := range further {
		entries = append(entries, fmt.Sprintf("%s=%s;self-signed;starttls", furtherListener(i), addr))
	}
	return listener.ParseSpecs(entries)
}

// hostname names a stack under .localhost: "eu/my_shop" is my-shop.eu.localhost.
func hostname(stack string) string {
	labels := strings.Split(strings.ToLower(strings.ReplaceAll(stack, "_", "-")), "/")
	for i, label := range labels {
		labels[i] = strings.Trim(label, "-")
	}
	slices.Reverse(labels)
	return strings.Join(labels, ".") + ".localhost"
}

// directions lists the commands that reach each inlet. hosts holds the stack
// that each hostname is bound to.
func (p plan) directions(o Options, further []netip.AddrPort, stacks []string, hosts map[string]string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	fmt.Fprint(w, "\nConnect with:\n\n")
	if slices.Contains(stacks, p.stack) {
		fmt.Fprintf(w, "  nc %s %d\t# %s\n", o.Addr.Addr(), o.Addr.Port(), plain.Line(p.stack))
	} else {
		fmt.Fprintf(w, "  # %s leads nowhere: it needs a single _tcp inlet, or --stack\n", o.Addr)
	}
	for i, stack := range p.further {
		if slices.Contains(stacks, stack) {
			fmt.Fprintf(w, "  nc %s %d\t# %s\n", further[i].Addr(), further[i].Port(), plain.Line(stack))
		}
	}
	for _, door := range []struct {
		inlet string
		addr  netip.AddrPort
	}{{lineInlet, o.TLSAddr}, {echoInlet, o.EchoAddr}} {
		for _, stack := range withInlet(stacks, door.inlet) {
			if host := hostname(path.Dir(stack)); hosts[host] == path.Dir(stack) {
				fmt.Fprintf(w, "  openssl s_client -quiet -connect %s -servername %s\t# %s\n", door.addr, host, stack)
			}
		}
	}
	_ = w.Flush()
	return b.String()
}
