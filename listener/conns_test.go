package listener

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/txco/txco/listener/socket"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

func TestConnsAndKill(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options})
		before := time.Now()
		first := n.enter("Shop.Example").expect("hello\n").send("abc\n").expect("abc\n")
		second := n.enter("shop.example").expect("hello\n")

		conns := n.server.Conns()
		if len(conns) != 2 {
			t.Fatalf("got %+v", conns)
		}
		got := conns[0]
		if got.Listener != defaultName || got.Tenant != route.DefaultTenant || got.Stack != "shop/_tcp" ||
			got.BytesIn != 4 || got.BytesOut < 6 || got.Started.Before(before) || (got.Host == "shop.example") != (options != "") {
			t.Errorf("got %+v", got)
		}
		if n.server.Kill(got.ID, "acme") || n.server.Kill("nobody", "") {
			t.Error("killed another tenant's connection, or one that does not exist")
		}
		if !n.server.Kill(got.ID, route.DefaultTenant) || n.server.Kill(got.ID, "") {
			t.Error("Kill should succeed once")
		}
		if left := n.server.Conns(); len(left) != 1 || left[0].ID != conns[1].ID {
			t.Errorf("left %+v", left)
		}
		first.expectLast("")
		n.closed(reasonKilled).want(t, fields{"conn": got.ID, "client": got.Client})
		second.send("x\n").expect("x\n")
	})
}

func TestKillEndsAHandshake(t *testing.T) {
	n := start(t, setup{options: ";self-signed"})
	silent := n.dial()
	n.enter("shop.example").expect("hello\n") // accepted after the silent one
	pending := n.server.Conns()[0]
	if pending.Client != silent.socket.LocalAddr().String() || n.server.Kill(pending.ID, route.DefaultTenant) || !n.server.Kill(pending.ID, "") {
		t.Fatalf("only the operator should be able to kill %+v", pending)
	}
	silent.expectSilence()
	n.closed(reasonKilled)
}

func TestKillResetsAHandlerThatDoesNotRead(t *testing.T) {
	n := start(t, setup{custom: func(_ context.Context, rc tcp.RoutedConn) (err error) {
		for chunk := []byte(strings.Repeat("x", 64<<10)); err == nil; {
			_, err = rc.Conn.Write(chunk)
		}
		return err
	}})
	c := n.dial().expect("hello\nx")
	n.server.Kill(n.server.Conns()[0].ID, "")
	n.closed(reasonKilled)
	if _, err := io.Copy(io.Discard, c.r); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a reply that was cut short ended with %v", err)
	}
}

func TestSetDrainingTurnsAwayOnlyNewConnections(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options})
		open := n.enter("shop.example").expect("hello\n")
		n.server.SetDraining(true)
		n.enter("shop.example").expectLast("503 draining\n")
		open.send("x\n").expect("x\n")
		states := []bool{n.server.Draining()}

		n.server.SetDraining(false)
		n.enter("shop.example").expect("hello\n")
		states = append(states, n.server.Draining())

		n.shutDown()
		open.expectLast("")
		n.server.SetDraining(false)
		states = append(states, n.server.Draining())
		if !slices.Equal(states, []bool{true, false, true}) {
			t.Errorf("Draining was %v", states)
		}
	})
}

func TestActivatedSocketIsLetGoBeforeTheDrain(t *testing.T) {
	held := must(socket.Listen("127.0.0.1:0")) // as systemd holds it
	defer held.Close()
	finish := make(chan struct{})
	n := start(t, setup{
		custom: func(_ context.Context, rc tcp.RoutedConn) error {
			_, err := rc.Receive()
			_, _ = io.WriteString(rc.Conn, "draining\n")
			<-finish
			return err
		},
		tune: func(o *Options, _ *control.Options) {
			o.Specs[0].Addr = "systemd:main"
			o.Bind = func(string, string) (*net.TCPListener, error) {
				file, err := held.File()
				if err != nil {
					t.Skip("cannot share a socket here: ", err)
				}
				defer file.Close()
				return must(net.FileListener(file)).(*net.TCPListener), nil
			}
		},
	})
	old := n.dial().expect("hello\n")
	n.shutDown()
	old.expect("draining\n")
	late := n.dial()
	close(finish)
	old.expectLast("")
	await(t, n.stopped)

	check(t, held.SetDeadline(time.Now().Add(patience)))
	next, err := held.Accept()
	check(t, err)
	must(io.WriteString(next, "next\n"))
	check(t, next.Close())
	late.expectLast("next\n")
}

func TestKillEndsTheRunInHand(t *testing.T) {
	n := start(t, setup{rules: []string{greetRule, parrotRule, `WHEN @client.text == "spin" EMIT @goto = 300`}, tune: func(_ *Options, r *control.Options) {
		r.MaxHops, r.MaxFuel, r.MaxRunBytes = 0, 0, 0
	}})
	c := n.dial().expect("hello\n").send("first\nspin\n")
	for n.server.Conns()[0].BytesIn == 0 {
		runtime.Gosched()
	}
	n.server.Kill(n.server.Conns()[0].ID, "")
	n.closed(reasonKilled) // which follows the run
	_, _ = io.Copy(io.Discard, c.r)
}
