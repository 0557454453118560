package socket

import "net/netip"

// Peer returns what a cap for each client counts by: an IPv4 address, or an IPv6 /64,
// all of which one client usually has.
func Peer(addr netip.Addr) netip.Prefix {
	const subnetBits = 64
	addr = addr.Unmap()
	peer, _ := addr.Prefix(min(addr.BitLen(), subnetBits)) // which is in range
	return peer
}
