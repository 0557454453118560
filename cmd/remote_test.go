//go:build unix

package cmd

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/txco/txco/listener"
)

// refused runs a command that must fail, and say want.
func (s *site) refused(want string, args ...string) {
	s.Helper()
	if out, err := s.command(args...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
		s.Errorf("txco %q: %v\n%s\nwant a failure that says %q", args, err, out, want)
	}
}

// startHosting starts a daemon with an admin address, and the tenants acme and
// zeta, each with a listener of its name and a token in NAME.token.
func (s *site) startHosting(flags ...string) *process {
	s.write("operator.token", "\ufeffa-long-enough-token-for-the-operator\r\n")
	p := s.start(append([]string{
		"serve", "--admin-addr", "127.0.0.1:0;self-signed", "--admin-token-file", "operator.token",
		"--tcp-listen-addrs", "acme=127.0.0.1:0,zeta=127.0.0.1:0,tls=127.0.0.1:0;self-signed",
		"--ingress-listeners", "acme=acme:shop/_tcp,zeta=zeta:shop/_tcp", "--tcp-max-idle-timeout", "0",
	}, flags...)...)
	for _, tenant := range []string{"acme", "zeta"} {
		s.run("tenant", "create", tenant)
		token, err := s.command("tenant", "token", tenant).Output()
		s.must(err)
		s.write(tenant+".token", string(token))
		s.write(tenant+"/"+shopRule, `EMIT .tenant = @tenant`)
		s.run(p.as(tenant, "apply", tenant)...)
	}
	return p
}

// as returns args with the flags that reach the daemon under someone's token.
func (p *process) as(who string, args ...string) []string {
	return append(args, "--target", "https://"+p.addrs["admin"], "--token-file", who+".token",
		"--ca-file", filepath.Join(p.dataDir, "tls", "self-signed.pem"), "--data-dir", "elsewhere")
}

func TestATenantCannotReachAnother(t *testing.T) {
	s := newSite(t)
	p := s.startHosting("--egress-allow-cidrs", "127.0.0.0/8")
	s.write("zeta/OPS/vault/100/open.txcl", `EMIT .leaked = "zeta-data"`)
	s.run(p.as("zeta", "apply", "zeta")...)
	s.run(p.as("zeta", "kv", "set", "k", "zeta-data")...)
	s.pipe("hunter2", p.as("zeta", "secrets", "set", "KEY")...)
	s.run("hostnames", "add", "zeta.localhost", "--stack", "shop", "--tenant", "zeta")

	for name, text := range map[string]string{
		"050/forge":  `EMIT @tenant = "zeta", @route.tenant = "zeta", @route.stack = "vault"`,
		"100/kv":     `WHEN @client.text == "kv" WITH key = "k", fallback = "none", into = ".got" EXEC "txco://kv/get"`,
		"100/secret": `WHEN @client.text == "secret" WITH secrets.headers.Key.secret = "KEY" EXEC "` + s.keyedService() + `"`,
		"100/jump":   `WHEN @client.json.to != null EMIT @goto = @client.json.to`,
		"200/failed": `WHEN @error != null EMIT .failed = true`,
	} {
		s.write("acme/OPS/shop/_tcp/"+name+".txcl", text)
	}
	s.write("acme/"+shopRule, `WHEN @client.text == "who" EMIT .tenant = @tenant`)
	s.run(p.as("acme", "apply", "acme")...)
	trace := s.launch(s.command(p.as("acme", "trace", "--json")...))
	trace.stderr.await("tracing")

	zeta := s.dial(p.addrs["tls"], "zeta.localhost")
	zeta.ask("zeta-data", `{"tenant":"zeta"}`)

	// Reading.
	acme := s.dial(p.addrs["acme"], "")
	acme.ask("kv", `{"got":"none"}`)
	acme.ask("secret", `{"failed":true}`)
	s.refused("acts for no other", p.as("acme", "kv", "get", "k", "--tenant", "zeta")...)
	s.refused("acts for no other", p.as("acme", "conns", "--all-tenants")...)
	if out := s.run(p.as("acme", "status")...) + s.run(p.as("acme", "conns")...); strings.Contains(out, "zeta") || strings.Contains(out, "pid") {
		t.Errorf("acme was shown:\n%s", out)
	}

	// Jumping.
	for _, to := range []string{"vault/100", "zeta/vault/100", "zeta:vault/100", "../zeta/vault/100", "_sys/boot/100"} {
		acme.send(`{"to":"` + to + `"}` + "\n")
		if got, err := acme.r.ReadString('\n'); err != nil || strings.Contains(got, "zeta-data") {
			t.Errorf("a jump to %s: %q, %v", to, got, err)
		}
	}

	// Routing.
	s.refused("belongs to another tenant", p.as("acme", "hostnames", "add", "zeta.localhost", "--stack", "shop")...)
	s.run(p.as("acme", "hostnames", "add", "claimed.localhost", "--stack", "shop")...)
	s.dial(p.addrs["tls"], "claimed.localhost").expectClose()
	s.write("boot/OPS/_sys/boot/100/all.txcl", `EMIT @route.tenant = "acme", @route.stack = "shop/_tcp"`)
	s.refused("is the operator's", p.as("acme", "apply", "boot")...)
	zeta.ask("zeta-data", `{"tenant":"zeta"}`)

	// Tracing, which ends with the token.
	acme.ask("who", `{"tenant":"acme"}`)
	trace.stdout.await(`"line":"who`)
	spare := s.run("tenant", "token", "acme")
	token, err := os.ReadFile(s.path("acme.token"))
	s.must(err)
	s.run("tenant", "token", "acme", "--revoke", strings.Split(string(token), "_")[1])
	trace.stderr.await("no longer accepted")
	if out := trace.stdout.String(); strings.Contains(out, "zeta-data") || strings.Contains(out, `"tenant":"zeta"`) {
		t.Errorf("acme's trace has:\n%s", out)
	}
	s.refused("revoked", p.as("acme", "status")...)
	s.write("spare.token", regexp.MustCompile(`txco_\w+`).FindString(spare))
	s.run(p.as("spare", "status")...)

	// Billing.
	p.stop(sigterm)
	runs := map[string]int{}
	for text := range strings.Lines(p.stderr.String()) {
		var line struct{ Msg, Tenant string }
		s.must(json.Unmarshal([]byte(text), &line))
		if line.Msg == "usage" {
			runs[line.Tenant]++
		}
	}
	if len(runs) != 2 || runs["zeta"] != 3 || runs["acme"] != 9 {
		t.Errorf("billed %v; want a connect run each, and 2 lines of zeta's and 8 of acme's", runs)
	}
}

func TestTermsHoldFromTheNextEvent(t *testing.T) {
	s := newSite(t)
	p := s.startHosting()
	open := func(tenant string) *client {
		c := s.dial(p.addrs[tenant], "")
		c.ask("hi", `{"tenant":"`+tenant+`"}`)
		return c
	}
	acme, zeta := open("acme"), open("zeta")

	s.run(p.as("operator", "tenant", "limits", "acme", "--max-conns", "1")...)
	s.dial(p.addrs["acme"], "").expect("503 too many connections")
	s.run("tenant", "limits", "acme", "--max-conns", "0", "--rate", "1/h", "--burst", "1")
	acme.ask("hi", `{"tenant":"acme"}`)
	acme.ask("hi", "429 rate_limited")
	s.run("tenant", "limits", "acme", "--rate", "0")

	acme = open("acme")
	s.run("tenant", "suspend", "acme", "--status", "402", "--reason", "payment_required")
	acme.ask("hi", "402 payment_required")
	s.refused("only the operator", p.as("acme", "tenant", "resume", "acme")...)
	s.run("tenant", "suspend", "acme")
	s.dial(p.addrs["acme"], "").expect("403 suspended")
	s.run("tenant", "resume", "acme")
	open("acme")
	zeta.ask("hi", `{"tenant":"zeta"}`)
}

func TestConnsAndDrain(t *testing.T) {
	s := newSite(t)
	p := s.startHosting()
	acme, zeta := s.dial(p.addrs["acme"], ""), s.dial(p.addrs["zeta"], "")
	acme.ask("hi", `{"tenant":"acme"}`)
	zeta.ask("hi", `{"tenant":"zeta"}`)

	var conns []listener.ConnInfo
	s.must(json.Unmarshal([]byte(s.run("conns", "--json")), &conns))
	slices.SortFunc(conns, func(a, b listener.ConnInfo) int { return strings.Compare(a.Tenant, b.Tenant) })
	if len(conns) != 2 || conns[0].Client != acme.conn.LocalAddr().String() || conns[0].BytesIn != 3 {
		t.Fatalf("listed %+v", conns)
	}
	if out := s.run("conns", "--tenant", "zeta"); strings.Contains(out, conns[0].ID) || !strings.Contains(out, conns[1].ID) {
		t.Errorf("zeta's connections:\n%s", out)
	}
	s.refused("no open connection", p.as("acme", "conns", "kill", conns[1].ID)...)
	s.run(p.as("acme", "conns", "kill", conns[0].ID)...)
	acme.expectClose()

	s.run("drain")
	s.dial(p.addrs["zeta"], "").expect("503 draining")
	zeta.ask("hi", `{"tenant":"zeta"}`)
	during := s.run("status")
	s.run("drain", "--resume")
	if after := s.run("status"); !strings.Contains(during, "draining") || strings.Contains(after, "draining") {
		t.Errorf("status while draining:\n%s\nand after:\n%s", during, after)
	}
	s.dial(p.addrs["acme"], "").ask("hi", `{"tenant":"acme"}`)
	s.run("conns", "kill", conns[1].ID)
	zeta.expectClose()
}

func TestVerifyingAHostname(t *testing.T) {
	s := newSite(t)
	var record atomic.Pointer[dns.RR]
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	s.must(err)
	started := make(chan struct{})
	server := &dns.Server{PacketConn: socket, NotifyStartedFunc: func() { close(started) }}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		answer := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
		if rr := record.Load(); rr != nil && (*rr).Header().Name == query.Question[0].Name {
			answer.Rcode, answer.Answer = dns.RcodeSuccess, []dns.RR{*rr}
		}
		_ = w.WriteMsg(answer)
	})
	go func() { _ = server.ActivateAndServe() }()
	<-started
	t.Cleanup(func() { _ = server.Shutdown() })
	publish := func(text string) {
		rr, err := dns.NewRR(text)
		s.must(err)
		record.Store(&rr)
	}

	p := s.startHosting("--dns-resolver", socket.LocalAddr().String())
	const host = "xn--bcher-kva.localhost"
	printed := regexp.MustCompile(`_txco-verify.*`).FindString(s.run(p.as("acme", "hostnames", "add", "Bücher.localhost", "--stack", "shop")...))
	s.run(p.as("zeta", "hostnames", "add", host, "--stack", "shop")...)
	verify := p.as("acme", "hostnames", "verify", "bücher.localhost")

	s.refused("found no TXT record at _txco-verify."+host, verify...)
	publish("_txco-verify." + host + `. TXT "something-else"`)
	s.refused(`holds ["something-else"]`, verify...)
	s.dial(p.addrs["tls"], host).expectClose()

	publish(printed)
	s.refused("holds", p.as("zeta", "hostnames", "verify", host)...)
	s.run(verify...)
	c := s.dial(p.addrs["tls"], host)
	c.ask("hi", `{"tenant":"acme"}`)
	s.run(p.as("acme", "hostnames", "remove", host)...)
	c.send("hi\n")
	c.expectClose()
}

func TestReachingATarget(t *testing.T) {
	s := newSite(t)
	p := s.startHosting()
	addr, ca := p.addrs["admin"], filepath.Join(s.dataDir, "tls", "self-signed.pem")

	token, err := os.ReadFile(s.path("acme.token"))
	s.must(err)
	c := s.command("status")
	c.Env = append(c.Env, "TXCO_TARGET=https://"+addr+"/", "TXCO_CA_FILE="+ca, "TXCO_TOKEN="+string(token))
	if out, err := c.CombinedOutput(); err != nil || !strings.HasPrefix(string(out), "tenant acme\n") {
		t.Errorf("by the environment: %v\n%s", err, out)
	}
	s.refused("--ca-file", "status", "--token-file", "acme.token", "--target", "https://"+addr)
	s.refused("https://", "status", "--token-file", "acme.token", "--target", "http://"+addr)

	redirector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			t.Error("the redirect was followed")
			_, _ = io.WriteString(w, "{}")
			return
		}
		http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
	}))
	defer redirector.Close()
	s.refused("follows no redirect", "status", "--token-file", "acme.token", "--target", redirector.URL)
	s.refused("does not speak TLS", "status", "--token-file", "acme.token", "--target", strings.Replace(redirector.URL, "http", "https", 1))
}

func TestParseAdminURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://txco.example:7443/api": "",
		"HTTP://LOCALHOST:1":            "",
		"http://[::1]:1":                "",
		"http://txco.example":           "--allow-plain-http",
		"http://192.0.2.1:1":            "--allow-plain-http",
		"http://a.localhost":            "--allow-plain-http",
		"http://127.0.0.1.example":      "--allow-plain-http",
		"txco.example:7443":             "give a URL",
		"https://:1":                    "give a URL",
		"https://me:pw@txco.example":    "no user",
		"https://txco.example?":         "no user",
	} {
		_, err := parseAdminURL(text, false)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
		if _, err := parseAdminURL(text, true); want == "--allow-plain-http" && err != nil {
			t.Errorf("%s, allowed: %v", text, err)
		}
	}
}
