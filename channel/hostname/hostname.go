// Package hostname judges a host:port that is to be dialed or listened on. Allow
// lists and tenants' hostnames are matched as text, and so have stricter forms of their own.
package hostname

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

var name = regexp.MustCompile(`^[\pL\pM\pN_.-]+$`)

// IsName reports whether s has only what a DNS name may.
func IsName(s string) bool { return utf8.RuneCountInString(s) <= 254 && name.MatchString(s) }

// Valid reports whether host is an IP address, without brackets, or a name.
func Valid(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Zone() == "" || IsName(addr.Zone()) // netip takes any bytes for a zone
	}
	return IsName(host)
}

// IsLoopback reports whether host can only be this machine. That leaves out *.localhost, which
// DNS or a proxy may send anywhere.
func IsLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || addr.IsLoopback()
}

// ListenAddress checks and joins the parts of an address to listen on. An empty host is every
// interface, and port 0 is any port.
func ListenAddress(host, port string) (string, error) {
	if host != "" && !Valid(host) {
		return "", fmt.Errorf("%q is not a host: use an IP address or a name, or leave it out for every interface", host)
	}
	return join(host, port, 0)
}

// DialAddress checks and joins the parts of an address to connect to.
func DialAddress(host, port string) (string, error) {
	if !Valid(host) {
		return "", fmt.Errorf("%q is not a host: use a name or an IP address", host)
	}
	return join(host, port, 1)
}

func join(host, port string, least uint16) (string, error) {
	n, err := ParsePort(port, least)
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(host, strconv.Itoa(int(n))), nil
}

// ParsePort reads a port's number, which must be least or more.
func ParsePort(text string, least uint16) (uint16, error) {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || uint16(n) < least {
		return 0, fmt.Errorf("%q is not a port: use a number from %d to 65535", text, least)
	}
	return uint16(n), nil
}
