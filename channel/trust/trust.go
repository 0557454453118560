// Package trust judges the peer of an open TLS connection again, after the
// authorities have changed. Listeners use it for clients, and clients for hosts.
package trust

import (
	"crypto/x509"
	"time"
)

// Verify returns why none of roots vouches for a peer's certificates, or nil. Nil
// roots are the system's. The chain begins with the peer's own certificate, whose
// expiry since the handshake does not count: the change did not cause that.
func Verify(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage) error {
	leaf := chain[0]
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if time.Now().After(leaf.NotAfter) {
		options.CurrentTime = leaf.NotAfter
	}
	_, err := leaf.Verify(options)
	return err
}
