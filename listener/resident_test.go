package listener

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/control"
)

// handOver moves the connections to a new Server in the same process, as after a failed upgrade.
func (n *node) handOver() {
	old := n.server
	moving, _, ok := old.HandOver(n.t.Context(), func() {})
	if !ok {
		n.t.Fatal("the handover was refused")
	}
	next := must(Listen(old.opts))
	next.Adopt(moving)
	next.Proceed()
	n.server = next
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	running.Go(func() { old.Linger(ctx) })
	running.Go(func() { check(n.t, next.Serve(ctx)) })
	n.t.Cleanup(func() {
		cancel()
		check(n.t, next.Close())
		running.Wait()
	})
}

func TestAHandlersEventsRunOnceThroughHandovers(t *testing.T) {
	n := start(t, setup{
		tune: func(_ *Options, r *control.Options) { r.Listeners[defaultName] = shop("_custom") },
		custom: func(ctx context.Context, rc tcp.RoutedConn) error {
			for lines := bufio.NewScanner(rc.Conn); lines.Scan(); {
				rc.AddFuel(7)
				res, err := rc.Emit(ctx, tcp.Event{Body: lines.Bytes(), Facts: map[string]any{"raw": "\xff<"}})
				if err != nil {
					return err
				}
				verdict := res.Payload.Get("@custom.res")
				fmt.Fprintln(rc.Conn, verdict.Get("body").String(), verdict.Get("raw").String())
			}
			return nil
		},
	})
	n.push("shop/_custom", `WHEN @src == "custom" EMIT @custom.res.body = @client.text, @custom.res.raw = @custom.raw`)
	c := n.dial().send("first\n").expect("first \xff<\n")
	const rounds, lines = 5, 200
	for round := range rounds {
		c.send(strings.Repeat(fmt.Sprintln(round), lines))
		n.handOver()
		c.expect(strings.Repeat(fmt.Sprintln(round, "\xff<"), lines))
	}
	c.finishSending().expectLast("")
	n.closed(reasonEOF).want(t, fields{"bytes_in": int64(6 + 2*rounds*lines), "conn_fuel": int64(100 + 7*(1+rounds*lines))})
}

func TestAHandlerWithAMailboxEndsAtAHandover(t *testing.T) {
	for _, early := range []bool{true, false} {
		n := start(t, setup{
			tune: func(_ *Options, r *control.Options) { r.Listeners[defaultName] = shop("_custom") },
			custom: func(_ context.Context, rc tcp.RoutedConn) error {
				for {
					if _, err := rc.Receive(); err != nil {
						return err
					}
					rc.Mailbox()
					fmt.Fprint(rc.Conn, "opened")
				}
			},
		})
		n.push("shop/_custom", greetRule)
		c := n.dial().expect("hello\n")
		if early {
			c.send("x").expect("opened")
		}
		n.handOver()
		if !early {
			c.send("x").expect("opened")
		}
		c.expectLast("")
		n.closed(reasonShutdown)
	}
}

func TestARelayGoesOnInItsOwnProcess(t *testing.T) {
	n := startRelay(t, "")
	b := n.backend
	c, far := n.dial(), b.accept()
	for range 5 {
		c.send("ping")
		n.handOver()
		far.expect("ping").send("pong")
		c.expect("pong")
	}
	c.finishSending()
	far.expectLast("")
	c.expectLast("")
	n.closed(reasonEOF).want(t, fields{"bytes_in": int64(20), "bytes_out": int64(20), "to": b.addr})
}
