//go:build unix

package cmd

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/txco/txco/cmd/internal/daemon"
)

// reloadRefusing reloads the daemon, and expects it to refuse the files of these flags only.
func (p *process) reloadRefusing(flags ...string) {
	p.Helper()
	p.must(p.cmd.Process.Signal(syscall.SIGHUP))
	if len(flags) == 0 {
		p.stderr.await(`"msg":"reloaded"}`)
		return
	}
	p.stderr.await(`"msg":"reloaded","failed":\["` + strings.Join(flags, `","`) + `"\]`)
}

func TestRotationLosesNoUsageLine(t *testing.T) {
	const rotations, each = 20, 500
	s := newSite(t)
	p := s.start(serveShop("--usage-log", "usage.log")...)
	s.pushShop("EMIT .v = 1")
	c := s.dial(p.addrs["default"], "")
	for i := range rotations {
		c.send(strings.Repeat("x\n", each))
		s.must(os.Rename(s.path("usage.log"), s.path(fmt.Sprint("usage.log.", i))))
		p.reloadRefusing()
		for range each {
			c.expect(`{"v":1}`)
		}
	}
	s.must(os.Rename(s.path("usage.log"), s.path("usage.log.last")))
	s.must(os.Mkdir(s.path("usage.log"), 0o700))
	p.reloadRefusing("--usage-log")
	c.ask("x", `{"v":1}`)
	p.stop(sigterm)

	files, err := filepath.Glob(s.path("usage.log.*"))
	s.must(err)
	lines := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		s.must(err)
		for line := range strings.Lines(string(text)) {
			s.must(json.Unmarshal([]byte(line), new(logLine)))
			lines++
		}
		if strings.HasSuffix(file, "last") && len(text) == 0 {
			t.Error("the newest file got no line")
		}
	}
	if want := rotations*each + 2; lines != want {
		t.Errorf("%d usage lines, want %d", lines, want)
	}
}

func TestReloadOfRoutes(t *testing.T) {
	s := newSite(t)
	routes := func(text string) { s.write("ingress.yaml", "ingress: {tcp: {listeners: {"+text+"}}}") }
	routes("a: {stack: one}, b: {stack: one}")
	s.write("OPS/one/100/r.txcl", "EMIT .v = 1")
	s.write("OPS/two/100/r.txcl", "EMIT .v = 2")
	p := s.start("serve", "--tcp-listen-addrs", "a=127.0.0.1:0,b=127.0.0.1:0,c=127.0.0.1:0", "--tcp-max-idle-timeout", "0",
		"--ingress-config", "ingress.yaml", "--ingress-listeners", "c=one", "--metrics-addr", "127.0.0.1:0")
	s.run("apply")
	a, b, c := s.dial(p.addrs["a"], ""), s.dial(p.addrs["b"], ""), s.dial(p.addrs["c"], "")

	for _, broken := range []string{"ingress: [", "", "ingress:\n  tcp:\n    listeners:\n", "ingres: {}"} {
		s.write("ingress.yaml", broken)
		p.reloadRefusing("--ingress-config")
		for _, open := range []*client{a, b, c, s.dial(p.addrs["b"], "")} {
			open.ask("x", `{"v":1}`)
		}
	}
	p.awaitMetrics("txco_last_reload_successful 0")
	p.expectHealth(http.StatusOK)

	routes("a: {stack: one}, b: {stack: two}, c: {stack: two}")
	p.reloadRefusing()
	p.awaitMetrics("txco_last_reload_successful 1")
	s.dial(p.addrs["b"], "").ask("x", `{"v":2}`)
	a.ask("x", `{"v":1}`)
	b.ask("x", `{"v":1}`)

	routes("")
	p.reloadRefusing()
	s.dial(p.addrs["a"], "").expectClose()
	a.ask("x", `{"v":1}`)
	c.ask("x", `{"v":1}`)
}

func TestReloadOfGrantsAndCredentials(t *testing.T) {
	s := newSite(t)
	url := s.keyedService()
	newKey := func() { s.write("key", base64.StdEncoding.EncodeToString(daemon.NewSecretKey())) }
	newKey()
	s.write("egress", "")
	s.write("token", operatorToken)
	s.write("old", operatorToken)
	args := serveShop("--egress-file", "egress", "--secret-key-file", "key", "--admin-addr", "127.0.0.1:0", "--admin-token-file", "token", "--tcp-max-idle-timeout", "0")
	p := s.start(args...)
	s.writeFetcher()
	s.run("apply")
	s.pipe("hunter2", "secrets", "set", "KEY")
	c := s.dial(p.addrs["default"], "")
	fetch := func(want string) {
		t.Helper()
		c.send(url + "\n")
		if got, err := c.r.ReadString('\n'); !strings.Contains(got, want) {
			t.Fatalf("read %q, %v; want %q", got, err, want)
		}
	}
	status := []string{"status", "--target", "http://" + p.addrs["admin"], "--token-file"}
	fetch("or --egress-file")

	s.write("egress", "\uFEFF# ours\r\ndefault="+strings.TrimPrefix(url, "http://")+"\r\n")
	s.write("token", "short")
	p.reloadRefusing("--admin-token-file")
	fetch(`{"ok":true}`)
	s.run(append(status, "old")...)

	s.write("egress", "# ours\nnonsense")
	s.write("token", strings.ToUpper(operatorToken))
	newKey()
	p.reloadRefusing("--egress-file", "--secret-key-file")
	fetch(`{"ok":true}`)
	s.run(append(status, "token")...)
	s.refused("token", append(status, "old")...)
	s.refused("egress:2:", append(args, "--check")...)

	// The connection that the last request left in the pool must not outlive its grant.
	s.write("egress", "")
	p.reloadRefusing("--secret-key-file")
	fetch("or --egress-file")
}

// selfSignedClient returns a client's TLS settings, which resume sessions, and its certificate as PEM.
func (s *site) selfSignedClient() (*tls.Config, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.must(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	s.must(err)
	return &tls.Config{
		InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1),
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
	}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestReloadOfClientCAs(t *testing.T) {
	s := newSite(t)
	first, firstPEM := s.selfSignedClient()
	second, secondPEM := s.selfSignedClient()
	s.write("ca.pem", firstPEM)
	p := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0;self-signed;client-ca=ca.pem;idle=0", "--ingress-listeners", "default=shop/_tcp")
	s.pushShop("EMIT .v = 1")
	connect := func(config *tls.Config, admitted bool) *tls.Conn {
		t.Helper()
		conn := tls.Client(s.dial(p.addrs["default"], "").conn, config)
		if got := isAnswered(conn); got != admitted {
			t.Fatalf("admitted is %t", got)
		}
		return conn
	}
	open := connect(first, true)

	s.write("ca.pem", secondPEM+firstPEM[:100])
	p.reloadRefusing("--tcp-listen-addrs")
	connect(first, true)
	connect(second, false)

	s.write("ca.pem", secondPEM)
	p.reloadRefusing()
	connect(first, false)
	connect(second, true)
	if !isAnswered(open) {
		t.Error("an open connection was dropped")
	}
}

func isAnswered(conn io.ReadWriter) bool {
	_, _ = io.WriteString(conn, "x\n") // a failure shows in the read
	_, err := io.ReadFull(conn, make([]byte, len(`{"v":1}`)+1))
	return err == nil
}

func TestHangupDuringTheBootIsKept(t *testing.T) {
	s := newSite(t)
	s.must(syscall.Mkfifo(s.path("egress"), 0o600))
	p := s.launch(s.command(serveShop("--egress-file", "egress")...))
	w, err := os.OpenFile(s.path("egress"), os.O_WRONLY, 0) // returns once the daemon is reading it
	s.must(err)
	s.must(p.cmd.Process.Signal(syscall.SIGHUP))
	s.must(w.Close())
	p.awaitReady()
	p.stderr.await(`"msg":"reloaded"}`)
}
