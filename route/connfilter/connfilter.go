// Package connfilter picks out connections by name, id and client, in the same way for
// listings, errors and traces.
package connfilter

import (
	"fmt"
	"net/netip"
	"strings"
)

// MaxNameBytes is the longest that a connection's name may be.
const MaxNameBytes = 128

// Filter matches the connections that agree with each field that is set. The zero Filter matches all.
type Filter struct {
	Name   string // as rules gave it with @tcp.res.name
	Conn   string // the connection's id
	Client Client
}

// IsZero reports whether the Filter matches every connection.
func (f Filter) IsZero() bool { return f == Filter{} }

// Matches reports whether a connection passes the Filter.
func (f *Filter) Matches(name, conn string, client netip.AddrPort) bool {
	return (f.Name == "" || f.Name == name) && (f.Conn == "" || f.Conn == conn) && f.Client.matches(client)
}

// Parse returns the Filter for what a user has typed. An empty text sets nothing.
func Parse(name, conn, client string) (Filter, error) {
	if len(name) > MaxNameBytes {
		return Filter{}, fmt.Errorf("the name has %d bytes, and no connection's has more than %d", len(name), MaxNameBytes)
	}
	if strings.Trim(conn, "0123456789abcdefABCDEF") != "" {
		return Filter{}, fmt.Errorf("%.40q is not a connection's id, such as 5f0c1e2a9b3d4c01; txco conns lists them", conn)
	}
	parsed, err := parseClient(client)
	return Filter{Name: name, Conn: strings.ToLower(conn), Client: parsed}, err
}

// String describes the Filter to a person, as in `name "d7", client 192.0.2.1`.
func (f Filter) String() string {
	var parts []string
	if f.Name != "" {
		parts = append(parts, fmt.Sprintf("name %q", f.Name))
	}
	if f.Conn != "" {
		parts = append(parts, "conn "+f.Conn)
	}
	if client := f.Client.String(); client != "" {
		parts = append(parts, "client "+client)
	}
	return strings.Join(parts, ", ")
}

// Client is an address, and perhaps a port. The zero Client matches all.
type Client struct {
	addr netip.Addr
	port uint16 // 0 is any
}

func parseClient(text string) (Client, error) {
	if text == "" {
		return Client{}, nil
	}
	if both, err := netip.ParseAddrPort(text); err == nil {
		return Client{canonical(both.Addr()), both.Port()}, nil
	}
	addr, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"))
	if err != nil {
		return Client{}, fmt.Errorf("%.60q is not a client's address; write one such as 192.0.2.1, 192.0.2.1:4711 or [2001:db8::1]:4711", text)
	}
	return Client{addr: canonical(addr)}, nil
}

func canonical(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

func (c *Client) matches(client netip.AddrPort) bool {
	return !c.addr.IsValid() || c.addr == canonical(client.Addr()) && (c.port == 0 || c.port == client.Port())
}

// String returns the Client as Parse takes it.
func (c Client) String() string {
	switch {
	case !c.addr.IsValid():
		return ""
	case c.port == 0:
		return c.addr.String()
	}
	return netip.AddrPortFrom(c.addr, c.port).String()
}
