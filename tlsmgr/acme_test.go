package tlsmgr

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3/acme"
	"go.uber.org/zap"
)

const (
	obtained = "certificate obtained"
	failed   = "certificate order failed"
	quarter  = 90 * day
)

func (w *world) wantOrders(want int32) {
	w.t.Helper()
	if got := w.orders.Load(); got != want {
		w.t.Errorf("the CA got %d orders, want %d", got, want)
	}
}

func TestCertificatesFollowVerifiedNames(t *testing.T) {
	w := newWorld(t, quarter)
	dir := filepath.Join(t.TempDir(), "acme")
	n := w.node(dir, false)
	run(t, n.Manager)
	n.verify("a.shop.test", "b.shop.test")
	n.await(obtained, 2)
	a, b := w.served("A.Shop.TEST"), w.served("b.shop.test")
	want := []Expiry{{"a.shop.test", "acme", a.NotAfter}, {"b.shop.test", "acme", b.NotAfter}}
	if got := n.Expiries(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	n.verify("b.shop.test")
	if _, err := n.GetCertificate(&tls.ClientHelloInfo{ServerName: "a.shop.test"}); err == nil {
		t.Error("a removed name is still served")
	}
	n.until("the name to be dropped", func() bool { return slices.Equal(n.Expiries(), want[1:]) })
	n.verify("a.shop.test", "b.shop.test")
	n.until("the name to come back", func() bool { return slices.Equal(n.Expiries(), want) })
	w.wantOrders(2)

	check(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
		return err
	}))
}

func TestHTTPChallenge(t *testing.T) {
	w := newWorld(t, quarter)
	n := w.node(t.TempDir(), true)
	w.httpFront.Store(w.tlsFront.Swap(nil))
	n.verify("shop.test")
	run(t, n.Manager)
	n.await(obtained, 1)
	w.tlsFront.Store(n.Manager)
	w.served("shop.test")
	w.wantOrders(1)
}

func TestTLSChallengeFollowsAFailedHTTPChallenge(t *testing.T) {
	w := newWorld(t, quarter)
	n := w.node(t.TempDir(), true)
	n.verify("shop.test")
	run(t, n.Manager)
	n.await(obtained, 1)
	w.served("shop.test")
	w.wantOrders(2)
}

func TestRenewal(t *testing.T) {
	w := newWorld(t, 6*time.Second)
	n := w.node(t.TempDir(), false)
	n.keeper.firstRetry = 50 * time.Millisecond
	n.verify("shop.test")
	run(t, n.Manager)
	current := func() *tls.Certificate {
		cert, err := n.GetCertificate(&tls.ClientHelloInfo{ServerName: "shop.test"})
		check(t, err)
		return cert
	}
	n.await(obtained, 1)
	w.caDown.Store(true)
	first, failures := current(), n.logs.FilterMessage(failed).Len()

	n.await(failed, failures+1)
	if time.Now().Before(renewalTime(first)) {
		t.Error("renewal began early")
	}
	if !current().Leaf.Equal(first.Leaf) {
		t.Error("the old certificate was not kept while the CA was down")
	}
	w.caDown.Store(false)
	n.await(obtained, 2)
	if second := current(); !second.Leaf.NotAfter.After(first.Leaf.NotAfter) {
		t.Errorf("the renewed certificate ends %v, the first %v", second.Leaf.NotAfter, first.Leaf.NotAfter)
	}
}

func TestRestart(t *testing.T) {
	w := newWorld(t, quarter)
	dir := t.TempDir()
	start := func() (*node, func()) {
		n := w.node(dir, false)
		n.verify("shop.test")
		return n, run(t, n.Manager)
	}
	n, stop := start()
	n.await(obtained, 1)
	first := w.served("shop.test")
	stop()

	requests := w.requests.Load()
	_, stop = start()
	if !w.served("shop.test").Equal(first) {
		t.Error("the first handshake after a restart got another certificate")
	}
	stop()
	if w.requests.Load() != requests {
		t.Error("a restart called the CA")
	}

	write(t, filepath.Join(dir, certmagic.StorageKeys.SitePrivateKey(n.keeper.issuer.key, "shop.test")), []byte("cut short"))
	n, _ = start()
	n.await(obtained, 1)
	if w.served("shop.test").Equal(first) {
		t.Error("a damaged pair was not replaced")
	}
	w.wantOrders(2)
}

func TestManagersThatShareStorageOrderOnce(t *testing.T) {
	w := newWorld(t, quarter)
	dir := t.TempDir()
	a, b, bystander := w.node(dir, false), w.node(dir, false), w.node(dir, false)
	bystander.verify("shop.test") // it never runs, yet answers the challenge
	for _, n := range []*node{a, b} {
		n.verify("shop.test")
		run(t, n.Manager)
	}
	for _, n := range []*node{a, b} {
		n.until("a certificate", func() bool { return len(n.Expiries()) == 1 })
	}
	w.wantOrders(1)
}

func TestAManagerThatFailedTakesWhatAnotherObtained(t *testing.T) {
	w := newWorld(t, quarter)
	dir := t.TempDir()
	unlucky, other := w.node(dir, false), w.node(dir, false)
	unlucky.keeper.firstRetry, unlucky.keeper.lookEvery = time.Hour, 10*time.Millisecond
	w.caDown.Store(true)
	unlucky.verify("shop.test")
	run(t, unlucky.Manager)
	unlucky.await(failed, 1)
	w.caDown.Store(false)
	other.verify("shop.test")
	run(t, other.Manager)
	unlucky.until("a certificate", func() bool { return len(unlucky.Expiries()) == 1 })
	w.wantOrders(1)
}

func TestAFailedOrderSaysWhyAndWaits(t *testing.T) {
	w := newWorld(t, quarter)
	n := w.node(t.TempDir(), true)
	stranger := w.node(t.TempDir(), true) // on both ports, but with its own storage
	w.httpFront.Store(stranger.Manager)
	stranger.verify("shop.test")
	n.verify("shop.test")
	stop := run(t, n.Manager)
	line := n.await(failed, 1)
	for _, want := range []string{"hostname:shop.test", "retry_in:1m0s", "http-01: ", "404", "tls-alpn-01: "} {
		if !strings.Contains(fmt.Sprint(line), want) {
			t.Errorf("%v lacks %q", line, want)
		}
	}
	if _, err := n.GetCertificate(&tls.ClientHelloInfo{ServerName: "shop.test"}); err == nil || !strings.Contains(err.Error(), "issued yet") {
		t.Errorf("got %v", err)
	}
	stop()
	w.wantOrders(2)
}

// outage is a storage whose first reads fail.
type outage struct {
	certmagic.Storage
	left atomic.Int32
}

func (o *outage) Load(ctx context.Context, key string) ([]byte, error) {
	if o.left.Add(-1) >= 0 {
		return nil, errors.New("the database is down")
	}
	return o.Storage.Load(ctx, key)
}

func TestAnOutageOfStorageIsNoFailedOrder(t *testing.T) {
	w := newWorld(t, quarter)
	n := w.node(t.TempDir(), false)
	storage := &outage{Storage: n.keeper.storage}
	storage.left.Store(5)
	n.keeper.storage, n.keeper.firstRetry, n.keeper.lookEvery = storage, time.Hour, time.Millisecond
	n.verify("shop.test")
	run(t, n.Manager)
	n.await("certificate obtained", 1)
	if n.logs.FilterMessage("certificate storage unreadable").Len() != 1 || n.logs.FilterMessage(failed).Len() != 0 {
		t.Error(n.logs.All())
	}
}

func TestRunAbandonsAnOrderWhenItsContextEnds(t *testing.T) {
	w := newWorld(t, quarter)
	n := w.node(t.TempDir(), false)
	asked := make(chan struct{})
	n.keeper.issuer.client.HTTPClient.Transport = silentCA(asked)
	n.verify("shop.test")
	stop := run(t, n.Manager)
	<-asked
	stop()
	if n.logs.Len() != 0 {
		t.Errorf("stopping logged %v", n.logs.All())
	}
}

// silentCA tells of a request and never answers it.
type silentCA chan struct{}

func (s silentCA) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case s <- struct{}{}:
	case <-r.Context().Done():
	}
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestFilesComeBeforeACME(t *testing.T) {
	w := newWorld(t, quarter)
	file := writePair(t, t.TempDir(), mintFor(t, "*.shop.test"))
	n := w.node(t.TempDir(), false, file)
	n.verify("a.shop.test", "other.test")
	run(t, n.Manager)
	n.await(obtained, 1)
	w.served("other.test")
	wantServed(t, n.Manager, "a.shop.test", "*.shop.test")
	wantServed(t, n.Manager, "unknown.test", "*.shop.test")
	w.wantOrders(1)

	writePair(t, filepath.Dir(file.CertFile), mintFor(t, "elsewhere.test"))
	n.await(obtained, 2)
	w.served("a.shop.test")
}

func TestAnExpiredFileGivesWayToACME(t *testing.T) {
	w := newWorld(t, quarter)
	n := w.node(t.TempDir(), false, writePair(t, t.TempDir(), mintUntil(t, time.Now().Add(-time.Minute), "a.shop.test")))
	n.verify("a.shop.test")
	run(t, n.Manager)
	n.await(obtained, 1)
	w.served("a.shop.test")
}

type countingStorage struct {
	certmagic.Storage
	loads atomic.Int32
}

func (s *countingStorage) Load(ctx context.Context, key string) ([]byte, error) {
	s.loads.Add(1)
	return s.Storage.Load(ctx, key)
}

func TestUnknownNamesCostNothing(t *testing.T) {
	w := newWorld(t, quarter)
	dir := filepath.Join(t.TempDir(), "acme")
	n := w.node(dir, true)
	storage := &countingStorage{Storage: n.keeper.storage}
	n.keeper.storage, n.keeper.issuer.storage, n.keeper.challenges.storage = storage, storage, storage
	stop := run(t, n.Manager)
	for i := range 1000 {
		name := fmt.Sprintf("n%d.shop.test", i)
		for _, protocols := range [][]string{nil, {"acme-tls/1"}} {
			if _, err := n.GetCertificate(&tls.ClientHelloInfo{ServerName: name, SupportedProtos: protocols}); err == nil {
				t.Fatalf("%s got a certificate", name)
			}
		}
		if got := get(n.Manager, name, "/.well-known/acme-challenge/x"); got.Code != http.StatusNotFound {
			t.Fatalf("%s got status %d", name, got.Code)
		}
	}
	stop()
	if _, err := os.Stat(dir); !os.IsNotExist(err) || storage.loads.Load() != 0 || w.requests.Load() != 0 {
		t.Errorf("%d reads, %d requests to the CA, directory error %v", storage.loads.Load(), w.requests.Load(), err)
	}
}

func get(m *Manager, host, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	m.HTTPHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://"+host+path, nil))
	return w
}

func TestHTTPHandlerAnswersOnlyTheOpenChallenge(t *testing.T) {
	n := newWorld(t, quarter).node(t.TempDir(), true)
	n.verify("shop.test", "other.test")
	open := acme.Challenge{Type: "http-01", Token: "t", KeyAuthorization: "t.key", Identifier: acme.Identifier{Value: "shop.test"}}
	check(t, n.keeper.challenges.Present(t.Context(), open))
	path := open.HTTP01ResourcePath()
	if got := get(n.Manager, "SHOP.test:80", path).Body.String(); got != "t.key" {
		t.Errorf("got %q", got)
	}
	wantNothing := func(host, path string) {
		if got := get(n.Manager, host, path).Code; got != http.StatusNotFound {
			t.Errorf("%s%s: status %d", host, path, got)
		}
	}
	wantNothing("shop.test", "/")
	wantNothing("shop.test", path+"x")
	wantNothing("other.test", path)
	check(t, n.keeper.challenges.CleanUp(t.Context(), open))
	wantNothing("shop.test", path)
}

func TestNewChecksACMEOptions(t *testing.T) {
	w := newWorld(t, quarter)
	empty := filepath.Join(t.TempDir(), "empty.pem")
	write(t, empty, nil)
	for want, spoil := range map[string]func(*ACMEOptions){
		`ACME email "ops"`:   func(o *ACMEOptions) { o.Email = "ops" },
		"a plain address":    func(o *ACMEOptions) { o.Email = "Ops <ops@shop.test>" },
		`ACME CA ""`:         func(o *ACMEOptions) { o.CA = "" },
		"the https URL":      func(o *ACMEOptions) { o.CA = strings.Replace(w.url, "https", "http", 1) },
		"empty.pem.missing":  func(o *ACMEOptions) { o.CARootFile = empty + ".missing" },
		"no PEM certificate": func(o *ACMEOptions) { o.CARootFile = empty },
		"need Dir":           func(o *ACMEOptions) { o.Dir = "" },
	} {
		o := ACMEOptions{
			Email: "ops@shop.test", CA: w.url, Dir: t.TempDir(),
			Allowed: func(string) bool { return false },
			Names:   func() ([]string, <-chan struct{}) { return nil, nil },
		}
		spoil(&o)
		if _, err := New(Options{ACME: &o, Logger: zap.NewNop()}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
