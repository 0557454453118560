package listener

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/control"
)

func TestEcho(t *testing.T) {
	long := strings.Repeat("x", 700)
	for _, tt := range []struct {
		why     string
		options string
		talk    func(*client)
		bytes   int
		reason  reason
	}{
		{"limit", "", func(c *client) { c.send(long).expectLast(long[:500]) }, 500, reasonClosed},
		{"eof", "", func(c *client) { c.send("a\x00").expect("a\x00").send("b").finishSending().expectLast("b") }, 3, reasonEOF},
		{"idle", ";idle=50ms", func(c *client) { c.expectLast("") }, 0, reasonIdle},
		{"error", "", (*client).reset, 0, reasonReset},
	} {
		t.Run(tt.why, func(t *testing.T) {
			n := start(t, setup{name: "unmapped", options: ";self-signed;handler=echo" + tt.options})
			n.bind("shop.example", "shop", true)
			n.enter("shop.example").expectLast("") // shop/_tcp does not opt in to echo
			n.closed(reasonUnrouted)

			n.push("shop/_echo",
				`WHEN @src == "tcp" && @tcp.inlet == "_echo" EMIT @tcp.res.write = "ZWNobyByZWFkeQo="`,
				// The rule fails if the facts are wrong, which the usage line shows.
				fmt.Sprintf(`WHEN @src == "echo" && (@echo.bytes != %d || @echo.reason != %q) EMIT .x = &div(1, @none)`, tt.bytes, tt.why))
			tt.talk(n.enter("shop.example").expect("echo ready\n"))
			n.closed(tt.reason).want(t, fields{"stack": "shop/_echo"})
			if usage := n.usage(); len(usage) != 2 || usage[1].Src != "echo" || usage[1].Status != "ok" {
				t.Errorf("billed %+v", usage)
			}
		})
	}
}

func TestHandlerSeesItsRouteAndVerdict(t *testing.T) {
	n := start(t, setup{name: "unmapped", options: doors["edge"], custom: func(ctx context.Context, rc tcp.RoutedConn) error {
		res, err := rc.Emit(ctx, tcp.Event{Body: []byte("body"), Facts: map[string]any{
			"cmd": "PING", "src": "forged", "client": map[string]any{"ip": "forged"},
		}})
		if err == nil {
			_, err = fmt.Fprintln(rc.Conn, rc.Tenant, rc.Stack, rc.Host, rc.Conn.RemoteAddr(), res.Payload.Get("@custom.res.say").String())
		}
		return err
	}})
	n.bind("shop.example", "shop", true)
	n.push("shop/_custom", `WHEN @src == "custom" EMIT @custom.res.say = &join(&array(@custom.cmd, @client.text, @client.ip, @tcp.inlet), " ")`)
	n.enter("Shop.Example.:6697").expectLast("default shop/_custom shop.example 192.0.2.1:40000 PING body 192.0.2.1 _custom\n")
	n.closed(reasonClosed)
}

func TestHandlerPanicCostsOneConnection(t *testing.T) {
	n := start(t, setup{
		tune: func(o *Options, r *control.Options) { o.MaxConns, r.MaxConnsPerTenant = 1, 1 },
		custom: func(context.Context, tcp.RoutedConn) error {
			panic("boom")
		},
	})
	for range 2 {
		n.dial().expectLast("hello\n")
		n.closed(reasonPanic).mentions(t, "boom")
	}
	if trace := fmt.Sprint(n.awaitLog("panic", 0).ContextMap()["trace"]); !strings.Contains(trace, "handler_test.go") {
		t.Errorf("the trace does not reach the handler: %s", trace)
	}
}

func TestHandlerErrorsBecomeReasons(t *testing.T) {
	for want, handler := range map[reason]handlerFunc{
		reasonEOF: func(_ context.Context, rc tcp.RoutedConn) error {
			_, err := io.Copy(io.Discard, rc.Conn) // nil, at the end of the stream
			return err
		},
		reasonIdle: func(_ context.Context, rc tcp.RoutedConn) error {
			_ = rc.Conn.SetDeadline(longAgo)
			_, err := rc.Conn.Read(make([]byte, 1))
			return fmt.Errorf("reading a frame: %w", err)
		},
		reasonError: func(context.Context, tcp.RoutedConn) error {
			return &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded} // not the client's
		},
	} {
		n := start(t, setup{custom: handler})
		n.dial().finishSending().expectLast("hello\n")
		n.closed(want)
	}
}

func TestEmitErrorEndsTheConnection(t *testing.T) {
	conns, release := make(chan tcp.RoutedConn, 1), make(chan struct{})
	n := start(t, setup{custom: func(_ context.Context, rc tcp.RoutedConn) error {
		conns <- rc
		_, err := rc.Receive()
		_, _ = fmt.Fprint(rc.Conn, err)
		<-release
		return nil
	}})
	c := n.dial().expect("hello\n")
	rc := await(t, conns)
	n.saveTenant(control.Tenant{Suspended: true})
	var denied *tcp.DeniedError
	if _, err := rc.Emit(t.Context(), tcp.Event{}); !errors.As(err, &denied) {
		t.Errorf("Emit returned %v", err)
	}
	close(release)
	c.expectLast("403 suspended")
	n.closed(reasonDenied)

	n.saveTenant(control.Tenant{})
	if _, err := rc.Emit(t.Context(), tcp.Event{}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Emit after the close returned %v", err)
	}
}

// scopeFuel is what a run of a one-scope stack costs by itself.
const scopeFuel = 10

func TestFuelIsCarriedOntoRuns(t *testing.T) {
	n := start(t, setup{
		rules: []string{`EMIT .a = 1`},
		tune:  func(_ *Options, r *control.Options) { r.MaxFuel = 1000 },
		custom: func(ctx context.Context, rc tcp.RoutedConn) error {
			emit := func() { must(rc.Emit(ctx, tcp.Event{})) }
			must(io.CopyN(io.Discard, rc.Conn, mib+mib/200)) // 100.5
			emit()
			must(rc.Conn.Write(make([]byte, mib/200+2))) // 0.5
			emit()
			rc.AddFuel(1200)
			emit()
			emit()
			return nil
		},
	})
	n.dial().send(strings.Repeat("x", mib+mib/200)).expectLast(strings.Repeat("\x00", mib/200+2))
	n.closed(reasonClosed).want(t, fields{"conn_fuel": 100 + 101 + 1200, "conn_fuel_unbilled": 200})
	var carried []int64
	for _, line := range n.usage() {
		carried = append(carried, line.Fuel-scopeFuel)
	}
	if want := []int64{100, 100, 1, 500, 500}; !slices.Equal(carried, want) {
		t.Errorf("runs carried %v, want %v", carried, want)
	}
}

func TestFuelAddsUpUnderConcurrentEmits(t *testing.T) {
	const workers, events = 4, 200
	n := start(t, setup{
		rules: []string{`EMIT .a = 1`},
		tune:  func(o *Options, r *control.Options) { o.ConnFuel, r.MaxFuel = 0, 100 },
		custom: func(ctx context.Context, rc tcp.RoutedConn) error {
			var group sync.WaitGroup
			for range workers {
				group.Go(func() {
					for range events {
						rc.AddFuel(60)
						must(rc.Emit(ctx, tcp.Event{}))
					}
				})
			}
			group.Wait()
			return nil
		},
	})
	n.dial().expectLast("")
	closed, usage := n.closed(reasonClosed), n.usage()
	unbilled := int64(workers * events * 60)
	for _, line := range usage {
		unbilled -= line.Fuel - scopeFuel
	}
	closed.want(t, fields{"conn_fuel": workers * events * 60, "conn_fuel_unbilled": unbilled})
	if len(usage) != 1+workers*events {
		t.Errorf("%d usage lines", len(usage))
	}
}
