package trust

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"
)

type identity struct {
	certificate *x509.Certificate
	key         ed25519.PrivateKey
}

// issue makes a certificate that lasts so long from now. With no issuer it signs itself.
func issue(t *testing.T, name string, issuer *identity, lasts time.Duration) *identity {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(lasts), IsCA: true, BasicConstraintsValid: true}
	if issuer == nil {
		issuer = &identity{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, public, issuer.key)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return &identity{certificate, key}
}

func TestOnlyTheAuthorityDecides(t *testing.T) {
	kept, removed := issue(t, "kept", nil, time.Hour), issue(t, "removed", nil, time.Hour)
	roots := x509.NewCertPool()
	roots.AddCert(kept.certificate)
	for _, root := range []*identity{kept, removed} {
		intermediate := issue(t, "intermediate", root, time.Hour)
		for _, lasts := range []time.Duration{time.Hour, -time.Hour} {
			chain := []*x509.Certificate{issue(t, "device", intermediate, lasts).certificate, intermediate.certificate}
			if err := Verify(chain, roots, x509.ExtKeyUsageClientAuth); (err == nil) != (root == kept) {
				t.Errorf("under %s, lasting %v: got %v", root.certificate.Subject, lasts, err)
			}
		}
	}
}
