package listener

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/processor"
)

const admitRule = `WHEN @ahp.phase == "upgrade" && @ahp.token == "hush-right" EMIT @ahp.res.allow = true`

func startAHP(t *testing.T, reachable string, rules ...string) *node {
	n := start(t, setup{options: ";handler=ahp", tune: reaching(reachable)})
	n.push("shop/_ahp", rules...)
	return n
}

func (n *node) tunnel(token string) *channel.Client {
	c := must(channel.NewClient(channel.ClientOptions{URL: "ws://" + n.addr, Token: token}))
	n.t.Cleanup(func() { _ = c.Close() })
	return c
}

func expectDialError(t *testing.T, c *channel.Client, address string, want error) {
	t.Helper()
	if _, err := c.Dial(t.Context(), address); !errors.Is(err, want) {
		t.Fatalf("dialled %s with error %v, want %v", address, err, want)
	}
}

func TestAHPRefusesByDefault(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	n := startAHP(t, b.addr, `EMIT .nothing = 1`)
	for _, token := range []string{"", "hush-right"} {
		expectDialError(t, n.tunnel(token), b.addr, channel.ErrUnauthorized)
		n.closed(reasonDenied).mentions(t, "401")
	}
	n.push("shop/_ahp", admitRule)
	expectDialError(t, n.tunnel("hush-wrong"), b.addr, channel.ErrUnauthorized)
	expectDialError(t, n.tunnel("hush-right"), b.addr, channel.ErrDenied)
}

func TestAHPChannels(t *testing.T) {
	t.Parallel()
	b, forbidden := newBackend(t), newBackend(t)
	n := startAHP(t, b.addr, admitRule,
		`WHEN @ahp.phase == "open" && @ahp.token == "hush-right" EMIT @ahp.res.allow = true, .copy = &concat("is ", @ahp.token)`,
		`WHEN @ahp.host == "localhost" && @ahp.port == `+strings.TrimPrefix(forbidden.addr, "127.0.0.1:")+` EMIT @ahp.res.to = "`+b.addr+`"`,
		`WHEN @ahp.port == 1 EMIT @ahp.res.to = @ahp.token`)
	traces, stop := n.router.Watch(route.WatchOptions{})
	defer stop()
	expectDialError(t, n.tunnel("hush-wrong"), b.addr, channel.ErrUnauthorized)
	n.closed(reasonDenied)

	tunnel, data := n.tunnel("hush-right"), noise(mib)
	expectDialError(t, tunnel, forbidden.addr, channel.ErrDenied)
	expectDialError(t, tunnel, "127.0.0.1:1", channel.ErrUnreachable)
	for _, address := range []string{b.addr, strings.Replace(forbidden.addr, "127.0.0.1", "localhost", 1)} {
		conn := must(tunnel.Dial(t.Context(), address))
		far := b.accept()
		sent := far.upload(data)
		if got := must(io.ReadAll(conn)); string(got) != data {
			t.Fatalf("read %d bytes, which are not those sent", len(got))
		}
		check(t, await(t, sent))
		must(io.WriteString(conn, "thanks"))
		check(t, conn.Close())
		far.expectLast("thanks")
	}
	check(t, tunnel.Close())
	line := n.closed(reasonClosed)
	line.want(t, fields{"conn_fuel_unbilled": 0})
	if fuel := line["conn_fuel"].(int64); fuel < 100+2*fuelPerMiB || n.billed() < fuel {
		t.Errorf("billed %d for %v", n.billed(), line)
	}

	shown := n.usageLog.String()
	for _, entry := range n.logs.All() {
		shown += fmt.Sprintln(entry.Message, entry.ContextMap())
	}
	for len(traces) > 0 {
		shown += string(must(json.Marshal(<-traces))) + "\n"
	}
	if strings.Contains(shown, "hush") || !strings.Contains(shown, "is [REDACTED]") {
		t.Errorf("want the token redacted, in\n%s", shown)
	}
}

func TestRelayIntoATunnel(t *testing.T) {
	t.Parallel()
	b, data := newBackend(t), noise(5*mib)
	tunnel := startAHP(t, b.addr, `EMIT @ahp.res.allow = true`).tunnel("")
	n := startRelay(t, "", func(o *Options, _ *control.Options) {
		o.Dial = func(ctx context.Context, to processor.Destination) (net.Conn, error) {
			return tunnel.DialContext(ctx, "tcp", to.Address)
		}
	})
	n.backend = b
	n.decide(`@forward.res.to = %q`, b.addr)

	near, far := n.pair()
	sent := far.upload(data)
	near.expect(data)
	check(t, await(t, sent))
	near.send("thanks").finishSending().expectLast("")
	far.expectLast("thanks")

	near, far = n.pair()
	near.reset()
	far.expectReset()

	near, far = n.pair()
	far.reset()
	near.expectReset()
}

func TestAHPEndsWithItsTenant(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	n := startAHP(t, b.addr, `EMIT @ahp.res.allow = true`)
	conn := must(n.tunnel("").Dial(t.Context(), b.addr))
	far := b.accept()
	n.saveTenant(control.Tenant{Suspended: true})
	check(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
	if _, err := io.ReadAll(conn); !errors.Is(err, channel.ErrReset) {
		t.Errorf("read with error %v, want a reset", err)
	}
	far.expectReset()
	n.closed(reasonDenied)
}
