package tlsmgr

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func trustedIn(t *testing.T, dir string) *x509.CertPool {
	certFile := filepath.Join(dir, "tls", "self-signed.pem")
	data, err := os.ReadFile(certFile)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(data)
	return roots
}

// verifyLocal returns the certificate that dir serves for a name, and whether roots vouch for it.
func verifyLocal(t *testing.T, dir, name string, roots *x509.CertPool) (*x509.Certificate, error) {
	cert, err := ByLocalName(mustSelfSigned(t, dir))(&tls.ClientHelloInfo{ServerName: name})
	check(t, err)
	leaf, err := x509.ParseCertificate(cert.Certificate[0])
	check(t, err)
	_, err = leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name})
	return leaf, err
}

func TestALocalNameGetsACertificateThatSpellsItOut(t *testing.T) {
	dir := t.TempDir()
	base := mustSelfSigned(t, dir).Leaf
	roots := trustedIn(t, dir)
	for _, name := range []string{"shop.localhost", "my-shop.eu.localhost", "my_shop.localhost", "irc.moo.local.thanks.computer"} {
		leaf, err := verifyLocal(t, dir, name, roots)
		if err != nil || !slices.Equal(leaf.DNSNames, []string{name}) {
			t.Errorf("%s got %v: %v", name, leaf.DNSNames, err)
		}
	}
	for _, name := range []string{"", "localhost", "a.local.thanks.computer", "shop.test", "notlocalhost", "a..localhost", "*.localhost", "é.localhost"} {
		leaf, _ := verifyLocal(t, dir, name, roots)
		if !leaf.Equal(base) {
			t.Errorf("%q got a certificate for %v", name, leaf.DNSNames)
		}
	}
}

func TestTheLocalCAVouchesForNothingElse(t *testing.T) {
	dir := t.TempDir()
	cert := mustSelfSigned(t, dir)
	key := cert.PrivateKey.(crypto.Signer)
	for _, name := range []string{"shop.test", "192.0.2.1", "2001:db8::1"} {
		template := serverTemplate(time.Now().Add(-time.Hour), time.Now().Add(time.Hour), name)
		if ip := net.ParseIP(name); ip != nil {
			template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
		}
		der, err := x509.CreateCertificate(rand.Reader, template, localCA(cert), key.Public(), key)
		check(t, err)
		leaf, err := x509.ParseCertificate(der)
		check(t, err)
		_, err = leaf.Verify(x509.VerifyOptions{Roots: trustedIn(t, dir), DNSName: name})
		wantError(t, err, "not authorized to sign for this name")
	}
}

func TestAFileWithoutTheCAIsKept(t *testing.T) {
	dir := t.TempDir()
	certFile := filepath.Join(dir, "tls", "self-signed.pem")
	write(t, certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mustSelfSigned(t, dir).Leaf.Raw}))
	copied := trustedIn(t, dir)
	_, err := verifyLocal(t, dir, "shop.localhost", copied)
	check(t, err)
}
