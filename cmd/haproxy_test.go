//go:build unix

package cmd

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// program returns the path of an outside program. Without it the test is
// skipped, except in CI, which must install it.
func program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed, and CI must run this test", name)
	}
	t.Skipf("%s is not installed", name)
	return ""
}

// heldSocket binds a port for another process to inherit.
func (s *site) heldSocket() (socket *os.File, addr string) {
	s.Helper()
	ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	s.must(err)
	defer ln.Close()
	socket, err = ln.File()
	s.must(err)
	s.Cleanup(func() { socket.Close() })
	return socket, ln.Addr().String()
}

// manualsHAProxy returns the configuration on a page of the manual, with each old text replaced by a new.
func (s *site) manualsHAProxy(name string, oldNew ...string) string {
	s.Helper()
	page, err := os.ReadFile("../docs/" + name)
	s.must(err)
	_, config, _ := strings.Cut(string(page), "```haproxy\n")
	config, _, _ = strings.Cut(config, "```")
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(config, oldNew[i]) {
			s.Fatalf("the manual's configuration has no %q", oldNew[i])
		}
		config = strings.Replace(config, oldNew[i], oldNew[i+1], 1)
	}
	return config
}

func TestFactsAreTheSameThroughHAProxy(t *testing.T) {
	haproxy := program(t, "haproxy")
	s := newSite(t)
	flags, _ := s.mintPair("certs")
	p := s.start(append([]string{"serve", "--log-level", "debug", "--metrics-addr", "127.0.0.1:0",
		"--tcp-listen-addrs", "direct=127.0.0.1:0;tls;alpn=irc,edge=127.0.0.1:0;proxy=127.0.0.1"}, flags...)...)
	s.pushShop(`EMIT .facts = &array(@tcp.host, @tcp.tls.enabled, @tcp.tls.sni, @tcp.tls.alpn, @tcp.tls.version, @hostname_verified, @client.ip, @tcp.remote.port, @tcp.local.ip, @tcp.local.port)`)
	s.run("hostnames", "add", "shop.localhost", "--stack", "shop")

	cert, err := os.ReadFile(s.path(flags[1]))
	s.must(err)
	key, err := os.ReadFile(s.path(flags[3]))
	s.must(err)
	s.write("edge.pem", string(cert)+string(key))
	socket, edgeAddr := s.heldSocket()
	s.write("haproxy.cfg", s.manualsHAProxy("listeners.md",
		"bind :6697", "bind fd@3",
		"/etc/haproxy/certs/", s.path("edge.pem"),
		"10.0.0.7:16697", p.addrs["edge"],
		"port 9150", "port "+portOf(p.addrs["metrics"]),
		"inter 2s", "inter 50ms",
		"defaults\n", "global\n  maxconn 50\ndefaults\n  timeout check 30s\n  option log-health-checks\n",
	)+"backend probes\n  server txco "+p.addrs["edge"]+" send-proxy-v2-ssl check inter 200ms\n")
	c := exec.Command(haproxy, "-db", "-f", s.path("haproxy.cfg"))
	c.ExtraFiles = []*os.File{socket}
	edge := s.launch(c)
	edge.stderr.await(`txco/node1 succeeded, reason: Layer7 check passed`)
	p.stderr.await(`"level":"debug".*"listener":"edge".*"reason":"probe"`)

	for _, addr := range []string{p.addrs["direct"], edgeAddr} {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			conn := tls.Client(s.dial(addr, "").conn, &tls.Config{ServerName: "shop.localhost", NextProtos: []string{"irc"}, MaxVersion: version, InsecureSkipVerify: true})
			c := &client{site: s, conn: conn, r: bufio.NewReader(conn)}
			c.ask("x", fmt.Sprintf(`{"facts":["shop.localhost",true,"shop.localhost","irc",%q,true,"127.0.0.1",%s,"127.0.0.1",%s]}`,
				tls.VersionName(version), portOf(conn.LocalAddr().String()), portOf(addr)))
		}
	}

	s.run("drain")
	edge.stderr.await(`Server txco/node1 is DOWN`)
	if log := p.stderr.String(); strings.Contains(log, `"level":"warn"`) || strings.Contains(log, `"reason":"handshake"`) {
		t.Error("a health check was taken for a fault")
	}
}
