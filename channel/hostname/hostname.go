// Package hostname judges the host of a host:port that is to be dialed or listened on. Allow
// lists and tenants' hostnames are matched as text, and so have stricter forms of their own.
package hostname

import (
	"net/netip"
	"regexp"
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
