package cmd

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/txco/txco/cmd/internal/handover"
)

// haltVariable names a step of a handover or of the store, at which a daemon waits for the end of its input.
const haltVariable = "HANDOVER_HALT"

func init() {
	halt := os.Getenv(haltVariable)
	if halt == "" {
		return
	}
	handover.OnStep = func(step string) {
		if step == halt {
			fmt.Println("halted")
			_, _ = io.Copy(io.Discard, os.Stdin)
		}
	}
	storeFaults = func(step string) error {
		handover.OnStep(step)
		return nil
	}
}

// halting is a daemon that halts at a step, if it is given one.
type halting struct {
	*process
	input io.Closer
}

func (s *site) launchHalting(step string, args ...string) halting {
	c := s.command(args...)
	c.Env = append(c.Env, haltVariable+"="+step)
	input, err := c.StdinPipe()
	s.must(err)
	return halting{s.launch(c), input}
}

func (h halting) awaitHalt() { h.stdout.await("halted") }
func (h halting) goOn()      { h.must(h.input.Close()) }

// awaitFailure waits for a process to end with an error.
func (p *process) awaitFailure(pattern string) {
	p.Helper()
	p.stderr.await(pattern)
	if code := p.stop(syscall.Signal(0)); code == 0 {
		p.Fatal("the process ended with 0")
	}
}

// tallyRules store a count of all clients' lines, and answer with that of the connection's own.
const tallyRules = `SCOPE 100
RULE open WHEN @tcp.phase == "connect" EMIT @tcp.res.state.n = 0
RULE add WHEN @client.text == "add" WITH key = "adds" EXEC "txco://kv/incr"
  EMIT @tcp.res.state.n = @tcp.state.n + 1, @tcp.res.send = f"{@tcp.state.n + 1}\n"
`

// tally is a daemon with a plain client and one with TLS, each in the middle of a line.
type tally struct {
	halting
	flags   []string
	clients []*client
	lines   int // that each has had answered
}

func (s *site) startTally(step string, flags ...string) *tally {
	t := &tally{halting: s.launchHalting(step, serveUpgradable(flags...)...), flags: flags}
	t.awaitReady()
	s.write("OPS/shop/_tcp/shop.txcl", tallyRules)
	s.run("push", "shop/_tcp")
	t.clients = []*client{s.dial(t.addrs["default"], ""), s.dial(t.addrs["tls"], "localhost")}
	for _, c := range t.clients {
		c.send("a")
	}
	t.expectServed()
	return t
}

func (t *tally) launchSuccessor(step string, flags ...string) halting {
	return t.launchHalting(step, append(append(serveUpgradable("--takeover"), t.flags...), flags...)...)
}

func (t *tally) expectServed() {
	t.Helper()
	t.lines++
	for _, c := range t.clients {
		c.send("dd\na")
		c.expect(strconv.Itoa(t.lines))
	}
}

func (t *tally) expectStored(adds int) {
	t.Helper()
	t.expectOutput(true, fmt.Sprintf(`^%d\n$`, adds), "kv", "get", "adds")
}

// expectWhole has the clients and a new one served, by the daemon p.
func (t *tally) expectWhole(p *process) {
	t.Helper()
	t.expectServed()
	t.dial(t.addrs["default"], "").ask("add", "1")
	t.expectStored(2*t.lines + 1)
	t.expectOutput(true, fmt.Sprintf(`"pid": ?%d,\s*"started"`, p.cmd.Process.Pid), "status", "--json")
}

func (c *client) expectBroken() {
	c.Helper()
	if rest, err := io.ReadAll(c.r); !errors.Is(err, syscall.ECONNRESET) {
		c.Fatalf("read %q, %v; want a reset", rest, err)
	}
}

// expectCrash has the clients reset, and what they were told found by the next daemon.
func (t *tally) expectCrash() {
	t.Helper()
	for _, c := range t.clients {
		c.expectBroken()
	}
	t.start(serveUpgradable(t.flags...)...)
	t.expectStored(2 * t.lines)
}

func TestADaemonOutlivesASuccessorThatIsKilled(t *testing.T) {
	t.Parallel()
	for name, site := range map[string]func(*testing.T) (*site, []string){
		"alone": func(t *testing.T) (*site, []string) { return newSite(t), nil },
		"in a fleet": func(t *testing.T) (*site, []string) {
			f := newFleet(t)
			return f.site, append(f.store, "--secret-key-file", "fleet.key")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, flags := site(t)
			old := s.startTally("", flags...)
			steps := []string{"sent hello", "received loan", "received offer", "sent ready", "received connections", "sent receipt", "received estate"}
			if flags == nil {
				steps = append(steps, "replayed") // with the store open
			}
			for _, step := range steps {
				next := old.launchSuccessor(step)
				next.awaitHalt()
				next.stop(os.Kill)
				old.stderr.await("upgrade failed")
				old.expectServed()
			}
			if flags != nil {
				s.refused("the same --store", serveUpgradable("--takeover")...)
			}
			next := old.launchSuccessor("")
			next.awaitReady()
			old.expectWhole(next.process)
		})
	}
}

func TestADaemonKillsASuccessorThatHasFrozen(t *testing.T) {
	old := newSite(t).startTally("")
	next := old.launchSuccessor("replayed")
	next.awaitHalt()
	old.must(next.cmd.Process.Signal(syscall.SIGSTOP))
	old.stderr.await("upgrade failed.*took too long")
	old.expectServed()
}

func TestASuccessorsDeathAfterTheCommitIsACrash(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"sent confirmation", "received farewell"} {
		t.Run(step, func(t *testing.T) {
			old := newSite(t).startTally("")
			next := old.launchSuccessor(step)
			next.awaitHalt()
			next.stop(os.Kill)
			old.expectCrash()
			old.awaitExit()
		})
	}
}

func TestADaemonIsKilledAtEachStep(t *testing.T) {
	t.Parallel()
	for step, handedOver := range map[string]bool{
		"received hello": false, "sent offer": false, "received ready": false, "sent connections": false, "received receipt": false,
		"sent estate": true, "received confirmation": true, "sent farewell": true,
	} {
		t.Run(step, func(t *testing.T) {
			old := newSite(t).startTally(step)
			next := old.launchSuccessor("")
			old.awaitHalt()
			old.stop(os.Kill)
			if step == "received hello" {
				next.awaitFailure("cannot take over")
				old.expectCrash()
				return
			}
			next.awaitReady()
			plain, secured := old.clients[0], old.clients[1]
			secured.expectBroken()
			old.expectStored(2)
			if handedOver {
				plain.ask("dd", "2")
			} else {
				plain.expectBroken()
			}
			old.dial(old.addrs["default"], "").ask("add", "1")
		})
	}
}

func TestASuccessorThatCannotStartChangesNothing(t *testing.T) {
	s := newSite(t)
	old := s.startTally("")
	secret := s.command("secrets", "set", "API")
	secret.Stdin = strings.NewReader("hush")
	s.must(secret.Run())
	s.write("other.key", strings.Repeat("A", 43)+"=\n")
	for cause, flags := range map[string][]string{
		"unknown flag":      {"--no-such-flag"},
		"nowhere.pem":       {"--tcp-listen-addrs", "more=127.0.0.1:0;self-signed;client-ca=nowhere.pem"},
		"in use":            {"--tcp-listen-addrs", "more=" + s.silentAddr()},
		"--secret-key-file": {"--secret-key-file", "other.key"},
	} {
		old.launchSuccessor("", flags...).awaitFailure(cause)
		old.expectServed()
	}
	// A successor that came as far as the store might have migrated it, and left the daemon none to go on with.
	if len(old.logs("handing over")) > 0 {
		t.Error("the daemon let go of its store")
	}

	next := old.launchSuccessor("received estate")
	next.awaitHalt()
	s.must(old.cmd.Process.Signal(syscall.SIGSTOP))
	s.execSQLite(`UPDATE migrations SET version = version + 100`)
	next.goOn()
	next.awaitFailure("the store's schema is version")
	s.execSQLite(`UPDATE migrations SET version = version - 100`)
	s.must(old.cmd.Process.Signal(syscall.SIGCONT))
	old.expectWhole(old.process)
}

func TestADaemonThatCouldNotStartAgainDoesNotHandOver(t *testing.T) {
	s := newSite(t)
	s.write("host.token", strings.Repeat("a", 32))
	old := s.startTally("", "--ahp-upstreams", "host=ws://"+s.silentAddr()+";token-file=host.token;tenants=default")
	s.must(os.Remove(s.path("host.token")))
	s.launch(s.command(serveUpgradable("--takeover")...)).awaitFailure("if its successor failed.*host.token")
	old.expectWhole(old.process)
}

// silentAddr returns a port that is taken, and never answers.
func (s *site) silentAddr() string {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.Cleanup(func() { _ = socket.Close() })
	return socket.Addr().String()
}

func TestASuccessorThatIsStoppedLeavesTheDaemonServing(t *testing.T) {
	old := newSite(t).startTally("")
	for _, step := range []string{"received offer", "received estate", "replayed"} {
		next := old.launchSuccessor(step)
		next.awaitHalt()
		old.must(next.cmd.Process.Signal(sigterm))
		time.Sleep(200 * time.Millisecond) // nothing tells that the signal has arrived
		next.goOn()
		next.awaitExit()
		old.stderr.await("upgrade failed")
		old.expectServed()
	}
	old.expectWhole(old.process)
}

func TestADaemonThatIsStoppedDuringAHandover(t *testing.T) {
	t.Parallel()
	t.Run("drains if it has its connections", func(t *testing.T) {
		old := newSite(t).startTally("")
		next := old.launchSuccessor("received offer")
		next.awaitHalt()
		old.must(old.cmd.Process.Signal(sigterm))
		old.stderr.await("upgrade failed")
		next.goOn()
		next.awaitFailure("the daemon is stopping")
		for _, c := range old.clients {
			c.expectClose()
		}
		old.awaitExit()
	})
	t.Run("hands over if it has sent them", func(t *testing.T) {
		old := newSite(t).startTally("sent connections", "--tcp-drain-timeout", "1ms")
		next := old.launchSuccessor("")
		old.awaitHalt()
		old.must(old.cmd.Process.Signal(sigterm))
		old.goOn()
		next.awaitReady()
		old.awaitExit()
		old.clients[0].ask("dd", "2")
		old.clients[1].expectBroken()
	})
}

func TestOneOfTwoSuccessorsIsRefused(t *testing.T) {
	old := newSite(t).startTally("")
	first := old.launchSuccessor("received offer")
	first.awaitHalt()
	old.launchSuccessor("").awaitFailure("another upgrade is under way")
	first.goOn()
	first.awaitReady()
	old.expectWhole(first.process)
}

func TestADaemonThatCannotHandOverIsLeftRunning(t *testing.T) {
	s := newSite(t)
	s.must(os.Mkdir(s.dataDir, 0o700))
	socket, err := net.Listen("unix", s.dataFile("admin.sock"))
	s.must(err)
	var serving sync.WaitGroup
	serving.Go(func() { _ = http.Serve(socket, http.NotFoundHandler()) })
	defer serving.Wait()
	defer socket.Close()
	s.expectOutput(false, "cannot hand over, and has been left as it is", serveUpgradable("--takeover")...)
	if files, _ := os.ReadDir(s.dataDir); len(files) != 1 {
		t.Errorf("the data directory has %v", files)
	}
}
