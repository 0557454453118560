// Package egress owns where a dial that a tenant can steer may go. It judges the
// address that is actually dialled, so names, redirects and other spellings of an
// address are all held to the same rule.
package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/txco/txco/route/held"
)

// ErrDenied matches every refusal. The text of one names the flag to change, and
// never the address, which a tenant may not have known.
var ErrDenied = errors.New("refused by the egress policy")

// Options configures a Policy. The zero value allows public addresses only.
type Options struct {
	// Open allows every address that is not denied.
	Open bool
	// Loopback allows this machine's loopback addresses.
	Loopback bool
	// Allow and Deny hold entries of the form [tenant=]CIDR[:port], separated by
	// commas or white space. Deny wins.
	Allow, Deny []string
}

// Policy is safe for concurrent use.
type Policy struct {
	open, loopback bool
	fixed          lists
	file           atomic.Pointer[lists] // nil if there is none

	mu  sync.RWMutex
	own []netip.AddrPort
}

// New returns the Policy that options describe.
func New(options Options) (*Policy, error) {
	allow, allowErr := parseEntries(options.Allow)
	deny, denyErr := parseEntries(options.Deny)
	if err := errors.Join(allowErr, denyErr); err != nil {
		return nil, err
	}
	return &Policy{open: options.Open, loopback: options.Loopback, fixed: lists{allow, deny}}, nil
}

// Reserve refuses, whatever else is allowed, an address that this node listens on.
// Otherwise a tenant could loop, or forge an edge's header.
func (p *Policy) Reserve(own netip.AddrPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.own = append(p.own, netip.AddrPortFrom(plain(own.Addr()), own.Port()))
}

// Check returns why tenant may not connect to an address, or nil.
func (p *Policy) Check(tenant string, to netip.AddrPort) error {
	addr := plain(to.Addr())
	listed := func(e entry) bool {
		return (e.tenant == "" || e.tenant == tenant) && (e.port == 0 || e.port == to.Port()) &&
			(e.network.Contains(addr) || e.network.Contains(translated(addr)))
	}
	file := p.file.Load()
	switch {
	case !addr.IsValid() || addr.IsUnspecified():
		return fmt.Errorf("%w: the address is unspecified", ErrDenied)
	case p.isOwn(addr, to.Port()):
		return fmt.Errorf("%w: this node listens there", ErrDenied)
	case slices.ContainsFunc(p.fixed.deny, listed):
		return fmt.Errorf("%w: the address is in --egress-deny-cidrs", ErrDenied)
	case file != nil && slices.ContainsFunc(file.deny, listed):
		return fmt.Errorf("%w: the address is denied in --egress-file", ErrDenied)
	case p.open, p.loopback && addr.IsLoopback(), isPublic(addr), slices.ContainsFunc(p.fixed.allow, listed):
		return nil
	case file == nil:
		return fmt.Errorf("%w: the address is not public, and not in --egress-allow-cidrs", ErrDenied)
	case slices.ContainsFunc(file.allow, listed):
		return nil
	}
	return fmt.Errorf("%w: the address is not public, and not in --egress-allow-cidrs or --egress-file", ErrDenied)
}

// Dial connects to host:port over TCP on a tenant's behalf.
func (p *Policy) Dial(ctx context.Context, tenant, address string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(_, resolved string, socket syscall.RawConn) error {
		to, _ := netip.ParseAddrPort(resolved) // Check refuses the zero address
		return cmp.Or(p.Check(tenant, to), held.CheckDial(socket))
	}}
	return dialer.DialContext(ctx, "tcp", address)
}

func (p *Policy) isOwn(addr netip.Addr, port uint16) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return slices.ContainsFunc(p.own, func(own netip.AddrPort) bool {
		return own.Port() == port && (own.Addr() == addr || own.Addr().IsUnspecified() && isLocal(addr))
	})
}

// isLocal reports whether addr may belong to this machine.
func isLocal(addr netip.Addr) bool {
	if addr.IsLoopback() {
		return true
	}
	assigned, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(assigned, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}

func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

type entry struct {
	tenant  string // "" for all
	network netip.Prefix
	port    uint16 // 0 for all
}

func parseEntries(values []string) (entries []entry, _ error) {
	for text := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(values, " "), ",", " ")) {
		e, ok := parseEntry(text)
		if !ok {
			return nil, fmt.Errorf("egress entry %.80q: write [tenant=]CIDR[:port], such as 10.1.0.0/16, acme=10.1.2.3/32:5432 or fd00::/8:443", text)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func parseEntry(text string) (e entry, ok bool) {
	if tenant, rest, found := strings.Cut(text, "="); found {
		e.tenant, text = strings.ToLower(tenant), rest
		if tenant == "" {
			return e, false
		}
	}
	// A colon after the prefix length, a bracket or an IPv4 address starts the port.
	if i := strings.LastIndexByte(text, ':'); i > 0 && (strings.ContainsAny(text[:i], "/]") || strings.Count(text, ":") == 1) {
		port, err := strconv.ParseUint(text[i+1:], 10, 16)
		if err != nil || port == 0 {
			return e, false
		}
		e.port, text = uint16(port), text[:i]
	}
	text = strings.NewReplacer("[", "", "]", "").Replace(text)
	if addr, err := netip.ParseAddr(text); err == nil {
		e.network = netip.PrefixFrom(plain(addr), plain(addr).BitLen())
	} else if network, err := netip.ParsePrefix(text); err == nil {
		e.network = network
	}
	if e.network.Addr().Is4In6() {
		e.network = netip.PrefixFrom(e.network.Addr().Unmap(), e.network.Bits()-96)
	}
	return e, e.network.IsValid()
}
