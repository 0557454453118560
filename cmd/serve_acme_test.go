//go:build unix

package cmd

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"
	"github.com/miekg/dns"
)

// loopbackDNS returns a DNS server, on TCP, that sends every name to 127.0.0.1.
func (s *site) loopbackDNS() string {
	return s.server(func(socket *net.TCPConn) {
		conn := dns.Conn{Conn: socket}
		query, err := conn.ReadMsg()
		if err != nil {
			return
		}
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(127, 0, 0, 1)}}
		}
		_ = conn.WriteMsg(reply)
	})
}

// pebble returns a CA that validates at these addresses, and the root of what it issues.
func (s *site) pebble(httpAddr, tlsAddr string) (http.Handler, *x509.CertPool) {
	httpPort, _ := strconv.Atoi(portOf(httpAddr))
	tlsPort, _ := strconv.Atoi(portOf(tlsAddr))
	quiet, store := log.New(io.Discard, "", 0), db.NewMemoryStore()
	authority := ca.New(quiet, store, "", "ecdsa", 0, 1, map[string]ca.Profile{"default": {}})
	front := wfe.New(quiet, store, va.New(quiet, httpPort, tlsPort, false, s.loopbackDNS(), store), authority, []string{"ca.test"}, false, false, 0, 0)
	roots := x509.NewCertPool()
	roots.AddCert(authority.GetRootCert(0).Cert)
	return front.Handler(), roots
}

// authority returns the routes of a server for a CA, and the flags that order from it.
func (s *site) authority() (*http.ServeMux, []string) {
	routes := http.NewServeMux()
	server := httptest.NewTLSServer(routes)
	s.Cleanup(server.Close)
	s.write("root.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return routes, []string{"--acme-email", "ops@shop.test", "--acme-ca", server.URL + wfe.DirectoryPath, "--acme-ca-root-file", "root.pem"}
}

func countingOrders(api http.Handler, orders *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/order-plz" {
			orders.Add(1)
		}
		api.ServeHTTP(w, r)
	}
}

func TestVerifiedHostnameGetsACertificate(t *testing.T) {
	// The CA can reach only the port that each case names.
	for _, port := range []string{"default", "admin", "acme"} {
		t.Run(port, func(t *testing.T) {
			s := newSite(t)
			routes, flags := s.authority()
			s.write("token", operatorToken)
			args := append([]string{
				"serve", "--tcp-listen-addrs", "127.0.0.1:0;tls", "--metrics-addr", "127.0.0.1:0",
				"--admin-addr", "127.0.0.1:0;tls", "--admin-token-file", "token",
			}, flags...)
			if port == "acme" {
				args = append(args, "--acme-http-addr", "127.0.0.1:0")
			}
			p := s.start(args...)
			api, roots := s.pebble(p.addrs[port], p.addrs[port])
			routes.Handle("/", api)

			s.pushShop("EMIT .host = @tcp.host")
			s.run("hostnames", "add", "shop.test", "--stack", "shop", "--verified")
			p.stderr.await("certificate obtained")
			c := s.dialTrusting(roots, p.addrs["default"], "shop.test")
			c.ask("x", `{"host":"shop.test"}`)
			expiry := c.conn.(*tls.Conn).ConnectionState().PeerCertificates[0].NotAfter
			p.awaitMetrics(fmt.Sprintf(`txco_certificate_expiry_timestamp_seconds{name="shop.test",source="acme"} %g`, float64(expiry.Unix())))
			if code := p.stop(sigterm); code != 0 {
				t.Errorf("exit code %d", code)
			}
		})
	}
}

func TestRestartsDoNotAddFailedValidations(t *testing.T) {
	s := newSite(t)
	routes, flags := s.authority()
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	api, _ := s.pebble(stranger.Listener.Addr().String(), stranger.Listener.Addr().String())
	routes.Handle("/", api)
	args := append([]string{"serve", "--tcp-listen-addrs", "127.0.0.1:0;tls", "--acme-http-addr", "127.0.0.1:0"}, flags...)
	for i, want := range []string{`"retry_in":"1m0s"`, "3 validations have failed", "certificate order postponed"} {
		p := s.start(args...)
		if i == 0 {
			s.run("hostnames", "add", "shop.test", "--stack", "shop", "--verified")
		}
		p.stderr.await(want)
		p.stop(sigterm)
	}
}

func TestAnExposedHostnameGetsACertificate(t *testing.T) {
	s := newSite(t)
	routes, flags := s.authority()
	p := s.door(append(flags, "--tcp-listen-addrs", "public=127.0.0.1:0;tls;handler=forward", "--acme-certs-per-domain", "3")...)
	api, roots := s.pebble(p.addrs["public"], p.addrs["public"])
	var orders atomic.Int64
	routes.Handle("/", countingOrders(api, &orders))

	s.run("hostnames", "add", "*.dev.test", "--verified")
	if s.dialTrusting(roots, p.addrs["public"], "stranger.dev.test").conn.(*tls.Conn).Handshake() == nil {
		t.Error("a name that nobody exposes has a certificate")
	}
	p.expose(s.token("default"), s.greeter("hello"), "--hostname", "me.dev.test")
	p.stderr.await("certificate obtained")
	s.dialTrusting(roots, p.addrs["public"], "me.dev.test").expect("hello")

	p.expose(s.token("default"), s.greeter("hello"), "--hostname", "another.dev.test")
	p.stderr.await("certificate order postponed")
	if told := s.run("errors", "--tenant", "default"); !strings.Contains(told, "dev.test may have 3 new certificates a week") {
		t.Errorf("the tenant is told:\n%s", told)
	}
	if orders.Load() != 1 {
		t.Errorf("%d orders", orders.Load())
	}
}
