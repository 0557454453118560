package daemon

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
)

const dnsPort = 53

// ParseResolver returns a resolver that asks only the DNS server at IP[:PORT].
func ParseResolver(text string) (*net.Resolver, error) {
	server, err := netip.ParseAddrPort(text)
	if ip, notIP := netip.ParseAddr(strings.Trim(text, "[]")); notIP == nil {
		server, err = netip.AddrPortFrom(ip, dnsPort), nil
	}
	if err != nil || server.Port() == 0 {
		return nil, fmt.Errorf("%q is not a DNS server's address: write IP or IP:PORT, such as 192.0.2.53 or [::1]:5353", text)
	}
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.String())
	}
	return &net.Resolver{PreferGo: true, Dial: dial}, nil
}
