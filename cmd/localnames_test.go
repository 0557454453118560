//go:build unix

package cmd

import (
	"crypto/tls"
	"os/exec"
	"path/filepath"
	"testing"
)

// wantVerified checks a name as strict clients do, which take no *.localhost,
// and with OpenSSL itself if it is installed.
func (s *site) wantVerified(addr, hostname string) {
	s.Helper()
	conn := s.dial(addr, hostname).conn.(*tls.Conn)
	s.must(conn.Handshake())
	if names := conn.ConnectionState().PeerCertificates[0].DNSNames; names[0] != hostname {
		s.Errorf("%s got a certificate for %v", hostname, names)
	}
	openssl, err := exec.LookPath("openssl")
	if err != nil {
		return
	}
	out, err := exec.CommandContext(s.Context(), openssl, "s_client", "-connect", addr, "-servername", hostname,
		"-CAfile", filepath.Join(s.dataDir, "tls", "self-signed.pem"), "-verify_hostname", hostname, "-verify_return_error").CombinedOutput()
	if err != nil {
		s.Errorf("%s: %v\n%s", hostname, err, out)
	}
}

func TestTheNamesThatDevPrintsVerify(t *testing.T) {
	s := newSite(t)
	s.write(shopRule, "EMIT .v = 1")
	p := s.dev("--stack", "shop")
	p.stdout.await("-servername shop.localhost")
	s.wantVerified(p.addrs["tls"], "shop.localhost")

	s.save("OPS/eu/my_shop/_tcp/100/a.txcl", "EMIT .v = 2")
	p.stdout.await("-servername my-shop.eu.localhost")
	s.wantVerified(p.addrs["tls"], "my-shop.eu.localhost")
}

func TestABoundLocalNameVerifies(t *testing.T) {
	s := newSite(t)
	p := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0;self-signed")
	s.pushShop("EMIT .v = 1")
	s.run("hostnames", "add", "shop.localhost", "--stack", "shop")
	s.wantVerified(p.addrs["default"], "shop.localhost")
}
