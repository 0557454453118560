package tlsmgr

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"
	"github.com/miekg/dns"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestMain(m *testing.M) {
	os.Setenv("PEBBLE_VA_NOSLEEP", "1")
	os.Setenv("PEBBLE_VA_ALWAYS_VALID", "0")
	os.Setenv("PEBBLE_AUTHZREUSE", "0")
	os.Setenv("PEBBLE_WFE_NONCEREJECT", "0")
	// Pebble's validator cannot be stopped.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/letsencrypt/pebble/v2/va.VAImpl.processTasks"))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) (net.Listener, int) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	return l, l.Addr().(*net.TCPAddr).Port
}

// world is a CA, a DNS server that sends every name to loopback, and the two
// ports at which the CA validates.
type world struct {
	t        *testing.T
	url      string
	rootFile string         // for the CA's own HTTPS
	roots    *x509.CertPool // for what it issues
	tlsAddr  string

	tlsFront, httpFront atomic.Pointer[Manager] // who answers on each port; nil is nobody
	caDown              atomic.Bool
	refuseOrders        atomic.Pointer[http.HandlerFunc] // answers them in the CA's place
	requests, orders    atomic.Int32
}

func newWorld(t *testing.T, lifetime time.Duration) *world {
	t.Parallel()
	w := &world{t: t, roots: x509.NewCertPool(), rootFile: filepath.Join(t.TempDir(), "root.pem")}
	quiet := log.New(io.Discard, "", 0)
	store := db.NewMemoryStore()
	authority := ca.New(quiet, store, "", "ecdsa", 0, 1, map[string]ca.Profile{"default": {ValidityPeriod: uint64(lifetime.Seconds())}})
	validator := va.New(quiet, w.serveHTTP(), w.serveTLS(), false, serveDNS(t), store)
	front := wfe.New(quiet, store, validator, authority, []string{"ca.test"}, false, false, 0, 0)
	api := front.Handler()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.requests.Add(1)
		if w.caDown.Load() {
			http.Error(rw, "closed", http.StatusForbidden)
			return
		}
		if r.URL.Path == "/order-plz" {
			w.orders.Add(1)
			if refuse := w.refuseOrders.Load(); refuse != nil {
				(*refuse)(rw, r)
				return
			}
		}
		api.ServeHTTP(rw, r)
	}))
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	w.url = server.URL + wfe.DirectoryPath
	w.roots.AddCert(authority.GetRootCert(0).Cert)
	write(t, w.rootFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return w
}

func serveDNS(t *testing.T) string {
	l, _ := listen(t)
	started := make(chan struct{})
	server := &dns.Server{Listener: l, NotifyStartedFunc: func() { close(started) }}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(127, 0, 0, 1)}}
		}
		_ = w.WriteMsg(reply)
	})
	var wg sync.WaitGroup
	wg.Go(func() { _ = server.ActivateAndServe() })
	<-started
	t.Cleanup(func() { _ = server.Shutdown(); wg.Wait() })
	return l.Addr().String()
}

func (w *world) serveHTTP() (port int) {
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if m := w.httpFront.Load(); m != nil {
			m.HTTPHandler().ServeHTTP(rw, r)
		} else {
			http.NotFound(rw, r)
		}
	}))
	w.t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}

func (w *world) serveTLS() (port int) {
	l, port := listen(w.t)
	w.tlsAddr = l.Addr().String()
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer conn.Close()
				if m := w.tlsFront.Load(); m != nil {
					_ = tls.Server(conn, &tls.Config{GetCertificate: m.GetCertificate, NextProtos: []string{"acme-tls/1"}}).Handshake()
				}
			})
		}
	})
	w.t.Cleanup(func() { l.Close(); wg.Wait() })
	return port
}

// served returns the certificate that a client who trusts the CA accepts for a name.
func (w *world) served(name string) *x509.Certificate {
	w.t.Helper()
	conn, err := tls.Dial("tcp", w.tlsAddr, &tls.Config{ServerName: name, RootCAs: w.roots})
	check(w.t, err)
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0]
}

// node is a Manager and the hostnames that it is told of.
type node struct {
	*Manager
	t    *testing.T
	logs *observer.ObservedLogs

	mu      sync.Mutex
	names   []string
	changed chan struct{}
}

// node makes a Manager that answers on the TLS port, and is not yet running.
func (w *world) node(dir string, useHTTP bool, files ...Pair) *node {
	w.t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	n := &node{t: w.t, logs: logs, changed: make(chan struct{})}
	var err error
	n.Manager, err = New(Options{Files: files, Logger: zap.New(core), ACME: &ACMEOptions{
		Email: "ops@shop.test", CA: w.url, CARootFile: w.rootFile, Dir: dir, HTTP: useHTTP,
		Allowed: func(name string) bool { names, _ := n.list(); return slices.Contains(names, name) },
		Names:   n.list,
	}})
	check(w.t, err)
	w.tlsFront.Store(n.Manager)
	return n
}

func (n *node) list() ([]string, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.names, n.changed
}

func (n *node) verify(names ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.names, n.changed = names, make(chan struct{})
}

func run(t *testing.T, m *Manager) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { m.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

func (n *node) until(what string, done func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("still waiting for %s; the log has %v", what, n.logs.All())
		}
	}
}

// await returns the fields of the count'th log line with a message.
func (n *node) await(message string, count int) map[string]any {
	n.t.Helper()
	n.until(message, func() bool { return n.logs.FilterMessage(message).Len() >= count })
	return n.logs.FilterMessage(message).All()[count-1].ContextMap()
}
