package envelope

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"

	"github.com/txco/txco/route/internal/value"
)

// Conn holds the facts that stay the same for a connection's life, or from its STARTTLS.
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
}

// AppendRunID appends the id of a connection's seq'th run.
func AppendRunID(dst []byte, connID string, seq uint64) []byte {
	return strconv.AppendUint(append(append(dst, connID...), '-'), seq, 10)
}

// observed returns s, or missing if it is empty.
func observed(s string) value.Value {
	if s == "" {
		return value.Value{}
	}
	return value.NewString(s)
}

func (e *Envelope) ip(addr netip.AddrPort) value.Value {
	if !addr.IsValid() {
		return value.Value{}
	}
	return e.Arena.String(addr.Addr().AppendTo(e.Arena.Buffer(64)))
}

func port(addr netip.AddrPort) value.Value {
	if !addr.IsValid() {
		return value.Value{}
	}
	return value.NewInt(int64(addr.Port()))
}

func (e *Envelope) hostnameVerified() value.Value {
	if e.Conn.Tenant == "" {
		return value.Value{}
	}
	return value.NewBool(e.Conn.HostnameVerified)
}

// certified makes a fact of the client's certificate, which is missing without one.
func certified(get func(*x509.Certificate) value.Value) fact {
	return func(e *Envelope) value.Value {
		if cert := e.Conn.Certificate; cert != nil {
			e.Arena.Charge(len(cert.Raw))
			return get(cert)
		}
		return value.Value{}
	}
}

func subject(cert *x509.Certificate) value.Value { return value.NewString(cert.Subject.String()) }

func fingerprint(cert *x509.Certificate) value.Value {
	sum := sha256.Sum256(cert.Raw)
	return value.NewString(hex.EncodeToString(sum[:]))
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
