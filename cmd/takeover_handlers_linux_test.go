package cmd

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// relaySite has relays, plain and with TLS, and tunnels, all to one echo server.
type relaySite struct {
	*site
	backend   string
	addrs     map[string]string
	processes []*process
}

func newRelaySite(t *testing.T) *relaySite {
	s := &relaySite{site: newSite(t)}
	s.backend = s.server(echoBack)
	s.write("egress", s.backend)
	s.write("OPS/db/_forward/db.txcl", `SCOPE 100
RULE open WHEN @forward.phase == "open" EMIT @forward.res.to = "`+s.backend+`"
RULE closed WHEN @forward.phase == "close"
  WITH key = f"{@forward.reason}-{@forward.bytes_in}-{@forward.bytes_out}" EXEC "txco://kv/incr"
`)
	s.write("OPS/gate/_ahp/100/allow.txcl", `EMIT @ahp.res.allow = true`)
	s.addrs = s.upgrade().addrs
	s.run("apply")
	return s
}

func (s *relaySite) upgrade() *process {
	p := s.start("serve", "--takeover", "--egress-file", "egress", "--tcp-drain-timeout", "3s", "--ingress-listeners", "plain=db/_forward,tls=db/_forward,gate=gate/_ahp",
		"--tcp-listen-addrs", "plain=127.0.0.1:0;handler=forward tls=127.0.0.1:0;self-signed;handler=forward gate=127.0.0.1:0;handler=ahp")
	s.processes = append(s.processes, p)
	return p
}

func (s *relaySite) relays() []*client {
	clients := []*client{s.dial(s.addrs["plain"], ""), s.dial(s.addrs["tls"], "localhost")}
	for _, c := range clients {
		c.ask("hello", "hello")
	}
	return clients
}

// tunnel returns a local address, each connection to which is a channel of one tunnel.
func (s *relaySite) tunnel() (*process, string) {
	p := s.forward("ws://"+s.addrs["gate"], "-L", "0:"+s.backend)
	return p, p.logs("listening")[0].Addr
}

// closeReasons waits for the earlier processes to exit, and returns the reasons on all the close lines.
func (s *relaySite) closeReasons() (reasons string) {
	for i, p := range s.processes {
		if i < len(s.processes)-1 {
			p.awaitExit()
		} else {
			p.stop(sigterm)
		}
		for _, line := range p.logs("connection closed") {
			reasons += line.Reason + " "
		}
	}
	return reasons
}

// stream sends random bytes until the returned function is called. That half-closes, checks the echo,
// and says how many there were.
func (c *client) stream() (finish func() int64) {
	c.must(c.conn.SetDeadline(time.Now().Add(4 * patience)))
	sent, echoed := sha256.New(), sha256.New()
	stop, errs := make(chan struct{}), make(chan error, 2)
	var total int64
	go func() {
		random := rand.NewChaCha8([32]byte{})
		for {
			select {
			case <-stop:
				errs <- c.conn.(interface{ CloseWrite() error }).CloseWrite()
				return
			case <-time.After(time.Millisecond):
			}
			n, err := io.CopyN(io.MultiWriter(c.conn, sent), random, 9000)
			total += n
			if err != nil {
				errs <- err
				return
			}
		}
	}()
	go func() {
		_, err := io.Copy(echoed, c.r)
		errs <- err
	}()
	return func() int64 {
		c.Helper()
		close(stop)
		c.must(<-errs)
		c.must(<-errs)
		if !bytes.Equal(sent.Sum(nil), echoed.Sum(nil)) {
			c.Errorf("the echo of %d bytes differs", total)
		}
		return total
	}
}

func TestRelaysGoOnThroughUpgrades(t *testing.T) {
	s := newRelaySite(t)
	var streams []func() int64
	for _, c := range s.relays() {
		streams = append(streams, c.stream())
	}
	s.upgrade()
	s.upgrade()
	last := s.upgrade()
	s.processes[1].awaitExit()
	var total int64
	for _, finish := range streams {
		n := finish() + int64(len("hello\n"))
		total += n
		last.stderr.await(fmt.Sprintf(`connection closed.*"bytes_in":%d,"bytes_out":%[1]d,.*"conn_fuel_unbilled":0,"to":"%s"`, n, s.backend))
		s.run("kv", "get", fmt.Sprintf("eof-%d-%[1]d", n), "--namespace", "db/_forward")
	}
	usage := s.run("usage", "--json")
	if !regexp.MustCompile(fmt.Sprintf(`"bytes_in": ?%d,\s*"bytes_out": ?%[1]d\b`, total)).MatchString(usage) {
		t.Errorf("%d bytes went each way, and the usage is %s", total, usage)
	}
	if reasons := s.closeReasons(); reasons != "eof eof " {
		t.Errorf("the close lines say %s", reasons)
	}
}

func TestTunnelsGoOnThroughUpgrades(t *testing.T) {
	s := newRelaySite(t)
	tunnel, local := s.tunnel()
	var streams []func() int64
	for range 3 {
		c := s.dial(local, "")
		c.ask("hello", "hello")
		streams = append(streams, c.stream())
		s.upgrade()
	}
	for _, finish := range streams {
		finish()
	}
	s.processes[1].awaitExit()
	s.processes[2].awaitExit()

	c := s.dial(local, "")
	c.ask("hello", "hello")
	s.write("egress", "")
	s.processes[3].reloadRefusing()
	c.expectReset()
	s.expectRefusal(local)
	tunnel.stop(sigterm)
	if reasons := s.closeReasons(); len(strings.Fields(reasons)) != 1 {
		t.Errorf("the close lines say %s", reasons)
	}
}

func TestTunnelsReachAnUpstreamAfterUpgrades(t *testing.T) {
	s := newSite(t)
	backend, breaking := s.server(echoBack), s.server(resetAtFirstByte)
	s.write("box.token", "the-token-of-the-box")
	_, url := s.host("--token-file", "box.token", "--allow", backend, "--allow", breaking)
	serve := []string{
		"serve", "--takeover", "--tcp-listen-addrs", "127.0.0.1:0;handler=ahp", "--ingress-listeners", "default=gate/_ahp",
		"--ahp-upstreams", "box=" + url + ";token-file=box.token;tenants=default",
	}
	gate := "ws://" + s.start(serve...).addrs["default"]
	s.write("OPS/gate/_ahp/100/allow.txcl", `EMIT @ahp.res.allow = true, @ahp.res.via = "box"`)
	s.run("apply")
	tunnel := s.forward(gate, "-L", "0:"+backend, "-L", "0:"+breaking, "-L", "0:"+s.closedPort())
	ports := tunnel.logs("listening")
	var streams []func() int64
	for range 2 {
		c := s.dial(ports[0].Addr, "")
		c.ask("hello", "hello")
		streams = append(streams, c.stream())
		s.start(serve...)
	}
	for _, finish := range streams {
		finish()
	}
	c := s.dial(ports[1].Addr, "")
	c.send("x")
	c.expectReset()
	s.expectRefusal(ports[2].Addr)
	tunnel.stderr.await("does not allow")
}

func TestRelaysEndAfterAnUpgrade(t *testing.T) {
	for name, test := range map[string]struct {
		end    func(*relaySite, *process)
		reason string
	}{
		"kill": {func(s *relaySite, _ *process) {
			for _, id := range regexp.MustCompile(`\b[0-9a-f]{16}\b`).FindAllString(s.run("conns"), -1) {
				s.run("conns", "kill", id)
			}
		}, "killed"},
		"egress": {func(s *relaySite, p *process) {
			s.write("egress", "")
			p.reloadRefusing()
		}, "reset"},
		"route": {func(s *relaySite, _ *process) { s.run("deactivate", "db/_forward") }, "rerouted"},
		"stop":  {func(_ *relaySite, p *process) { p.stop(sigterm) }, "shutdown"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRelaySite(t)
			clients := s.relays()
			p := s.upgrade()
			test.end(s, p)
			for _, c := range clients {
				c.expectReset()
				p.stderr.await(`connection closed.*"reason":"` + test.reason)
			}
			s.processes[0].awaitExit()
			if lines := s.processes[0].logs("connection closed"); len(lines) > 0 {
				t.Errorf("the first process has close lines too: %v", lines)
			}
		})
	}
}

func TestAPlainRelayLeavesNothingBehind(t *testing.T) {
	s := newRelaySite(t)
	idle, busy := s.dial(s.addrs["plain"], ""), s.dial(s.addrs["plain"], "")
	idle.ask("hello", "hello")
	busy.ask("hello", "hello")
	finish := busy.stream()
	for i := range 3 {
		s.upgrade()
		s.processes[i].awaitExit()
	}
	finish()
	idle.ask("again", "again")
}

func TestABlockedRelayStaysBehind(t *testing.T) {
	s := newRelaySite(t)
	c := s.dial(s.addrs["plain"], "")
	c.ask("hello", "hello")
	sent := sha256.New()
	for random, block := rand.NewChaCha8([32]byte{}), make([]byte, 1<<20); ; {
		_, _ = random.Read(block) // which never fails
		s.must(c.conn.SetWriteDeadline(time.Now().Add(300 * time.Millisecond)))
		n, _ := c.conn.Write(block) // which times out once every buffer is full
		if sent.Write(block[:n]); n == 0 {
			break
		}
	}
	s.upgrade()
	if status := s.run("status"); !strings.Contains(status, "still carries connections") {
		t.Errorf("the status is:\n%s", status)
	}
	s.must(c.conn.(*net.TCPConn).CloseWrite())
	if echo := sha256.Sum256([]byte(c.rest())); !bytes.Equal(echo[:], sent.Sum(nil)) {
		t.Error("the echo differs")
	}
	if reasons := s.closeReasons(); reasons != "eof " {
		t.Errorf("the close lines say %s", reasons)
	}
}

func TestRelaysUseTheDrainAfterAnUpgrade(t *testing.T) {
	s := newRelaySite(t)
	clients := s.relays()
	s.upgrade()
	p := s.upgrade()
	s.must(p.cmd.Process.Signal(sigterm))
	for refused := false; !refused; {
		c := s.dial(s.addrs["plain"], "")
		c.send("hello\n")
		line, _ := c.r.ReadString('\n') // any failure is a refusal too
		refused = line != "hello\n"
		s.must(c.conn.Close())
	}
	for _, c := range clients {
		c.ask("still", "still")
		c.stream()()
	}
	p.awaitExit()
}

func TestRelaysAreResetWithTheSuccessor(t *testing.T) {
	s := newRelaySite(t)
	clients := s.relays()
	s.upgrade().stop(os.Kill)
	for _, c := range clients {
		c.expectReset()
	}
	s.processes[0].awaitExit()
}
