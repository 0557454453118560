package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/control"
)

func TestDrain(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		gate := newGate(t)
		n := start(t, setup{options: options, rules: []string{greetRule, gate.rule(`"a"`), parrotRule}, tune: gate.allow})
		idle := n.enter("").expect("hello\n")
		busy := n.enter("").expect("hello\n").send("a\nb\n")
		await(t, gate.reached)

		n.shutDown()
		idle.expectLast("")
		n.closed(reasonShutdown)
		n.enter("").expectLast("503 draining\n")
		n.closed(reasonDenied).want(t, fields{"tenant": "", "conn_fuel": 0})

		// A reader that has been told to stop, but has not had a processor since, still takes this line.
		busy.send("late\n")
		gate.open()
		if last := must(io.ReadAll(busy.expect("a\nb\n").r)); len(last) > 0 && string(last) != "late\n" {
			t.Fatalf("read %q after the replies", last)
		}
		check(t, busy.socket.Close())
		n.closed(reasonShutdown)
		await(t, n.stopped)
	})
}

func TestDrainAnswersASlowRun(t *testing.T) {
	t.Parallel()
	n := start(t, setup{custom: func(ctx context.Context, rc tcp.RoutedConn) error {
		_, err := rc.Receive()
		<-time.After(drainGrace + brief)
		_, _ = fmt.Fprint(rc.Conn, errors.Is(err, tcp.ErrShutdown), ctx.Err())
		return err
	}})
	c := n.dial().expect("hello\n")
	n.shutDown()
	c.expectLast("true <nil>")
}

func TestDrainIsNotDelayedByClients(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		t.Parallel()
		n := start(t, setup{options: options, rules: []string{bigReplyRule}})
		n.enter("").send(strings.Repeat("big\n", 32)).expect("x") // more than the sockets hold, and reads no more
		n.awaitTracked(n.dial())                                  // says nothing, and never closes
		for options == "" && n.server.Conns()[1].Tenant == "" {
			runtime.Gosched() // with no handshake to hold it, it would be told 503 until it is routed
		}
		n.shutDown()
		await(t, n.stopped) // well short of every timeout
		n.closed(reasonShutdown)
		n.closed(reasonShutdown)
	})
}

func TestDrainRefusesAHandshakeInProgress(t *testing.T) {
	n := start(t, setup{options: ";self-signed"})
	idle, late := n.enter("").expect("hello\n"), n.dial()
	n.awaitTracked(late)
	n.shutDown()
	idle.expectLast("")
	late.handshake(late.socket, &tls.Config{})
	late.expectLast("503 draining\n")
}

func TestWhatIsLeftIsCancelled(t *testing.T) {
	for name, tt := range map[string]struct {
		drain time.Duration
		stop  func(*node)
	}{
		"at the drain timeout": {brief, func(n *node) { n.shutDown() }},
		"by Close":             {time.Hour, func(n *node) { check(n.t, n.server.Close()) }},
		"by Close in a drain":  {time.Hour, func(n *node) { n.shutDown(); check(n.t, n.server.Close()) }},
	} {
		t.Run(name, func(t *testing.T) {
			serving := make(chan struct{})
			n := start(t, setup{
				tune: func(o *Options, _ *control.Options) { o.DrainTimeout = tt.drain },
				custom: func(ctx context.Context, _ tcp.RoutedConn) error {
					close(serving)
					<-ctx.Done()
					return ctx.Err()
				},
			})
			c := n.dial().expect("hello\n")
			await(t, serving)
			tt.stop(n)
			await(t, n.stopped)
			n.closed(reasonShutdown)
			c.expectReset()
		})
	}
}
