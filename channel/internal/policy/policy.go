// Package policy owns where a host may connect on a client's behalf: the allow
// list's grammar, and dialing under it.
package policy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

// ErrDenied reports a destination outside the list.
var ErrDenied = errors.New("not in the allow list")

// List is the destinations that are allowed.
type List []entry

// entry has either a network or a name.
type entry struct {
	network   netip.Prefix
	name      string
	low, high uint16
}

var (
	loopback    = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	namePattern = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z0-9_-]*[a-z_][a-z0-9_-]*$`)
)

// Parse reads entries of the form host[:port[-port]], separated by commas or white
// space. A host is localhost, a name, an address or a network; IPv6 with ports
// goes in brackets.
func Parse(values []string) (List, error) {
	var list List
	for text := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(values, " "), ",", " ")) {
		e, err := parseEntry(text)
		if err != nil {
			return nil, fmt.Errorf("allow list entry %q: %w", text, err)
		}
		if e.name != "localhost" {
			list = append(list, e)
			continue
		}
		for _, network := range loopback {
			list = append(list, entry{network: network, low: e.low, high: e.high})
		}
	}
	return list, nil
}

func parseEntry(text string) (entry, error) {
	e, host := entry{low: 1, high: 65535}, text
	if h, ports, err := net.SplitHostPort(text); err == nil {
		e.low, e.high, err = parsePorts(ports)
		if err != nil {
			return e, err
		}
		host = h
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		host = text[1 : len(text)-1]
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		e.network = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
	} else if network, err := netip.ParsePrefix(host); err == nil && !network.Addr().Is4In6() {
		e.network = network
	} else if name := canonical(host); namePattern.MatchString(name) {
		e.name = name
	} else {
		return e, errors.New("write a name, an address or a network, such as db.internal:5432, 10.1.0.0/16 or [fd00::/8]:8000-8100")
	}
	return e, nil
}

func parsePorts(text string) (low, high uint16, err error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	from, fromErr := strconv.ParseUint(first, 10, 16)
	to, toErr := strconv.ParseUint(last, 10, 16)
	if fromErr != nil || toErr != nil || from == 0 || from > to {
		return 0, 0, errors.New("ports are 1 to 65535, one alone or a range such as 8000-8100")
	}
	return uint16(from), uint16(to), nil
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func (e entry) hasPort(port uint16) bool { return e.low <= port && port <= e.high }

// Allows judges one address that host has resolved to.
func (l List) Allows(host string, to netip.AddrPort) bool {
	addr := to.Addr().Unmap().WithZone("")
	if addr.IsUnspecified() || addr.IsMulticast() { // the former is this machine by another name
		return false
	}
	return slices.ContainsFunc(l, func(e entry) bool {
		// Whoever controls a name's DNS must not reach a cloud's metadata service.
		byName := e.name != "" && e.name == canonical(host) && !addr.IsLinkLocalUnicast()
		return e.hasPort(to.Port()) && (byName || e.network.Contains(addr))
	})
}

// Dial resolves host afresh and connects to one of its addresses that is allowed.
// If none is, the error is ErrDenied.
func (l List) Dial(ctx context.Context, host string, port uint16) (net.Conn, error) {
	if !slices.ContainsFunc(l, func(e entry) bool { return e.hasPort(port) }) {
		return nil, ErrDenied
	}
	names := []string{host}
	if name := canonical(host); name == "localhost" || strings.HasSuffix(name, ".localhost") {
		// A hosts file may list only one of the two.
		names = []string{"127.0.0.1", "::1"}
	}
	var allowed, denied atomic.Bool
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !l.Allows(host, to) {
			denied.Store(true)
			return ErrDenied
		}
		allowed.Store(true)
		return nil
	}}
	var failures []string
	for _, name := range names {
		if addr, err := netip.ParseAddr(name); err == nil && !l.Allows(host, netip.AddrPortFrom(addr, port)) {
			denied.Store(true) // without so much as a socket
			continue
		}
		conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(name, strconv.Itoa(int(port))))
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err.Error())
	}
	if denied.Load() && !allowed.Load() {
		return nil, ErrDenied
	}
	return nil, errors.New(strings.Join(failures, "; "))
}
