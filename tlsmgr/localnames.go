package tlsmgr

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"regexp"
	"strings"
)

// OpenSSL takes no wildcard straight below a top-level name, and no wildcard
// covers two labels. So self-signed.pem also holds a CA, limited to local names,
// which signs a certificate for each such name as a client asks for it.
const localCAName = "txco development CA"

// needsOwnCertificate matches the local names that the wildcards do not serve.
var needsOwnCertificate = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)+(localhost|[a-z0-9_-]{1,63}\.local\.thanks\.computer)$`)

const maxNameBytes = 253

// localCATemplate describes a CA with the lifetime of cert.
func localCATemplate(cert *x509.Certificate) *x509.Certificate {
	return &x509.Certificate{
		Subject:                     pkix.Name{CommonName: localCAName},
		NotBefore:                   cert.NotBefore,
		NotAfter:                    cert.NotAfter,
		KeyUsage:                    x509.KeyUsageCertSign,
		ExtKeyUsage:                 []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid:       true,
		IsCA:                        true,
		MaxPathLenZero:              true,
		PermittedDNSDomainsCritical: true,
		PermittedDNSDomains:         []string{"localhost", "local.thanks.computer"},
		ExcludedIPRanges: []*net.IPNet{
			{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)},
			{IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)},
		},
	}
}

// localCA returns the CA that follows a development certificate, or nil.
func localCA(cert *tls.Certificate) *x509.Certificate {
	if len(cert.Certificate) != 2 {
		return nil
	}
	ca, err := x509.ParseCertificate(cert.Certificate[1])
	if err != nil || ca.Subject.CommonName != localCAName {
		return nil
	}
	return ca
}

// ByLocalName returns a function that suits tls.Config.GetCertificate. It serves
// a certificate that SelfSigned returned, except that a name such as
// shop.localhost gets one of its own, signed by the CA in self-signed.pem. A
// certificate that has no such CA is served for every name.
func ByLocalName(selfSigned *tls.Certificate) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	base, ca := *selfSigned, localCA(selfSigned)
	key, signs := base.PrivateKey.(crypto.Signer)
	if ca != nil {
		base.Certificate = base.Certificate[:1]
	}
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		name := strings.ToLower(hello.ServerName)
		if ca == nil || !signs || len(name) > maxNameBytes || !needsOwnCertificate.MatchString(name) {
			return &base, nil
		}
		// Signing costs about what the handshake does, and a cache would need a bound.
		template := serverTemplate(ca.NotBefore, ca.NotAfter, name)
		der, err := x509.CreateCertificate(rand.Reader, template, ca, key.Public(), key)
		if err != nil {
			return nil, fmt.Errorf("self-signed certificate for %s: %w", name, err)
		}
		return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
	}
}
