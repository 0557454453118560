//go:build unix

package cmd

import (
	"net"
	"net/http"
	"testing"
	"time"
)

const farewellRules = `SCOPE 100
RULE greet WHEN @tcp.phase == "connect" EMIT @tcp.res.events = ["close"], @tcp.res.send = "hello\n"
RULE answer WHEN @tcp.phase == "line" EMIT @tcp.res.send = "pong\n"
RULE part WHEN @tcp.phase == "close" EMIT @tcp.res.send = f"bye: {@tcp.close.reason}\n"
`

// startRelaying starts a daemon that relays to an echo server, and appends each close event to the stream "ends".
func (s *site) startRelaying(flags ...string) *process {
	s.Helper()
	backend := s.server(echoBack)
	s.write("OPS/web/_forward/web.txcl", `SCOPE 100
RULE open WHEN @forward.phase == "open" EMIT @forward.res.to = "`+backend+`"
RULE close WHEN @forward.phase == "close"
  WITH stream = "ends", value = f"{@forward.reason} after {@forward.bytes_in}" EXEC "txco://stream/append"`)
	return s.start(append([]string{"serve", "--rules", ".", "--tcp-listen-addrs", "127.0.0.1:0;handler=forward",
		"--ingress-listeners", "default=web/_forward", "--egress-allow-cidrs", backend}, flags...)...)
}

// beginShutdown sends SIGTERM, and returns once the daemon is draining.
func (p *process) beginShutdown() {
	p.Helper()
	p.must(p.cmd.Process.Signal(sigterm))
	for giveUp := time.Now().Add(patience); p.command("health").Run() == nil; {
		if time.Now().After(giveUp) {
			p.Fatal("still healthy after SIGTERM")
		}
	}
}

func TestShutdownWaitsForARelay(t *testing.T) {
	s := newSite(t)
	p := s.startRelaying("--tcp-drain-timeout", "1h", "--metrics-addr", "127.0.0.1:0")
	c := s.dial(p.addrs["default"], "")
	c.ask("before", "before")
	p.beginShutdown()
	s.dial(p.addrs["default"], "").expect("503 draining")
	p.expectHealth(http.StatusServiceUnavailable)
	if status, body := p.httpGet("http://" + p.addrs["metrics"] + "/livez"); status != http.StatusOK {
		t.Errorf("/livez is %d %q during the shutdown", status, body)
	}
	c.ask("after", "after")
	s.must(c.conn.(*net.TCPConn).CloseWrite())
	c.expectClose()
	if code := p.exitCode(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	p.stderr.await(`"reason":"eof","bytes_in":13,"bytes_out":13,.*"conn_fuel_unbilled":0`)
}

func TestARelayThatOutlastsTheDrainIsBilledAndGetsItsCloseEvent(t *testing.T) {
	s := newSite(t)
	p := s.startRelaying("--tcp-drain-timeout", "3s")
	c := s.dial(p.addrs["default"], "")
	c.ask("hello", "hello")
	began := time.Now()
	s.must(p.cmd.Process.Signal(sigterm))
	c.expectReset()
	if lasted := time.Since(began); lasted < 2*time.Second {
		t.Errorf("the relay was reset after %v", lasted)
	}
	p.exitCode()
	p.stderr.await(`"reason":"shutdown",.*"conn_fuel_unbilled":0`)
	s.startRelaying()
	s.expectOutput(true, "shutdown after 6", "streams", "read", "ends")
}

func TestShutdownWaitsForATunnel(t *testing.T) {
	s := newSite(t)
	backend := s.server(echoBack)
	s.write("OPS/door/_ahp/100/allow.txcl", `EMIT @ahp.res.allow = true`)
	s.write("any.token", "the-token-of-anyone\n")
	p := s.start("serve", "--rules", ".", "--tcp-listen-addrs", "127.0.0.1:0;handler=ahp", "--ingress-listeners", "default=door/_ahp",
		"--egress-allow-cidrs", backend, "--tcp-drain-timeout", "1h")
	tunnel := s.forward("ws://"+p.addrs["default"], "--token-file", "any.token", "-L", "0:"+backend)
	c := s.dial(tunnel.logs("listening")[0].Addr, "")
	c.ask("before", "before")
	p.beginShutdown()
	c.ask("after", "after")
	tunnel.stop(sigterm)
	if code := p.exitCode(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func (s *site) greeted(p *process) *client {
	s.Helper()
	c := s.dial(p.addrs["default"], "")
	c.expect("hello")
	return c
}

func TestDrainWaitClosesConnectionsInTurn(t *testing.T) {
	const count, interval = 4, 250 * time.Millisecond
	s := newSite(t)
	s.write(appenderFile, farewellRules)
	p := s.start(serveShop("--rules", ".")...)
	var clients []*client
	for range count {
		clients = append(clients, s.greeted(p))
	}
	began := time.Now()
	drain := s.launch(s.command("drain", "--wait", (count * interval).String()))
	for i, c := range clients {
		c.expect("bye: shutdown")
		c.expectClose()
		if after := time.Since(began); after < time.Duration(i+1)*interval {
			t.Errorf("connection %d was closed after only %v", i, after)
		}
	}
	if code := drain.exitCode(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	s.expectOutput(true, "no open connections", "conns")
	s.dial(p.addrs["default"], "").expect("503 draining")
	s.expectOutput(true, "^drained", "drain", "--wait", "1h")
}

func TestResumeStopsDrainWait(t *testing.T) {
	s := newSite(t)
	s.write(appenderFile, farewellRules)
	p := s.start(serveShop("--rules", ".")...)
	c := s.greeted(p)
	s.expectOutput(false, "only one of them", "drain", "--wait", "1h", "--resume")
	s.expectOutput(false, "from 0 to 168h", "drain", "--wait", "1000h")
	drain := s.launch(s.command("drain", "--wait", "1h"))
	drain.stderr.await("closing 1 connection over 1h")
	s.expectOutput(false, "drain --wait is closing the connections", serveShop("--takeover")...)
	s.run("drain", "--resume")
	drain.stderr.await("the drain was stopped, with 1 connection open")
	if code := drain.exitCode(); code != 1 {
		t.Errorf("exit code %d", code)
	}
	c.ask("ping", "pong")

	later := s.greeted(p)
	s.run("drain", "--wait", "0s")
	c.expect("bye: shutdown")
	later.expect("bye: shutdown")
}

func TestDrainWaitEndsARelay(t *testing.T) {
	s := newSite(t)
	p := s.startRelaying()
	c := s.dial(p.addrs["default"], "")
	c.ask("hello", "hello")
	s.run("drain", "--wait", "10ms")
	c.expectReset()
	s.expectOutput(true, "shutdown after 6", "streams", "read", "ends")
}

func TestHealthCommand(t *testing.T) {
	s := newSite(t)
	s.finish(s.command("health"), "").failed("no daemon is running")
	s.start(serveShop()...)
	s.finish(s.command("health"), "").printed("ok\n")
	s.run("drain")
	s.finish(s.command("health"), "").failed("not healthy: draining")
	s.expectOutput(false, `"healthy": false,\s+"causes": \[\s+"draining"`, "health", "--json")
	s.run("drain", "--resume")
	s.expectOutput(true, `"healthy": true,\s+"causes": \[\]`, "health", "--json")
}
