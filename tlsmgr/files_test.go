package tlsmgr

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

type pemPair struct{ cert, key []byte }

func mintFor(t *testing.T, names ...string) pemPair {
	return mintUntil(t, time.Now().Add(day), names...)
}

func mintUntil(t *testing.T, notAfter time.Time, names ...string) pemPair {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	return mintWith(t, key, notAfter, names...)
}

func mintWith(t *testing.T, key crypto.Signer, notAfter time.Time, names ...string) pemPair {
	template := &x509.Certificate{DNSNames: names, NotAfter: notAfter}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	return pemPair{
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
}

func write(t *testing.T, name string, data []byte) {
	t.Helper()
	check(t, os.WriteFile(name, data, 0o600))
}

func pairIn(dir string) Pair {
	return Pair{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
}

func writePair(t *testing.T, dir string, p pemPair) Pair {
	pair := pairIn(dir)
	write(t, pair.CertFile, p.cert)
	write(t, pair.KeyFile, p.key)
	return pair
}

func fromFiles(t *testing.T, pairs ...Pair) (*Manager, *observer.ObservedLogs) {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	m, err := New(Options{Files: pairs, Logger: zap.New(core)})
	check(t, err)
	return m, logs
}

func fromPEM(t *testing.T, all ...pemPair) (*Manager, *observer.ObservedLogs) {
	t.Helper()
	var pairs []Pair
	for _, p := range all {
		pairs = append(pairs, writePair(t, t.TempDir(), p))
	}
	return fromFiles(t, pairs...)
}

func choose(t *testing.T, m *Manager, name string) *x509.Certificate {
	t.Helper()
	cert, err := m.GetCertificate(&tls.ClientHelloInfo{
		ServerName:        name,
		SupportedVersions: []uint16{tls.VersionTLS13},
		SignatureSchemes:  []tls.SignatureScheme{tls.ECDSAWithP256AndSHA256},
	})
	check(t, err)
	return cert.Leaf
}

// wantServed knows a certificate by its first name.
func wantServed(t *testing.T, m *Manager, name, want string) {
	t.Helper()
	if got := choose(t, m, name).DNSNames[0]; got != want {
		t.Errorf("%q got the certificate of %s, want %s", name, got, want)
	}
}

func TestFilesAreChosenByName(t *testing.T) {
	_, edKey, err := ed25519.GenerateKey(nil)
	check(t, err)
	m, logs := fromPEM(t,
		mintFor(t, "first.test"),
		mintFor(t, "*.Shop.test"),
		mintFor(t, "API.shop.test", "alias.test"),
		mintUntil(t, time.Now().Add(-day), "old.shop.test", "old.test"),
		mintWith(t, edKey, time.Now().Add(day), "ed.shop.test"),
	)
	for name, want := range map[string]string{
		"":              "first.test",
		"unknown.test":  "first.test",
		"shop.test":     "first.test",
		"a.b.shop.test": "first.test",
		"WWW.shop.test": "*.Shop.test",
		"api.SHOP.test": "API.shop.test",
		"alias.test":    "API.shop.test",
		"old.test":      "old.shop.test",
		"old.shop.test": "*.Shop.test", // its own has expired
		"ed.shop.test":  "*.Shop.test", // the client cannot use its own
	} {
		wantServed(t, m, name, want)
	}
	if logs.FilterMessage("certificate has expired").Len() != 1 {
		t.Errorf("the log has %v", logs.All())
	}
}

func TestFileExpiries(t *testing.T) {
	soon := time.Now().Add(day).Truncate(time.Second).UTC()
	later := soon.Add(day)
	m, _ := fromPEM(t, mintUntil(t, later), mintUntil(t, later, "b.test", "A.test"), mintUntil(t, soon, "b.test"))
	want := []Expiry{{"(default)", "file", later}, {"a.test", "file", later}, {"b.test", "file", soon}}
	if got := m.Expiries(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOneFileFromAWindowsEditor(t *testing.T) {
	p := mintFor(t, "shop.test")
	name := filepath.Join(t.TempDir(), "both.pem")
	write(t, name, bytes.ReplaceAll(slices.Concat([]byte("\ufeff"), p.cert, p.key), []byte("\n"), []byte("\r\n")))
	m, _ := fromFiles(t, Pair{name, name})
	wantServed(t, m, "shop.test", "shop.test")
}

func TestFilesThatWereJoinedMayEachHaveAByteOrderMark(t *testing.T) {
	p, mark := mintFor(t, "shop.test"), []byte("\ufeff")
	name := filepath.Join(t.TempDir(), "both.pem")
	write(t, name, slices.Concat(mark, p.cert, mark, p.key))
	m, _ := fromFiles(t, Pair{name, name})
	wantServed(t, m, "shop.test", "shop.test")
}

func TestNewRefusesBadFiles(t *testing.T) {
	a, b := mintFor(t, "a.test"), mintFor(t, "b.test")
	for want, pairs := range map[string][]Pair{
		"no source":          nil,
		"go together":        {{CertFile: "cert.pem"}},
		"cert.pem":           {pairIn(t.TempDir())},
		"does not match":     {writePair(t, t.TempDir(), pemPair{a.cert, b.key})},
		"have been switched": {writePair(t, t.TempDir(), pemPair{a.key, a.cert})},
	} {
		if _, err := New(Options{Files: pairs}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// polls lets several polls pass on a bubble's clock.
func polls() {
	time.Sleep(5 * pollInterval)
	synctest.Wait()
}

func TestFilesAreReloaded(t *testing.T) {
	for how, replace := range map[string]func(t *testing.T, live, next string){
		"write": func(t *testing.T, live, _ string) { writePair(t, live, mintFor(t, "new.test")) },
		"rename": func(t *testing.T, live, next string) {
			check(t, os.Rename(pairIn(next).CertFile, pairIn(live).CertFile))
			check(t, os.Rename(pairIn(next).KeyFile, pairIn(live).KeyFile))
		},
		"symlink": func(t *testing.T, live, next string) {
			check(t, os.Symlink(next, live+".tmp"))
			check(t, os.Rename(live+".tmp", live))
		},
	} {
		t.Run(how, func(t *testing.T) {
			if how == "symlink" && runtime.GOOS == "windows" {
				t.Skip("symlinks need privileges")
			}
			synctest.Test(t, func(t *testing.T) {
				live, next := t.TempDir(), t.TempDir()
				writePair(t, live, mintFor(t, "old.test"))
				writePair(t, next, mintFor(t, "new.test"))
				if how == "symlink" {
					link := filepath.Join(t.TempDir(), "live")
					check(t, os.Symlink(live, link))
					live = link
				}
				m, logs := fromFiles(t, writePair(t, t.TempDir(), mintFor(t, "first.test")), pairIn(live))
				run(t, m)
				polls()
				replace(t, live, next)
				polls()
				wantServed(t, m, "new.test", "new.test")
				wantServed(t, m, "old.test", "first.test")
				if logs.Len() != 1 || logs.All()[0].Message != "certificate reloaded" {
					t.Errorf("the log has %v", logs.All())
				}
			})
		})
	}
}

func TestABrokenPairKeepsTheOldOneAndIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pair := writePair(t, t.TempDir(), mintFor(t, "old.test"))
		next := mintFor(t, "new.test")
		m, logs := fromFiles(t, pair)
		run(t, m)
		wantOld := func(cause string) {
			t.Helper()
			polls()
			wantServed(t, m, "", "old.test")
			if got := logs.TakeAll(); len(got) != 1 || !strings.Contains(got[0].ContextMap()["error"].(string), cause) {
				t.Errorf("the log has %v, want one line with %q", got, cause)
			}
		}
		write(t, pair.CertFile, next.cert)
		wantOld("does not match")
		check(t, os.Remove(pair.KeyFile))
		wantOld("key.pem")
		write(t, pair.KeyFile, nil)
		wantOld("PEM data")
		write(t, pair.CertFile, slices.Concat(next.cert, next.cert[:100]))
		write(t, pair.KeyFile, next.key)
		wantOld("cut short")

		write(t, pair.CertFile, next.cert)
		polls()
		wantServed(t, m, "", "new.test")
	})
}
