//go:build unix

package cmd

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
)

func (s *site) copyExample(name string) {
	s.Helper()
	s.must(os.CopyFS(s.dir, os.DirFS(filepath.Join("../docs/examples", name))))
}

func (s *site) edit(name, from, to string) {
	s.Helper()
	text, err := os.ReadFile(s.path(name))
	s.must(err)
	if !strings.Contains(string(text), from) {
		s.Fatalf("%s has no %q", name, from)
	}
	s.write(name, strings.ReplaceAll(string(text), from, to))
}

func TestRelayThroughAnUpstream(t *testing.T) {
	const rules = "OPS/preview/_forward/"
	s := newSite(t)
	var reached atomic.Int64
	backend := s.server(func(conn *net.TCPConn) {
		reached.Add(1)
		echoBack(conn)
	})
	s.write(rules+"preview.txcl", `SCOPE 100 RULE relay WHEN &in_cidr(@client.ip, "127.0.0.0/8", "10.8.0.0/16")
		EMIT @forward.res.via = "box", @forward.res.to = "`+backend+`"`)
	s.write("box.token", "the-token-of-the-box\r\n")
	box, url := s.host("--token-file", "box.token", "--allow", backend)
	p := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0;self-signed;handler=forward",
		"--ahp-upstreams", "box="+url+";token-file=box.token;tenants=default")
	visit := func(hostname string) *client { return s.dial(p.addrs["default"], hostname) }
	s.run("push", "preview/_forward")
	s.run("hostnames", "add", "preview.localhost", "--stack", "preview")
	c := visit("preview.localhost")
	c.ask("hello", "hello")
	if out := s.run("status"); !regexp.MustCompile(`\nbox +up\n`).MatchString(out) {
		t.Error(out)
	}

	// The upstream restarts.
	box.stop(os.Kill)
	c.expectReset()
	s.start("ahp", "serve", "--listen", box.addrs["ahp"], "--token-file", "box.token", "--allow", backend)
	c = visit("preview.localhost")
	c.ask("again", "again")

	// A tenant that is not listed fares as if there were no such upstream.
	s.run("tenant", "create", "acme")
	s.run("push", "preview/_forward", "--tenant", "acme")
	s.run("hostnames", "add", "acme.localhost", "--stack", "preview", "--tenant", "acme")
	visit("acme.localhost").expectReset()
	p.stderr.await(`has no upstream \\"box\\" for this tenant`)
	s.edit(rules+"preview.txcl", `"box"`, `"other"`)
	s.run("push", "preview/_forward", "--tenant", "acme")
	visit("acme.localhost").expectReset()
	p.stderr.await(`has no upstream \\"other\\" for this tenant`)

	// This client's network is no longer allowed.
	s.edit(rules+"preview.txcl", `"other"`, `"box"`)
	s.edit(rules+"preview.txcl", `"127.0.0.0/8", `, "")
	s.run("push", "preview/_forward")
	visit("preview.localhost").expectClose()
	c.ask("still open", "still open")

	if n := reached.Load(); n != 2 {
		t.Errorf("%d connections reached the backend; want 2", n)
	}
	if code := p.stop(sigterm); code != 0 || strings.Contains(p.stderr.String(), "the-token") {
		t.Errorf("exit code %d, or the token is in the log", code)
	}
}

func TestBastionExample(t *testing.T) {
	const token, wrong = "the-token-of-ada", "the-token-of-nobody"
	s := newSite(t)
	s.copyExample("bastion")
	backend, forbidden := s.server(echoBack), s.server(func(*net.TCPConn) { t.Error("a forbidden server was reached") })
	p := s.start("serve", "--log-level", "debug", "--tcp-listen-addrs", "127.0.0.1:0;self-signed;handler=ahp", "--egress-allow-cidrs", "default="+backend)
	s.run("push", "bastion/_ahp")
	s.run("hostnames", "add", "localhost", "--stack", "bastion")
	key := fmt.Sprintf("%x", sha256.Sum256([]byte(token)))
	s.run("kv", "set", key, fmt.Sprintf(`{"ports":{"5432":%q,"22":%q}}`, backend, forbidden), "--namespace", "grants")
	s.write("ada.token", token+"\n")
	s.write("wrong.token", wrong+"\n")
	as := func(tokenFile string, args ...string) []string {
		return append([]string{"wss://localhost:" + portOf(p.addrs["default"]), "--ca-file", filepath.Join(s.dataDir, "tls", "self-signed.pem"), "--token-file", tokenFile}, args...)
	}
	text, lines := s.trace(), s.trace("--json")

	local := s.forward(as("ada.token", "-L", "0:localhost:5432")...).logs("listening")[0].Addr
	c := s.dial(local, "")
	c.ask("hello", "hello")
	s.ahpDial("", as("wrong.token", "localhost:5432")...).failed("refused this client")
	s.ahpDial("", as("ada.token", backend)...).failed("does not allow")        // not in the grant
	s.ahpDial("", as("ada.token", "localhost:22")...).failed("does not allow") // not in the egress policy

	s.run("kv", "delete", key, "--namespace", "grants")
	s.expectRefusal(local)
	c.ask("still open", "still open")

	p.stop(sigterm)
	text.exitCode()
	lines.exitCode()
	for name, printed := range map[string]*transcript{"log": p.stderr, "trace": text.stdout, "JSON trace": lines.stdout} {
		if all := printed.String(); !strings.Contains(all, "bastion/_ahp") || strings.Contains(all, "the-token") {
			t.Errorf("the %s lacks the runs, or has a token:\n%s", name, all)
		}
	}
}

func TestForwardObeysTheEgressPolicy(t *testing.T) {
	s := newSite(t)
	forbidden, backend := s.server(func(*net.TCPConn) { t.Error("a forbidden server was reached") }), s.server(echoAtEnd)
	s.write("OPS/web/_forward/100/to.txcl", fmt.Sprintf(`EMIT @forward.res.to = [%q, %q]`, forbidden, backend))
	p := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0;handler=forward", "--ingress-listeners", "default=web/_forward", "--egress-allow-cidrs", backend)
	s.run("push", "web/_forward")
	c := s.dial(p.addrs["default"], "")
	c.send("hello")
	s.must(c.conn.(*net.TCPConn).CloseWrite())
	if got, err := io.ReadAll(c.r); string(got) != "hello" || err != nil {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestRunAndTestExplainThatTheyDoNotRelay(t *testing.T) {
	s := newSite(t)
	for _, handler := range []string{"forward", "ahp"} {
		stack := "web/_" + handler
		s.write("OPS/"+stack+"/100/none.txcl", "")
		s.write("OPS/"+stack+"/try.txtest", "connect\n")
		s.finish(s.command("run", stack), "").failed("`txco serve` with a ;handler=" + handler)
		if o := s.finish(s.command("test", "--only", stack), ""); o.code != 1 || !strings.Contains(o.stdout, ";handler="+handler) {
			t.Errorf("exit code %d: %s%s", o.code, o.stdout, o.stderr)
		}
	}
}

func TestCheckReadsUpstreams(t *testing.T) {
	s := newSite(t)
	s.write("token", "secret\n")
	check := func(options string) outcome {
		return s.finish(s.command("serve", "--check", "--ahp-upstreams", "box=wss://"+s.closedPort()+options), "")
	}
	check(";token-file=token;tenants=a|b").printed("the configuration is valid\n")
	check(";token-file=missing;tenants=a").failed(`upstream "box": token-file: .*missing`)
	check(";token-file=token;tenants=a;ca-file=token").failed("ca-file: token holds no PEM")
	if o := check(";token-file=token"); o.code != exitUsage || !strings.Contains(o.stderr, ";tenants=") {
		t.Errorf("exit code %d: %s", o.code, o.stderr)
	}
}
