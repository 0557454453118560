// Package tlsmgr owns the certificates that listeners serve.
package tlsmgr

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	day = 24 * time.Hour

	selfSignedName     = "txco development"
	selfSignedLifetime = 365 * day
	// renewBefore is the life that a stored certificate must have left to be reused.
	renewBefore = 30 * day
)

// SelfSigned returns the development certificate of the data directory dir. It
// covers the loopback addresses, localhost, *.localhost and
// *.local.thanks.computer. Serve it through ByLocalName, since many clients
// refuse *.localhost.
//
// The certificate is tls/self-signed.pem, for clients to trust, and its key is
// tls/self-signed.key. A pair that is missing, damaged or about to expire is
// replaced.
func SelfSigned(dir string) (*tls.Certificate, error) {
	certFile, keyFile := filepath.Join(dir, "tls", "self-signed.pem"), filepath.Join(dir, "tls", "self-signed.key")
	cert, err := tls.LoadX509KeyPair(certFile, keyFile)
	if now := time.Now(); err != nil || now.Before(cert.Leaf.NotBefore) || now.Add(renewBefore).After(cert.Leaf.NotAfter) {
		// A pair that is merely someone else's to read is not ours to replace.
		if !errors.Is(err, fs.ErrPermission) {
			cert, err = mint(certFile, keyFile)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("self-signed certificate: %w", err)
	}
	return &cert, nil
}

func mint(certFile, keyFile string) (tls.Certificate, error) {
	certPEM, keyPEM, err := newSelfSigned()
	if err != nil {
		return tls.Certificate{}, err
	}
	if err := os.MkdirAll(filepath.Dir(certFile), 0o700); err != nil {
		return tls.Certificate{}, err
	}
	if err := replaceFile(keyFile, keyPEM, 0o600); err != nil {
		return tls.Certificate{}, err
	}
	if err := replaceFile(certFile, certPEM, 0o644); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certPEM, keyPEM)
}

// newSelfSigned makes the certificate, followed by the CA for local names.
// Trusting both trusts only names and addresses that mean this machine.
func newSelfSigned() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	now := time.Now()
	// It starts an hour ago, for a client whose clock is behind.
	template := serverTemplate(now.Add(-time.Hour), now.Add(selfSignedLifetime), "localhost", "*.localhost", "*.local.thanks.computer")
	template.Subject.CommonName = selfSignedName
	template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	for _, cert := range []*x509.Certificate{template, localCATemplate(template)} {
		der, err := x509.CreateCertificate(rand.Reader, cert, cert, key.Public(), key)
		if err != nil {
			return nil, nil, err
		}
		certPEM = append(certPEM, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return certPEM, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), nil
}

func serverTemplate(notBefore, notAfter time.Time, names ...string) *x509.Certificate {
	return &x509.Certificate{
		// Clients look for a trusted certificate by subject, so each kind has its own.
		Subject:               pkix.Name{CommonName: "txco local name"},
		NotBefore:             notBefore,
		NotAfter:              notAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		DNSNames:              names,
	}
}

// replaceFile writes a new file, since an old one would keep its permissions.
func replaceFile(name string, data []byte, perm fs.FileMode) error {
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(name, data, perm)
}
