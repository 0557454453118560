//go:build unix

package cmd

import (
	"crypto/tls"
	"encoding/json"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/errlog"
)

func (s *site) errors(args ...string) (entries []errlog.Entry) {
	s.Helper()
	s.must(json.Unmarshal([]byte(s.run(append([]string{"errors", "--json"}, args...)...)), &entries))
	return entries
}

// expectError returns the error of a kind whose cause has this text.
func (s *site) expectError(kind errlog.Kind, text string) errlog.Entry {
	s.Helper()
	entries := s.errors()
	i := slices.IndexFunc(entries, func(e errlog.Entry) bool { return e.Kind == kind && strings.Contains(e.Cause, text) })
	if i < 0 {
		s.Fatalf("no %s error with %q in %+v", kind, text, entries)
	}
	return entries[i]
}

// sendAll sends text on a new connection, and waits until that has ended.
func (p *process) sendAll(text string) {
	p.Helper()
	c := p.dial(p.addrs["default"], "")
	c.send(text)
	p.must(c.conn.(*net.TCPConn).CloseWrite())
	c.rest()
}

func TestErrorsShowWhatWasLostOrMisread(t *testing.T) {
	s := newSite(t)
	p := s.start(serveShop("--metrics-addr", "127.0.0.1:0", "--tcp-max-line-bytes", "2000")...)
	p.awaitMetrics(`txco_errors_total{kind="json",tenant="default"} 0`,
		`txco_refusals_total{listener="default",reason="too_many_connections",tenant=""} 0`,
		`txco_refusals_total{listener="default",reason="suspended",tenant="default"} 0`)
	for name, rule := range map[string]string{
		"json":  `EMIT .v = @client.json.v`,
		"fail":  `WHEN @client.text == "fail" EMIT .x = &div(1, &sub(@ttl, @ttl))`,
		"op":    `WHEN @client.text == "op" WITH key = "a/b" EXEC "txco://kv/get"`,
		"loop":  `WHEN @client.text == "loop" EMIT @goto = 100`,
		"write": `WHEN @client.text == "write!" EMIT @tcp.res.write = @client.text`,
		"state": `WHEN @client.text == "state" EMIT @tcp.res.state.b = &repeat("x", 70000)`,
		"quit":  `WHEN @client.text == "quit" EMIT @tcp.res.action = "close"`,
	} {
		s.write("OPS/shop/_tcp/100/"+name+".txcl", rule)
	}
	s.run("push", "shop/_tcp")
	p.sendAll("{\"v\":1}\nplain text\n\n")
	if status := s.run("status"); len(s.errors()) > 0 || strings.Contains(status, "error") {
		t.Fatalf("a clean connection left %+v and\n%s", s.errors(), status)
	}

	for _, tt := range []struct {
		input string
		kind  errlog.Kind
		cause string
	}{
		{`{"v":1}` + "\x00", errlog.Unfinished, "ended in NUL"},
		{"a;b;", errlog.Unfinished, "ended in ';'"},
		{"one\ntwo", errlog.Unfinished, "no newline"},
		{`{"v":NaN}` + "\n", errlog.JSON, "no NaN"},
		{`{"v":-Infinity}` + "\n", errlog.JSON, "no NaN"},
		{`{"n":0321}` + "\n", errlog.JSON, "leading zero"},
		{`[1,]` + "\n", errlog.JSON, "comma comes last"},
		{`{'v':1}` + "\n", errlog.JSON, "single quotes"},
		{`{"v":1}{"v":2}` + "\n", errlog.JSON, "more follows"},
		{"{\r\n", errlog.JSON, "ends too soon"},
		{`{"v":1}` + "\x00\n", errlog.JSON, "control character"},
		{strings.Repeat("[", 600) + "\n", errlog.JSON, "nests deeper"},
		{strings.Repeat("x", 2001) + "\n", errlog.Dropped, "--tcp-max-line-bytes"},
		{"quit\nlater\n", errlog.Dropped, "closed at an earlier one"},
		{"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n", errlog.Protocol, ";proxy="},
		{"fail\n", errlog.Rule, "division by zero"},
		{"op\n", errlog.Op, "a key must be"},
		{"loop\n", errlog.Budget, "@goto"},
		{"write!\n", errlog.Verdict, "not base64"},
		{"state\n", errlog.Verdict, "--tcp-max-state-bytes"},
	} {
		p.sendAll(tt.input)
		last := s.errors()
		e := last[len(last)-1]
		if e.Kind != tt.kind || !strings.Contains(e.Cause, tt.cause) || e.Stack != "shop/_tcp" || e.Conn == "" || !strings.HasPrefix(e.Client, "127.0.0.1:") {
			t.Errorf("%.30q left %+v, want a %s error with %q", tt.input, e, tt.kind, tt.cause)
		}
	}

	p.sendAll(strings.Repeat("fail\n", 999))
	if e := s.expectError(errlog.Rule, "division"); e.Count != 1000 || e.Rule != "shop/_tcp/fail" {
		t.Errorf("got %+v", e)
	}
	p.awaitMetrics(`txco_errors_total{kind="rule",tenant="default"} 1000`, `txco_errors_total{kind="unfinished",tenant="default"} 3`)
	if text := s.run("errors"); !strings.Contains(text, "1000 times\n  shop/_tcp/fail: &div: division by zero") {
		t.Errorf("txco errors printed\n%s", text)
	}
	if status := s.run("status"); !strings.Contains(status, "recent errors; see `txco errors`") {
		t.Errorf("txco status printed\n%s", status)
	}

	// The reply to the first LF in a ClientHello is no TLS record, and a hello with none ends at the idle timeout.
	_ = tls.Client(s.dial(p.addrs["default"], "").conn, &tls.Config{ServerName: "localhost"}).HandshakeContext(t.Context())
	s.expectError(errlog.Protocol, "add ;tls")
}

func TestErrorsAreEachTenantsOwnAndHonourRedact(t *testing.T) {
	s := newSite(t)
	s.write("operator", strings.Repeat("k", 32))
	p := s.start(serveShop("--admin-addr", "127.0.0.1:0", "--admin-token-file", "operator")...)
	s.pushShop(`WHEN @tcp.phase == "line" WITH redact = "@client.json.pin" EMIT .x = &substr("abc", 0, @client.json.pin)`)
	p.sendAll(`{"pin":73519}` + "\n")
	if e := s.expectError(errlog.Rule, "&substr"); strings.Contains(e.Cause, "73519") {
		t.Errorf("the cause is %q", e.Cause)
	}

	s.run("tenant", "create", "acme")
	for tenant, want := range map[string]int{"default": 1, "acme": 0} {
		token, err := s.command("tenant", "token", tenant).Output()
		s.must(err)
		s.write("token", string(token))
		remote := []string{"--target", "http://" + p.addrs["admin"], "--token-file", "token"}
		if got := s.errors(remote...); len(got) != want {
			t.Errorf("tenant %s is shown %+v", tenant, got)
		}
		if out, err := s.command(append([]string{"errors", "--all-tenants"}, remote...)...).CombinedOutput(); err == nil {
			t.Errorf("tenant %s listed everyone's: %s", tenant, out)
		}
	}
}

func TestErrorsShowARelayThatReachedNobody(t *testing.T) {
	s := newSite(t)
	p := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0;handler=forward", "--ingress-listeners", "default=shop/_forward", "--egress-allow-cidrs", "127.0.0.1")
	s.write("OPS/shop/_forward/100/to.txcl", `EMIT @forward.res.to = "`+s.closedPort()+`"`)
	s.run("push", "shop/_forward")
	if conn, err := net.Dial("tcp", p.addrs["default"]); err == nil { // the reset may overtake the connect
		defer conn.Close()
	}
	p.stderr.await("connection closed")
	s.expectError(errlog.Unreachable, "refused")
}

func TestDevPrintsErrorsAsTheyHappen(t *testing.T) {
	s := newSite(t)
	s.write("OPS/shop/_tcp/100/v.txcl", `EMIT .v = @client.json.v`)
	p := s.start("dev", "--addr", "0", "--tls-addr", "0", "--echo-addr", "0")
	s.dial(p.addrs["default"], "").ask(`{"v":NaN}`, `{"v":null}`)
	p.stdout.await(`shop/_tcp  json .*\n  a line is not valid JSON`)
}

func TestATranscriptFailsIfStateIsRefused(t *testing.T) {
	s := newSite(t)
	s.write("OPS/shop/_tcp/100/v.txcl", `WHEN @tcp.phase == "line" EMIT @tcp.res.write = b64"ok\n", @tcp.res.state.b = &repeat("x", 70000)`)
	s.write("OPS/shop/_tcp/a.txtest", "connect\n> a\n< <any>\n")
	if out, err := s.command("test").CombinedOutput(); err == nil || !strings.Contains(string(out), "--tcp-max-state-bytes") {
		t.Errorf("txco test gave %v:\n%s", err, out)
	}
	s.run("test", "--tcp-max-state-bytes", "80000")
}
