//go:build unix

package cmd

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// door is a node whose egress policy refuses loopback, so that only an agent can reach a backend.
func (s *site) door(flags ...string) *process {
	s.write("operator.token", strings.Repeat("operator", 4))
	return s.start(append([]string{
		"serve", "--tcp-listen-addrs", "127.0.0.1:0;self-signed;handler=forward", "--metrics-addr", "127.0.0.1:0",
		"--admin-addr", "127.0.0.1:0", "--admin-token-file", "operator.token",
	}, flags...)...)
}

// token makes a tenant's token, and returns its file.
func (s *site) token(tenant string, flags ...string) string {
	secret, err := s.command(append([]string{"tenant", "token", tenant}, flags...)...).Output()
	s.must(err)
	file := fmt.Sprintf("%x.token", sha256.Sum256(secret))
	s.write(file, string(secret))
	return file
}

func (p *process) exposing(token string, args ...string) *exec.Cmd {
	return p.command(append([]string{"expose", "--target", "http://" + p.addrs["admin"], "--token-file", token}, args...)...)
}

func (p *process) expose(token string, args ...string) *process {
	p.Helper()
	agent := p.launch(p.exposing(token, args...))
	agent.stdout.await("connected to")
	return agent
}

func (p *process) expectDismissal(reason string) {
	p.Helper()
	if code := p.exitCode(); code != 1 || !strings.Contains(p.stderr.String(), reason) {
		p.Fatalf("exit code %d: %s", code, p.stderr)
	}
}

func (p *process) visit(hostname string) *client { return p.dial(p.addrs["default"], hostname) }

func (s *site) greeter(name string) string {
	return s.server(func(conn *net.TCPConn) {
		fmt.Fprintln(conn, name)
		echoBack(conn)
	})
}

func TestPreviewExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("preview")
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "hello from ", r.Host) }))
	defer backend.Close()
	p := s.door()
	s.run("hostnames", "add", "*.dev.localhost", "--stack", "preview")
	agent := p.expose(s.token("default", "--expose", "me.dev.localhost"), portOf(backend.URL), "--hostname", "Me.dev.localhost")
	address := "me.dev.localhost:" + portOf(p.addrs["default"])
	agent.stdout.await("(?i)" + address + " leads to localhost:")
	curl := func() {
		s.expectFromPeer("^hello from "+address+"$", "", "curl", "-sSk", "--noproxy", "*", "--resolve", address+":127.0.0.1", "https://"+address+"/")
	}
	curl()
	agent.stdout.await("connection from .* to localhost:" + portOf(backend.URL))
	p.stderr.await(`"connection closed".*"stack":"_sys/expose".*"to":"localhost:\d+"`)
	p.visit("you.dev.localhost").expectClose()

	// The node restarts.
	p.stop(sigterm)
	agent.stdout.await("no link to")
	p = s.door("--admin-addr", p.addrs["admin"])
	agent.stdout.await("connected to")
	address = "me.dev.localhost:" + portOf(p.addrs["default"])
	curl()

	// Rules decide instead.
	s.run("push", "preview/_forward")
	curl()
	s.edit("OPS/preview/_forward/preview.txcl", `"127.0.0.0/8", `, "")
	s.run("push", "preview/_forward")
	p.visit("me.dev.localhost").expectClose()

	// Rules that kept clients out are not undone by deactivating them, only by deleting them.
	s.run("deactivate", "preview/_forward")
	p.visit("me.dev.localhost").expectClose()
	s.run("delete", "preview/_forward", "--yes")
	curl()
}

func TestSSHThroughTheBastionAndAnAgent(t *testing.T) {
	s := newSite(t)
	s.copyExample("bastion")
	for _, key := range []string{"host", "user"} {
		s.expectFromPeer("", "", "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
	}
	me, err := user.Current()
	s.must(err)
	_ = os.MkdirAll("/run/sshd", 0o755) // which only root needs, and can make
	sshd := program(s, "sshd")
	backend := s.server(func(conn *net.TCPConn) {
		c := exec.Command(sshd, "-i", "-f", "/dev/null", "-h", s.path("host"), "-o", "AuthorizedKeysFile="+s.path("user.pub"), "-o", "StrictModes=no")
		socket, err := conn.File()
		if err == nil {
			defer socket.Close()
			c.Stdin, c.Stdout = socket, socket
			_ = c.Run() // ssh tells of a failure
		}
	})
	p := s.door("--tcp-listen-addrs", "ahp=127.0.0.1:0;handler=ahp", "--ingress-listeners", "ahp=bastion/_ahp")
	s.run("push", "bastion/_ahp")
	s.write("ada.token", "the-token-of-ada")
	s.run("kv", "set", fmt.Sprintf("%x", sha256.Sum256([]byte("the-token-of-ada"))), `{"ports":{"22":{"via":"site7"}}}`, "--namespace", "grants")
	p.expose(s.token("default", "--expose", "site7"), backend, "--name", "site7")
	s.expectFromPeer("inside\n", "", "ssh", "-F", "/dev/null", "-i", "user", "-l", me.Username, "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null",
		"-o", "BatchMode=yes", "-o", "ProxyCommand=txco ahp dial ws://"+p.addrs["ahp"]+" --token-file ada.token %h:%p", "site7", "echo inside")
}

func TestAnAgentDialsOnlyWhatItExposes(t *testing.T) {
	s := newSite(t)
	allowed, forbidden := s.greeter("allowed"), s.server(func(*net.TCPConn) { t.Error("a forbidden server was reached") })
	s.write("OPS/web/_forward/100/to.txcl", fmt.Sprintf(`EMIT @forward.res.via = &split(@tcp.host, ".")[0], @forward.res.to = [%q, %q]`, forbidden, allowed))
	p := s.door()
	s.run("tenant", "create", "acme")
	for tenant, wildcard := range map[string]string{"default": "*.own.localhost", "acme": "*.acme.localhost"} {
		s.run("push", "web/_forward", "--tenant", tenant)
		s.run("hostnames", "add", wildcard, "--stack", "web", "--tenant", tenant)
	}
	token := s.token("default")
	p.expose(token, allowed, "--name", "one")
	listed := p.expose(token, "--allow", allowed, "--name", "listed")
	p.visit("one.own.localhost").expect("allowed")
	p.visit("listed.own.localhost").expect("allowed")
	listed.stdout.await("to " + forbidden + " failed: not in the allow list")
	p.visit("one.acme.localhost").expectReset()
}

func TestWhatEndsAnAgent(t *testing.T) {
	s := newSite(t)
	p, first, second := s.door(), s.greeter("first"), s.greeter("second")
	s.run("tenant", "create", "acme")
	s.run("hostnames", "add", "*.dev.localhost", "--tenant", "acme")
	token := s.token("acme", "--label", "laptop")
	expose := func(token, backend string) *process { return p.expose(token, backend, "--hostname", "a.dev.localhost") }

	older := expose(token, first)
	open := p.visit("a.dev.localhost")
	open.expect("first")
	newer := expose(token, second)
	older.expectDismissal("a newer agent has taken its name")
	open.expectReset()
	p.visit("a.dev.localhost").expect("second")
	p.awaitMetrics(`txco_agent_up{name="a.dev.localhost",tenant="acme"} 1`, "txco_agents_connected 1")

	s.run("tenant", "suspend", "acme")
	newer.expectDismissal("its tenant is suspended")
	s.run("tenant", "resume", "acme")
	p.awaitMetrics(`txco_agent_up{name="a.dev.localhost",tenant="acme"} 0`)
	if out := s.run("status"); !regexp.MustCompile(`\na.dev.localhost +acme +down `).MatchString(out) {
		t.Error(out)
	}

	agent := expose(token, first)
	s.run("tenant", "token", "acme", "--revoke")
	agent.expectDismissal("its token has been revoked")
	expose(s.token("acme", "--expires", "3s"), first).expectDismissal("its token has expired")

	// An exact name wins over the wildcard.
	token = s.token("acme")
	agent = expose(token, first)
	s.run("hostnames", "add", "a.dev.localhost", "--stack", "web")
	agent.expectDismissal("no longer verified")
	for _, hostname := range []string{"a.dev.localhost", "too.deep.dev.localhost", "dev.localhost"} {
		s.finish(p.exposing(token, first, "--hostname", hostname), "").failed("is not verified for tenant acme")
	}

	device := s.token("acme", "--expose", "site7")
	s.finish(p.exposing(device, first, "--name", "site8"), "").failed("only for the agent site7")
	s.finish(p.exposing(device, first, "--name", "site7", "--hostname", "b.dev.localhost"), "").failed("only for the agent site7")
	s.refused("only for txco expose", "status", "--target", "http://"+p.addrs["admin"], "--token-file", device)
}

func TestAnAgentOutlastsAFrozenLinkButNotASuccessor(t *testing.T) {
	s := newSite(t)
	p, backend := s.door(), s.greeter("first")
	s.run("hostnames", "add", "*.dev.localhost")
	token := s.token("default")

	// The link goes through a reverse proxy.
	proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: p.addrs["admin"]}))
	defer proxy.Close()
	agent := s.launch(s.command("expose", backend, "--hostname", "a.dev.localhost", "--target", proxy.URL, "--token-file", token, "--keepalive", "1s"))
	agent.stdout.await("connected to")
	s.must(p.cmd.Process.Signal(syscall.SIGSTOP))
	agent.stdout.await("no link to .*keep-alive")
	s.must(p.cmd.Process.Signal(syscall.SIGCONT))
	agent.stdout.await("connected to")
	c := p.visit("a.dev.localhost")
	c.expect("first")
	text := strings.Repeat("\x00\xff bytes", 1<<19)
	go io.WriteString(c.conn, text+"\n") //nolint:errcheck // the echo tells
	c.expect(text)

	s.must(agent.cmd.Process.Signal(syscall.SIGSTOP))
	p.expose(token, s.greeter("second"), "--hostname", "a.dev.localhost")
	p.stderr.await("agent disconnected.*newer agent")
	s.must(agent.cmd.Process.Signal(syscall.SIGCONT))
	agent.expectDismissal("a newer agent has taken its name")
	p.visit("a.dev.localhost").expect("second")
}

func TestAnAgentOutlastsANewcomerThatFails(t *testing.T) {
	s := newSite(t)
	p := s.door()
	s.run("hostnames", "add", "*.dev.localhost")
	token := s.token("default", "--expose", "bücher.dev.localhost")
	agent := p.expose(token, s.greeter("first"), "--hostname", "bücher.dev.localhost")

	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: p.addrs["admin"]})
		r.Out.Header.Del("Sec-WebSocket-Key")
	}})
	defer proxy.Close()
	s.finish(s.command("expose", "1", "--hostname", "bücher.dev.localhost", "--target", proxy.URL, "--token-file", token), "").failed("HTTP 400")
	agent.stdout.await("connected to")
	p.visit("xn--bcher-kva.dev.localhost").expect("first")
}
