package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/egress"
)

// leave has the node's Server hand over, and linger until the test ends.
func (n *node) leave() []Moving {
	old := n.server
	moving, _, left := old.HandOver(n.t.Context(), func() {})
	if !left {
		n.t.Error("nothing was handed over")
	}
	lingered := make(chan struct{})
	n.stopped = lingered
	go func() {
		defer close(lingered)
		old.Linger(context.Background())
	}()
	n.t.Cleanup(func() {
		_ = old.Close()
		<-lingered
	})
	return moving
}

// succeed returns a node with the same Router, and a new Server that has adopted some connections.
func (n *node) succeed(moving []Moving, changes ...func(*Options)) *node {
	opts := n.server.opts
	for _, change := range changes {
		change(&opts)
	}
	next := &node{t: n.t, server: must(Listen(opts)), control: n.control, logs: n.logs, logged: n.logged}
	next.server.Adopt(moving)
	next.server.Proceed()
	var serving sync.WaitGroup
	serving.Go(func() { _ = next.server.Serve(context.Background()) })
	n.t.Cleanup(func() {
		_ = next.server.Close()
		serving.Wait()
	})
	return next
}

func (n *node) upgrade(changes ...func(*Options)) *node { return n.succeed(n.leave(), changes...) }

func listeningOn(entry string) func(*Options) {
	return func(o *Options) { o.Specs = must(ParseSpecs([]string{entry})) }
}

func (c *client) expectBroken() {
	c.t.Helper()
	if _, err := io.Copy(io.Discard, c.r); !errors.Is(err, syscall.ECONNRESET) {
		c.t.Fatalf("the connection ended with %v, want a reset", err)
	}
}

func TestAClientsFactsOutlastAHandOver(t *testing.T) {
	rules := []string{`WHEN @tcp.phase == "line" EMIT @tcp.res.send = f"{[@tcp.session.id, @client.ip, @tcp.tls]}\n"`}
	same := func(n *node, c *client, want string) {
		t.Helper()
		before := must(c.send("x\n").r.ReadString('\n'))
		n.upgrade().upgrade()
		if c.send("x\n").expect(before); !strings.Contains(before, want) {
			t.Errorf("%s lacks %s", before, want)
		}
	}
	n := start(t, setup{options: ";proxy=127.0.0.1", rules: rules})
	same(n, n.enter("shop.example"), "192.0.2.1")

	ca := issue("ca", nil)
	n = start(t, setup{options: ";self-signed", rules: rules, tune: trusting(t, ca)})
	c := n.dial()
	c.handshake(c.socket, &tls.Config{Certificates: []tls.Certificate{*issue("alice", ca)}})
	same(n, c, "CN=alice")
}

func TestASuccessorsAuthoritiesHoldForAdoptedClients(t *testing.T) {
	requiring := func(ca *tls.Certificate) func(*Options) {
		return func(o *Options) {
			listeningOn("127.0.0.1:0;self-signed")(o)
			trusting(t, ca)(o, nil)
		}
	}
	ca := issue("ca", nil)
	n := start(t, setup{options: ";self-signed", tune: trusting(t, ca)})
	c := n.dial()
	c.handshake(c.socket, &tls.Config{Certificates: []tls.Certificate{*issue("alice", ca)}})
	c.expect("hello\n")
	n.upgrade(requiring(issue("ca", nil)))
	c.expectSilence()

	n = start(t, setup{options: ";self-signed"})
	c = n.enter("shop.example").expect("hello\n")
	n.upgrade(requiring(ca))
	_, _ = io.WriteString(c.conn, "x\n") // it may have been closed already
	c.expectSilence()
}

func TestStartTLSBetweenTwoHandOvers(t *testing.T) {
	n := start(t, setup{options: ";self-signed;starttls", rules: startTLSRules})
	c := n.dial().send("a\n").expect("a false \n")
	n = n.upgrade()
	c.send("tls\n").expect("go\n").handshake(c.socket, &tls.Config{ServerName: "mail.example"})
	n.upgrade()
	c.send("b\n").expect("b true mail.example\n")
	c.send("tls\n").reply().mentions(t, "has TLS already")
}

func TestALineOverTheLimitStaysDroppedAcrossAHandOver(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options, tune: func(o *Options, _ *control.Options) { o.MaxLineBytes = 16 }})
		c := n.enter("shop.example").send("a\n" + strings.Repeat("x", 100)).expect("hello\na\n")
		n = n.upgrade()
		c.send("yy")
		n.upgrade()
		c.send("z\nb\n").finishSending().expectLast("b\n")
	})
}

func TestAPauseAtRestEndsAMessage(t *testing.T) {
	const quiet = 500 * time.Millisecond
	n := start(t, setup{rules: []string{
		onConnect(`@tcp.res.frame = {quiet: "500ms"}, @tcp.res.send = "hello\n"`),
		`WHEN @tcp.phase == "line" EMIT @tcp.res.send = f"<{@client.text}>"`,
	}})
	c := n.dial().expect("hello\n").send("a")
	n = n.upgrade()
	c.send("b").expect("<ab>")

	n.rest()
	c.send("c")
	sleepInSteps(quiet + 3*brief)
	n.upgrade()
	c.send("d").expect("<c><d>")
}

func TestAPauseBetweenTwoServersEndsAMessage(t *testing.T) {
	const quiet = 200 * time.Millisecond
	rules := []string{
		onConnect(`@tcp.res.frame = {quiet: "200ms"}, @tcp.res.send = "hello\n"`),
		`WHEN @tcp.phase == "line" EMIT @tcp.res.send = f"<{@client.text}>"`,
	}
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options, rules: rules})
		c := n.enter("").expect("hello\n")
		var moving []Moving
		sendAndPause := func(text string) {
			socket := moving[0].Sockets[0]
			before := waiting(socket)
			for c.send(text); waiting(socket) == before; {
				time.Sleep(time.Millisecond)
			}
			time.Sleep(2 * quiet)
		}

		leave := func() {
			moving = n.leave()
			moving[0].Complete()
		}

		// Until its snapshot is complete, the old Server measures every pause.
		moving = n.leave()
		for _, text := range []string{"x", "y", "z"} {
			c.send(text)
			sleepInSteps(3 * quiet)
		}
		n = n.succeed(moving)
		c.expect("<x><y><z>")

		leave()
		sendAndPause("a")
		n = n.succeed(moving)
		c.send("b").expect("<a><b>")

		leave()
		time.Sleep(2 * quiet)
		n = n.succeed(moving)
		c.send("c").expect("<c>")

		// The system keeps the time of only the latest packet.
		leave()
		sendAndPause("d")
		sendAndPause("e")
		n.succeed(moving)
		c.expectLast("")
	})
}

func TestTheBacklogOfAClientThatNeverReadsIsHandedOver(t *testing.T) {
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		const lines = 20
		var requests atomic.Int32
		begun, left := make(chan struct{}), make(chan struct{})
		slow := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			if requests.Add(1) == 1 {
				close(begun)
			}
			select {
			case <-left:
			case <-time.After(10 * brief):
			}
		}))
		defer slow.Close()
		n := start(t, setup{
			options: options,
			rules:   []string{bigReplyRule, `WHEN @client.text == "slow" EXEC "` + slow.URL + `"`},
			tune: func(o *Options, r *control.Options) {
				o.RespTimeout, r.Egress = 3*time.Second, must(egress.New(egress.Options{Loopback: true}))
			},
		})
		n.enter("").send(strings.Repeat("big\n", 32) + strings.Repeat("slow\n", lines))
		await(t, begun)
		moving := n.leave()
		close(left)
		if len(moving) != 1 {
			t.Fatalf("%d connections were handed over, want 1", len(moving))
		}
		n.succeed(moving).closed(reasonStalled)
		if got := requests.Load(); got != lines {
			t.Errorf("%d of %d lines were run", got, lines)
		}
	})
}

func TestTimersThatFallDueDuringAHandOverRunInOrder(t *testing.T) {
	n := start(t, setup{rules: []string{
		onConnect(`@tcp.res.timer = {a: "340ms", b: "330ms", c: "320ms", d: "300ms", e: "310ms"}, @tcp.res.send = "hello\n"`),
		`WHEN @tcp.phase == "timer" EMIT @tcp.res.send = @tcp.timer`,
	}})
	c := n.dial().expect("hello\n")
	moving := n.leave()
	time.Sleep(4 * brief)
	n.succeed(moving)
	c.expect("decba")
}

func TestADroppedListenersConnectionsKeepTheirIdleTimeout(t *testing.T) {
	n := start(t, setup{options: ";idle=0", tune: func(o *Options, _ *control.Options) { o.IdleTimeout = brief }})
	c := n.dial().expect("hello\n")
	n.upgrade(listeningOn("other=127.0.0.1:0")).upgrade()
	time.Sleep(3 * brief)
	c.send("a\n").expect("a\n")
}

// stall is a destination of HTTP ops, which holds each request until it is released.
type stall struct {
	url              string
	arrived, release chan struct{}
}

func newStall(t *testing.T) *stall {
	s := &stall{arrived: make(chan struct{}, 8), release: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.arrived <- struct{}{}
		select {
		case <-s.release:
		case <-t.Context().Done():
		}
		w.WriteHeader(http.StatusNoContent)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func TestSlowConnectionsKeepNoOtherWaitingForAHandOver(t *testing.T) {
	op := newStall(t)
	n := start(t, setup{
		options: ";self-signed",
		rules:   []string{greetRule, `WHEN @client.text == "op" EXEC "` + op.url + `"`, parrotRule},
		tune:    func(_ *Options, r *control.Options) { r.Egress = must(egress.New(egress.Options{Loopback: true})) },
	})
	quick, slow, deaf := n.enter("").expect("hello\n"), n.enter("").expect("hello\n"), n.enter("").expect("hello\n")
	slow.send("op\n")
	await(t, op.arrived)
	for line := bytes.Repeat([]byte(strings.Repeat("x", 1023)+"\n"), 64); ; {
		check(t, deaf.socket.SetWriteDeadline(time.Now().Add(3*brief)))
		if _, err := deaf.conn.Write(line); err != nil {
			break
		}
	}
	silent := n.dial()
	n.enter("").expect("hello\n") // which was accepted after the silent one

	left := make(chan []Moving)
	go func() { left <- n.leave() }()
	for end := time.Now().Add(2 * restWithin); time.Now().Before(end); {
		quick.send("a\n").expect("a\n")
	}
	n.enter("").expect("hello\n")
	close(op.release)
	slow.expect("op\n").send("a\n").expect("a\n")

	deaf.reset()
	silent.handshake(silent.socket, &tls.Config{})
	n.succeed(await(t, left))
	for _, c := range []*client{quick, slow, silent.expect("hello\n")} {
		c.send("b\n").expect("b\n")
	}
}

func TestEndsPassThroughAPump(t *testing.T) {
	pumped := func(t *testing.T, timeout time.Duration) (old, next *node, c *client) {
		old = start(t, setup{
			options: ";self-signed",
			rules:   []string{greetRule, parrotRule, `WHEN @client.text == "quit" EMIT @tcp.res.action = "close"`},
			tune:    func(o *Options, _ *control.Options) { o.RespTimeout = timeout },
		})
		c = old.enter("").expect("hello\n")
		return old, old.upgrade(), c
	}
	for name, end := range map[string]func(*node, *client){
		"the client's half-close": func(n *node, c *client) {
			c.send("a\n").finishSending().expectLast("a\n")
			n.closed(reasonEOF)
		},
		"the client's reset": func(n *node, c *client) {
			c.reset()
			n.closed(reasonReset)
		},
		"the node's close": func(_ *node, c *client) { c.send("quit\n").expectLast("quit\n") },
		"the node's reset": func(n *node, c *client) {
			check(c.t, n.server.Close())
			c.expectBroken()
		},
	} {
		t.Run(name, func(t *testing.T) {
			old, next, c := pumped(t, patience)
			end(next, c)
			await(t, old.stopped)
		})
	}
	t.Run("a client that does not read", func(t *testing.T) {
		old, _, c := pumped(t, 3*brief)
		// The reply fits between the node and the pump, but not between the pump and the client.
		check(t, old.server.roster.list()[0].stream.socket.(*net.TCPConn).SetWriteBuffer(4<<10))
		c.send(strings.Repeat("x", 512<<10) + "\nquit\n")
		await(t, old.stopped)
	})
}

func TestWhatAClientSentBeforeItLeftPassesThroughAPump(t *testing.T) {
	const lines = 2000
	n := start(t, setup{options: ";self-signed"})
	c := n.enter("").expect("hello\n")
	n.rest()
	c.send(strings.Repeat(strings.Repeat("x", 23)+"\n", lines))
	for unsent(c.socket) > 0 {
		time.Sleep(time.Millisecond)
	}
	c.reset()
	n.upgrade()
	n.awaitLog("connection closed", 0)
	for end := time.Now().Add(patience); len(n.usage()) != 1+lines; time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("%d lines were run of %d", len(n.usage())-1, lines)
		}
	}
}

// rest brings every connection to rest, as a handover begins by doing.
func (n *node) rest() {
	n.server.ending.Lock()
	defer n.server.ending.Unlock()
	n.server.restAll(n.t.Context())
}
