// Package endpoint reads, binds and serves the addresses that a daemon has apart
// from its listeners: those of remote control, metrics, ACME and an AHP host.
package endpoint

import (
	"fmt"
	"net"
	"strings"

	"github.com/txco/txco/channel/hostname"

	"github.com/txco/txco/cmd/internal/systemd"
	"github.com/txco/txco/listener/socket"
)

// Address is where to listen, and how. The zero Address is nowhere.
type Address struct {
	Addr            string // HOST:PORT or systemd:NAME
	TLS, SelfSigned bool   // the second implies the first
}

// Parse reads ADDR[;tls|;self-signed].
func Parse(text string) (a Address, err error) {
	parts := strings.Split(text, ";")
	for _, option := range parts[1:] {
		switch strings.ToLower(option) {
		case "tls":
			a.TLS = true
		case "self-signed":
			a.TLS, a.SelfSigned = true, true
		default:
			return a, fmt.Errorf("unknown option %q in %q: the options are tls and self-signed", option, text)
		}
	}
	a.Addr, err = ParseAddr(parts[0])
	return a, err
}

// ParseAddr reads HOST:PORT or systemd:NAME. An empty HOST, or *, is every interface.
func ParseAddr(text string) (string, error) {
	if strings.Contains(text, ";") {
		return "", fmt.Errorf("%q has an option, but this address takes none: write HOST:PORT", text)
	}
	if name, ok := strings.CutPrefix(text, systemd.Prefix); ok {
		if !hostname.IsName(name) {
			return "", fmt.Errorf("%q is not a socket's name: write systemd:NAME, with the FileDescriptorName= of its unit", name)
		}
		return text, nil
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return "", fmt.Errorf("%q is not an address: write HOST:PORT, such as 127.0.0.1:8765, or :8765 for every interface", text)
	}
	if host == "*" {
		host = ""
	}
	return hostname.ListenAddress(host, port)
}

// Listen binds an address, or takes the socket that systemd has bound.
func Listen(address string) (*net.TCPListener, error) {
	if name, activated := strings.CutPrefix(address, systemd.Prefix); activated {
		return systemd.Socket(name)
	}
	return socket.Listen(address)
}

// IsLoopback reports whether HOST:PORT can be reached from this machine alone.
func IsLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return hostname.IsLoopback(host)
}
