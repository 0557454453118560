package envelope

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// Conn holds the facts that stay the same for a connection's life. It must not
// change once a run has read it.
type Conn struct {
	ID              string
	Listener, Inlet string
	Client, Local   netip.AddrPort

	Host               string // the canonical form of SNI
	TLS                bool
	SNI, ALPN, Version string
	Certificate        *x509.Certificate // the client's, or nil

	// The route. Tenant is empty until there is one.
	Tenant, Stack, Ingress string
	HostnameVerified       bool

	tree atomic.Pointer[value.Value] // built when first read: most connections never need it
}

func (c *Conn) facts() value.Value {
	if tree := c.tree.Load(); tree != nil {
		return *tree
	}
	tree := c.buildFacts()
	c.tree.Store(&tree)
	return tree
}

func (c *Conn) buildFacts() (tree value.Value) {
	set := func(name string, v value.Value) {
		if v.Exists() {
			tree = tree.With(nil, value.SplitPath(name), v)
		}
	}
	if c.Client.IsValid() {
		set("client.ip", value.NewString(c.Client.Addr().String()))
		set("tcp.remote.port", value.NewInt(int64(c.Client.Port())))
	}
	if c.Local.IsValid() {
		set("tcp.local.ip", value.NewString(c.Local.Addr().String()))
		set("tcp.local.port", value.NewInt(int64(c.Local.Port())))
	}
	set("tcp.listener", observed(c.Listener))
	set("tcp.inlet", observed(c.Inlet))
	set("tcp.host", observed(c.Host))
	set("tcp.tls.enabled", value.NewBool(c.TLS))
	set("tcp.tls.sni", observed(c.SNI))
	set("tcp.tls.alpn", observed(c.ALPN))
	set("tcp.tls.version", observed(c.Version))
	if cert := c.Certificate; cert != nil {
		fingerprint := sha256.Sum256(cert.Raw)
		set("tcp.tls.client.subject", value.NewString(cert.Subject.String()))
		set("tcp.tls.client.sans", alternativeNames(cert))
		set("tcp.tls.client.fingerprint", value.NewString(hex.EncodeToString(fingerprint[:])))
	}
	if c.Tenant != "" {
		set("tenant", value.NewString(c.Tenant))
		set("stack", value.NewString(c.Stack))
		set("ingress", value.NewString(c.Ingress))
		set("hostname_verified", value.NewBool(c.HostnameVerified))
	}
	return tree
}

func alternativeNames(cert *x509.Certificate) value.Value {
	var names []value.Value
	for _, name := range slices.Concat(cert.DNSNames, cert.EmailAddresses) {
		names = append(names, value.NewString(name))
	}
	for _, ip := range cert.IPAddresses {
		names = append(names, value.NewString(ip.String()))
	}
	for _, uri := range cert.URIs {
		names = append(names, value.NewString(uri.String()))
	}
	return value.NewArray(names...)
}
