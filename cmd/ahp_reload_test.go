//go:build unix

package cmd

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/txco/txco/tlsmgr"
)

const oldAHPToken, newAHPToken = "the-token-of-last-year", "the-token-of-this-year"

// reloadHost sends SIGHUP, and waits for the reload to end.
func (p *process) reloadHost() {
	p.Helper()
	p.must(p.cmd.Process.Signal(syscall.SIGHUP))
	p.stderr.await(`"msg":"reloaded"`)
}

func TestAHPRotatesTokens(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	s.write("old", oldAHPToken)
	s.write("new", newAHPToken)
	s.write("tokens", oldAHPToken)
	host, url := s.host("--token-file", "tokens", "--metrics-addr", "127.0.0.1:0")
	host.awaitMetrics(`txco_ahp_refusals_total{reason="token"} 0`, `txco_ahp_channels_closed_total{reason="denied"} 0`)
	outdated := s.forward(url, "--token-file", "old", "-L", "0:"+echo)
	open := s.dial(outdated.addrs["forward"], "")
	open.ask("before", "before")
	s.ahpDial("", url, echo, "--token-file", "new").failed("refused this client")

	s.write("tokens", "\ufeff"+newAHPToken+"\r\n\r\n"+oldAHPToken+"\r\n")
	host.reloadHost()
	for _, file := range []string{"old", "new", "tokens"} {
		s.ahpDial("hi", url, echo, "--token-file", file).printed("hi")
	}

	open.ask("still listed", "still listed")
	removed := open
	open = s.dial(s.forward(url, "--token-file", "new", "-L", "0:"+echo).addrs["forward"], "")
	open.ask("before", "before")

	s.write("tokens", newAHPToken)
	host.reloadHost()
	removed.expectReset()
	outdated.expectDismissal("refused this client")
	host.awaitMetrics(`txco_ahp_channels_closed_total{reason="revoked"} 1`)
	for _, broken := range []string{"", "x", oldAHPToken + "\nx", oldAHPToken + "\n#retired", oldAHPToken + "\n-----BEGIN CERTIFICATE-----"} {
		s.write("tokens", broken)
		host.reloadHost()
		s.ahpDial("hi", url, echo, "--token-file", "new").printed("hi")
		s.ahpDial("", url, echo, "--token-file", "old").failed("refused this client")
	}
	host.awaitMetrics("txco_last_reload_successful 0")
	if log := host.stderr.String(); strings.Count(log, "keeping the old setting") != 5 || strings.Contains(log, "the-token") {
		t.Errorf("want five failed reloads and no token, in\n%s", log)
	}
	open.ask("after", "after")
}

func TestAHPReloadsCertificates(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	install := func(name string) {
		_, err := tlsmgr.SelfSigned(s.path(name))
		s.must(err)
		for _, file := range []string{"self-signed.pem", "self-signed.key"} {
			text, err := os.ReadFile(s.path(filepath.Join(name, "tls", file)))
			s.must(err)
			s.write(file, string(text))
		}
	}
	install("old")
	host, _ := s.host("--listen", "127.0.0.1:0;tls", "--tls-cert", "self-signed.pem", "--tls-key", "self-signed.key")
	url := "wss://" + host.addrs["ahp"]
	open := s.dial(s.forward(url, "--ca-file", "old/tls/self-signed.pem", "-L", "0:"+echo).addrs["forward"], "")
	open.ask("before", "before")

	install("new")
	host.reloadHost()
	s.ahpDial("hi", url, echo, "--ca-file", "new/tls/self-signed.pem").printed("hi")
	s.write("self-signed.pem", "broken")
	host.reloadHost()
	s.ahpDial("hi", url, echo, "--ca-file", "new/tls/self-signed.pem").printed("hi")
	open.ask("after", "after")
}

func TestAHPStdioHostOutlivesHangup(t *testing.T) {
	s := newSite(t)
	c := s.command("ahp", "serve", "--stdio")
	input, err := c.StdinPipe()
	s.must(err)
	p := s.launch(c)
	p.awaitReady()
	s.must(p.cmd.Process.Signal(syscall.SIGHUP))
	_, err = io.WriteString(input, `{"jsonrpc":"2.0","id":7,"method":"ping","params":{"channel":"ahp-root://"}}`+"\n")
	s.must(err)
	p.stdout.await(`"id":7`)
	if code := p.stop(sigterm); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestAHPClientsPickUpARotatedToken(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	var current atomic.Pointer[process]
	startHost := func(token string) *process {
		s.write("host.token", token)
		host, _ := s.host("--token-file", "host.token")
		current.Store(host)
		return host
	}
	first := startHost(oldAHPToken)
	url := "ws://" + s.server(func(conn *net.TCPConn) { relayTo(current.Load().addrs["ahp"], conn) })

	s.write("client.token", oldAHPToken)
	s.write("OPS/web/_forward/100/to.txcl", `EMIT @forward.res.via = "box", @forward.res.to = "`+echo+`"`)
	forward := s.forward(url, "--token-file", "client.token", "-L", "0:"+echo)
	node := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0;handler=forward", "--ingress-listeners", "default=web/_forward",
		"--ahp-upstreams", "box="+url+";token-file=client.token;tenants=default")
	s.run("push", "web/_forward")
	s.dial(forward.addrs["forward"], "").ask("old", "old")
	relay := s.dial(node.addrs["default"], "")
	relay.ask("old", "old")

	s.write("client.token", newAHPToken)
	node.reloadHost()
	relay.ask("still open", "still open")
	s.write("client.token", "")
	node.reloadHost()
	s.write("client.token", newAHPToken) // for forward: the node must have kept its own

	startHost(newAHPToken)
	first.stop(sigterm)
	for p, port := range map[*process]string{forward: "forward", node: "default"} {
		p.stderr.await(`"disconnected"`)
		s.dial(p.addrs[port], "").ask("new", "new")
	}
}

func TestReloadLeavesAnUpstreamThatIsNoLongerTrusted(t *testing.T) {
	s := newSite(t)
	host, _ := s.host("--listen", "127.0.0.1:0;self-signed")
	trusted, err := os.ReadFile(filepath.Join(s.dataDir, "tls", "self-signed.pem"))
	s.must(err)
	_, other := s.selfSignedClient()
	s.write("ca.pem", string(trusted))
	s.write("OPS/web/_forward/100/to.txcl", `EMIT @forward.res.via = "box", @forward.res.to = "`+s.server(echoBack)+`"`)
	node := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0;handler=forward", "--ingress-listeners", "default=web/_forward",
		"--ahp-upstreams", "box=wss://"+host.addrs["ahp"]+";tenants=default;ca-file=ca.pem;token-file="+filepath.Join(s.dataDir, "ahp.token"))
	s.run("push", "web/_forward")
	relay := s.dial(node.addrs["default"], "")
	relay.ask("before", "before")

	s.write("ca.pem", other+string(trusted))
	node.reloadRefusing()
	relay.ask("still trusted", "still trusted")

	s.write("ca.pem", other)
	s.must(node.cmd.Process.Signal(syscall.SIGHUP))
	relay.expectReset()
	node.stderr.await(`"disconnected".*no longer trusted`)
}
