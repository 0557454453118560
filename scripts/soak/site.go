package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/txco/txco/scripts/internal/rig"
)

const (
	token        = "only-for-the-soak-on-loopback"
	anyPort      = "127.0.0.1:0"
	maxLineBytes = 64 << 10
)

// site is the processes under test, and the servers behind them.
type site struct {
	dir, txco           string
	node, hub           *daemon
	host, forwarder     *process
	fickle, absent      *destination // the first fails often, and the second for long
	mishaps             []mishap
	backend, tlsBackend string
	tenants             []*tenant
	roots               *x509.CertPool
	certificate         atomic.Pointer[tls.Certificate] // the node's, which tlsBackend serves too
}

func (s *site) dataDir() string { return filepath.Join(s.dir, "data") }

func (s *site) daemons() []*daemon { return []*daemon{s.node, s.hub} }

// processes returns those that serve now.
func (s *site) processes() []*process {
	return []*process{s.node.serving.Load(), s.hub.serving.Load(), s.host, s.forwarder}
}

// open starts everything, and deploys the first rules.
func (s *soak) open(ctx context.Context) (err error) {
	s.tenants = []*tenant{{slug: "steady"}, {slug: "flicker", flickers: true}, {slug: "counter", counts: true}}
	if err := s.openBackends(); err != nil {
		return err
	}
	if err := rig.Write(filepath.Join(s.dir, "token"), token); err != nil {
		return err
	}
	timeout, ignore := s.timeout().String(), func(*logLine) {}
	s.host, err = s.start(ctx, "host", []string{"ready"}, ignore,
		"ahp", "serve", "--listen", anyPort, "--metrics-addr", anyPort, "--allow", s.backend, "--connect-timeout", timeout,
	)
	if err != nil {
		return err
	}
	hostURL := "ws://" + s.host.addrs["ahp"]
	s.forwarder, err = s.start(ctx, "forwarder", []string{"ready", "connected"}, ignore,
		"ahp", "forward", hostURL, "-L", "0:"+s.backend, "-D", "0", "--connect-timeout", timeout,
	)
	if err != nil {
		return err
	}
	s.node, err = s.startDaemon(ctx, "node", []string{"ready", "connected"}, s.ledger.hear, s.nodeArgs(hostURL)...)
	if err != nil {
		return err
	}
	certFile := filepath.Join(s.dataDir(), "tls", "self-signed.pem")
	certificate, err := tls.LoadX509KeyPair(certFile, filepath.Join(s.dataDir(), "tls", "self-signed.key"))
	if err != nil {
		return err
	}
	trusted, err := os.ReadFile(certFile)
	if err != nil {
		return err
	}
	s.certificate.Store(&certificate)
	s.roots = x509.NewCertPool()
	s.roots.AppendCertsFromPEM(trusted)
	for _, t := range s.tenants {
		if err := s.enrol(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (s *soak) openBackends() (err error) {
	var stop func()
	s.backend, stop, err = rig.Listen(func(socket *net.TCPConn) { s.serveTransfer(&link{Conn: socket, socket: socket}) })
	if err != nil {
		return err
	}
	s.cleanup = append(s.cleanup, stop)
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil }}
	s.tlsBackend, stop, err = rig.Listen(func(socket *net.TCPConn) {
		s.serveTransfer(&link{Conn: tls.Server(socket, config), socket: socket})
	})
	if err != nil {
		return err
	}
	s.cleanup = append(s.cleanup, stop)
	return nil
}

func (s *soak) nodeArgs(hostURL string) []string {
	var slugs []string
	for _, t := range s.tenants {
		slugs = append(slugs, t.slug)
	}
	timeout := s.timeout().String()
	args := []string{
		"serve", "--metrics-addr", anyPort,
		"--admin-addr", anyPort, "--admin-token-file", "token",
		"--log-level", "debug", // so that probes get a close line too
		"--egress-allow-cidrs", s.backend + "," + s.tlsBackend,
		"--ahp-upstreams", "host=" + hostURL + ";token-file=token;tenants=" + strings.Join(slugs, "|"),
		"--tcp-max-line-bytes", strconv.Itoa(maxLineBytes), "--tcp-conn-fuel", strconv.Itoa(connectFuel),
		"--max-fuel-per-request", "400", // so that a few MiB are too much for one run to carry
		"--tcp-handshake-timeout", timeout, "--tcp-connect-resp-timeout", timeout,
		"--tcp-resp-timeout", timeout, "--tcp-max-idle-timeout", timeout,
	}
	for _, d := range doors {
		if d.owner != byNode {
			continue
		}
		for i, t := range s.tenants {
			if i == 0 || d.front == plain {
				args = append(args, "--tcp-listen-addrs", fmt.Sprintf("%s=%s;handler=%s%s", d.listener(t), anyPort, d.handler, d.front))
			}
			if d.front == plain {
				args = append(args, "--ingress-listeners", fmt.Sprintf("%s=%s:%s", d.listener(t), t.slug, inlets[d.handler]))
			}
		}
	}
	return args
}
