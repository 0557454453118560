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
	s.write("other.pem", firstPEM)
	p := s.start("serve", "--ingress-listeners", "default=shop/_tcp,other=shop/_tcp", "--tcp-max-idle-timeout", "0",
		"--tcp-listen-addrs", "127.0.0.1:0;self-signed;client-ca=ca.pem other=127.0.0.1:0;self-signed;client-ca=other.pem")
	s.pushShop("EMIT .v = 1")
	expect := func(conn *tls.Conn, admitted bool) *tls.Conn {
		t.Helper()
		if got := isAnswered(conn); got != admitted {
			t.Fatalf("admitted is %t", got)
		}
		return conn
	}
	connect := func(config *tls.Config) *tls.Conn { return tls.Client(s.dial(p.addrs["default"], "").conn, config) }
	removed := expect(connect(first), true)
	elsewhere := expect(tls.Client(s.dial(p.addrs["other"], "").conn, first), true)

	s.write("ca.pem", secondPEM+firstPEM[:100])
	p.reloadRefusing("--tcp-listen-addrs")
	expect(connect(first), true)
	expect(connect(second), false)

	s.write("ca.pem", secondPEM+firstPEM)
	p.reloadRefusing()
	expect(removed, true)
	expect(connect(first), true)
	resumed, kept := expect(connect(first), true), expect(connect(second), true)
	if !resumed.ConnectionState().DidResume {
		t.Fatal("the session was not resumed")
	}

	// The reload comes in the middle of a handshake.
	late := &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		s.write("ca.pem", secondPEM)
		p.reloadRefusing()
		return &first.Certificates[0], nil
	}}
	for _, conn := range []*tls.Conn{connect(late), removed, resumed, connect(first)} {
		expect(conn, false)
	}
	for _, conn := range []*tls.Conn{kept, elsewhere, connect(second)} {
		expect(conn, true)
	}
	p.stderr.seen = 0
	p.stderr.await(`"stack":"shop/_tcp","reason":"revoked"`)
}

func TestReloadEndsWhatAnOperatorsOldTokenBegan(t *testing.T) {
	s := newSite(t)
	p := s.door()
	agent := p.expose("operator.token", "1", "--name", "operators")
	p.expose(s.token("default"), "1", "--name", "tenants")
	trace := s.launch(s.command("trace", "--target", "http://"+p.addrs["admin"], "--token-file", "operator.token"))
	trace.stderr.await(".")
	p.reloadRefusing()

	s.write("operator.token", operatorToken)
	p.reloadRefusing()
	trace.expectDismissal("its token is no longer accepted")
	agent.expectDismissal("its token is no longer accepted")
	p.awaitMetrics(`txco_agent_up{name="operators",tenant="default"} 0`, `txco_agent_up{name="tenants",tenant="default"} 1`)
}

func TestReloadResetsRelaysThatEgressNoLongerAllows(t *testing.T) {
	s := newSite(t)
	removed, kept := s.server(echoBack), s.server(echoBack)
	s.write("egress", removed+"\n"+kept)
	s.write("OPS/db/_forward/100/to.txcl", `EMIT @forward.res.to = "`+removed+`"`)
	s.write("OPS/gate/_ahp/100/allow.txcl", `EMIT @ahp.res.allow = true`)
	p := s.start("serve", "--egress-file", "egress", "--ingress-listeners", "db=db/_forward,gate=gate/_ahp",
		"--tcp-listen-addrs", "db=127.0.0.1:0;handler=forward gate=127.0.0.1:0;handler=ahp")
	s.run("apply")
	ports := s.forward("ws://"+p.addrs["gate"], "-L", "0:"+removed, "-L", "0:"+kept).logs("listening")
	relay, channel, bystander := s.dial(p.addrs["db"], ""), s.dial(ports[0].Addr, ""), s.dial(ports[1].Addr, "")
	p.reloadRefusing()
	for _, c := range []*client{relay, channel, bystander} {
		c.ask("before", "before")
	}

	s.write("egress", kept)
	p.reloadRefusing()
	relay.expectReset()
	channel.expectReset()
	bystander.ask("after", "after")
	if shown := s.run("errors"); !strings.Contains(shown, "no longer allows its destination") {
		t.Errorf("txco errors printed %q", shown)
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
	p.stderr.await(`"msg":"a pipe cannot be read again; .*"flag":"--egress-file"`)
	p.stderr.await(`"msg":"reloaded"}`)
}
