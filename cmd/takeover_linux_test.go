package cmd

import (
	"strings"
	"testing"
	"time"
)

// upgradeRules count each connection's lines, and have it join a topic or set a timer.
const upgradeRules = `SCOPE 100
RULE open WHEN @tcp.phase == "connect"
  EMIT @tcp.res.frame = {until: "\n"}, @tcp.res.send = "hello\n", @tcp.res.state.n = 0, @tcp.res.join = "all", @tcp.res.events = ["close"]
RULE count WHEN @client.text == "count"
  EMIT @tcp.res.state.n = @tcp.state.n + 1, @tcp.res.send = f"{@tcp.state.n + 1}\n"
RULE who WHEN @client.text == "who"
  EMIT @tcp.res.send = f"{@tcp.session.id} {@client.ip} {@tcp.tls.enabled}\n"
RULE wind WHEN @client.text == "wind"
  EMIT @tcp.res.timer.bell = "1s", @tcp.res.send = "wound\n"
RULE ring WHEN @tcp.phase == "timer"
  EMIT @tcp.res.send = "ring\n"
RULE quit WHEN @client.text == "quit"
  EMIT @tcp.res.send = "bye\n", @tcp.res.action = "close"
RULE closed WHEN @tcp.phase == "close"
  WITH key = "closes" EXEC "txco://kv/incr"
`

// serveUpgradable has a plain listener and one with TLS.
func serveUpgradable(flags ...string) []string {
	return append([]string{
		"serve", "--tcp-listen-addrs", "127.0.0.1:0;idle=0,tls=127.0.0.1:0;self-signed;idle=0", "--ingress-listeners", "default=shop/_tcp,tls=shop/_tcp",
	}, flags...)
}

func (s *site) startUpgradable(flags ...string) *process {
	p := s.start(serveUpgradable(flags...)...)
	s.write("OPS/shop/_tcp/shop.txcl", upgradeRules)
	s.run("push", "shop/_tcp")
	return p
}

// awaitExit waits for a process that is to end by itself, with 0.
func (p *process) awaitExit() {
	p.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.Fatal("the process has not ended")
	}
	if code := p.cmd.ProcessState.ExitCode(); code != 0 {
		p.Fatalf("the process ended with %d", code)
	}
}

func (c *client) who() string {
	c.send("who\n")
	line, _ := c.r.ReadString('\n') // a failure fails the comparison
	return line
}

func TestConnectionsGoOnThroughUpgrades(t *testing.T) {
	s := newSite(t)
	first := s.startUpgradable()
	clients := []*client{s.dial(first.addrs["default"], ""), s.dial(first.addrs["tls"], "localhost")}
	var names []string
	for _, c := range clients {
		c.expect("hello")
		c.ask("count", "1")
		names = append(names, c.who())
		c.ask("wind", "wound")
		c.send("cou")
	}
	second := s.start(serveUpgradable("--takeover")...)
	third := s.start(serveUpgradable("--takeover", "--tcp-listen-addrs", "more=127.0.0.1:0")...)
	second.awaitExit()
	if third.addrs["default"] != first.addrs["default"] || third.addrs["more"] == "" {
		t.Errorf("the addresses were %v, and are %v", first.addrs, third.addrs)
	}
	if status := s.run("status"); strings.Count(status, "still carries connections") != 1 {
		t.Errorf("the status is:\n%s", status)
	}

	for _, c := range clients {
		c.expect("ring")
	}
	s.run("send", "all", "news")
	for i, c := range clients {
		c.expect("news")
		c.ask("nt", "2")
		if name := c.who(); name != names[i] || name == "" {
			t.Errorf("%q is now %q", names[i], name)
		}
		c.ask("quit", "bye")
		c.expectClose()
	}
	first.awaitExit()
	if closes := strings.TrimSpace(s.run("kv", "get", "closes")); closes != "2" {
		t.Errorf("%s close events ran", closes)
	}
}

// startQuiet starts a daemon that echoes each message, which a pause ends.
func (s *site) startQuiet() *process {
	old := s.start(serveUpgradable()...)
	s.write("OPS/shop/_tcp/shop.txcl", `SCOPE 100
RULE open WHEN @tcp.phase == "connect" EMIT @tcp.res.frame = {quiet: "200ms"}, @tcp.res.send = "hello\n"
RULE echo WHEN @tcp.phase == "line" EMIT @tcp.res.send = f"{@client.text}\n"`)
	s.run("push", "shop/_tcp")
	return old
}

// sendWithPauses has each client of startQuiet send a, b and c.
func sendWithPauses(clients []*client) {
	for _, text := range []string{"a", "b", "c"} {
		for _, c := range clients {
			c.send(text)
		}
		time.Sleep(800 * time.Millisecond)
	}
}

func TestOnlyAFewConnectionsGoUnreadAtATime(t *testing.T) {
	const count, atATime = 40, 32
	s := newSite(t)
	old := s.startQuiet()
	var clients []*client
	for range count {
		c := s.dial(old.addrs["default"], "")
		c.expect("hello")
		clients = append(clients, c)
	}
	next := s.launchHalting("received connections", serveUpgradable("--takeover")...)
	next.awaitHalt()
	sendWithPauses(clients)
	next.goOn()
	next.awaitReady()
	whole := 0
	for _, c := range clients {
		if _, err := c.r.Peek(1); err == nil {
			c.expect("a")
			c.expect("b")
			c.expect("c")
			whole++
		}
	}
	if whole != count-atATime {
		t.Errorf("%d of %d connections went on", whole, count)
	}
}

func TestPausesAreMeasuredDuringAnUpgrade(t *testing.T) {
	s := newSite(t)
	old := s.startQuiet()
	clients := []*client{s.dial(old.addrs["default"], ""), s.dial(old.addrs["tls"], "localhost")}
	for _, c := range clients {
		c.expect("hello")
	}
	next := s.launchHalting("received estate", serveUpgradable("--takeover")...)
	next.awaitHalt()
	sendWithPauses(clients)
	next.goOn()
	next.awaitReady()
	for _, c := range clients {
		c.expect("a")
		c.expect("b")
		c.expect("c")
	}
}
