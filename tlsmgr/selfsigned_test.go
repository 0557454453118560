package tlsmgr

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func mustSelfSigned(t *testing.T, dir string) *tls.Certificate {
	t.Helper()
	cert, err := SelfSigned(dir)
	if err != nil {
		t.Fatal(err)
	}
	return cert
}

func TestSelfSignedCoversLocalNamesOnly(t *testing.T) {
	dir := t.TempDir()
	cert := mustSelfSigned(t, dir)
	public, err := os.ReadFile(filepath.Join(dir, "tls", "self-signed.pem"))
	if err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(public, []byte("PRIVATE")) {
		t.Error("the certificate file holds the key")
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(public)
	for name, want := range map[string]bool{
		"localhost": true, "shop.localhost": true, "SHOP.local.thanks.computer": true,
		"127.0.0.1": true, "::1": true, "example.com": false,
	} {
		if _, err := cert.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name}); (err == nil) != want {
			t.Errorf("%s: got error %v, want valid = %t", name, err, want)
		}
	}
	if cert.Leaf.IsCA {
		t.Error("the certificate can sign others")
	}
}

func TestSelfSignedIsKeptUntilNearlyExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		first := mustSelfSigned(t, dir)
		time.Sleep(selfSignedLifetime - renewBefore - day)
		if !mustSelfSigned(t, dir).Leaf.Equal(first.Leaf) {
			t.Error("a good certificate was replaced")
		}
		time.Sleep(2 * day)
		if mustSelfSigned(t, dir).Leaf.Equal(first.Leaf) {
			t.Error("a certificate about to expire was kept")
		}
	})
}

func TestSelfSignedReplacesADamagedPair(t *testing.T) {
	dir := t.TempDir()
	keyFile := filepath.Join(dir, "tls", "self-signed.key")
	first := mustSelfSigned(t, dir)
	if err := replaceFile(keyFile, []byte("cut short"), 0o644); err != nil {
		t.Fatal(err)
	}
	second := mustSelfSigned(t, dir)
	if second.Leaf.Equal(first.Leaf) || !mustSelfSigned(t, dir).Leaf.Equal(second.Leaf) {
		t.Error("the pair was not replaced and stored")
	}
	info, err := os.Stat(keyFile)
	if err != nil {
		t.Fatal(err)
	}
	if perm := info.Mode().Perm(); perm != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the key's mode is %v", perm)
	}
}

func TestSelfSignedNamesThePathItCannotWrite(t *testing.T) {
	blocker := filepath.Join(t.TempDir(), "tls")
	if err := os.WriteFile(blocker, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := SelfSigned(filepath.Dir(blocker)); err == nil || !strings.Contains(err.Error(), blocker) {
		t.Errorf("got %v", err)
	}
}
