package listener

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/route/control"
)

const upgradeRequest = "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"

// failingOp is refused by the egress policy, and so dials nothing.
const failingOp = `EXEC "http://127.0.0.1:1/"`

func (c *client) expectHTTP(status int, text string) {
	c.t.Helper()
	reply, err := http.ReadResponse(c.r, nil)
	check(c.t, err)
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body) // a reset may follow it
	if reply.StatusCode != status || !strings.Contains(string(body), text) {
		c.t.Fatalf("got %s, %q; want %d and %q", reply.Status, body, status, text)
	}
}

func TestAHPUpgradeOverTheRate(t *testing.T) {
	t.Parallel()
	n := startAHP(t, newBackend(t).addr, `EMIT @ahp.res.allow = true`)
	n.saveTenant(control.Tenant{Rate: 0.001, Burst: 1}) // enough for the connect run alone
	n.dial().send(upgradeRequest).expectHTTP(http.StatusTooManyRequests, "rate_limited")
	n.closed(reasonDenied).mentions(t, "429")
	n.dial().send(upgradeRequest).expectHTTP(http.StatusTooManyRequests, "rate_limited") // and now not for that
	n.saveTenant(control.Tenant{Suspended: true})
	n.dial().send(upgradeRequest).expectHTTP(http.StatusServiceUnavailable, "suspended")
}

func TestAHPChannelOverTheRate(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	n := startAHP(t, b.addr, `EMIT @ahp.res.allow = true`)
	n.saveTenant(control.Tenant{Rate: 0.001, Burst: 3}) // to connect, upgrade and open one
	tunnel := n.tunnel("")
	conn, far := must(tunnel.Dial(t.Context(), b.addr)), b.accept()
	_, err := tunnel.Dial(t.Context(), b.addr)
	if err == nil || !strings.Contains(err.Error(), "not available for now: rate_limited") {
		t.Errorf("a second channel: %v", err)
	}
	must(io.WriteString(conn, "still open"))
	far.expect("still open")
}

func TestAHPWhenAnOpFails(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	n := startAHP(t, b.addr, `WHEN @ahp.phase == "upgrade" `+failingOp)
	n.dial().send(upgradeRequest).expectHTTP(http.StatusServiceUnavailable, "no verdict")
	n.closed(reasonError).mentions(t, "op failed")

	n.push("shop/_ahp", `WHEN @ahp.phase == "upgrade" `+failingOp, `WHEN @error != null EMIT @ahp.res.allow = false`)
	n.dial().send(upgradeRequest).expectHTTP(http.StatusUnauthorized, "token")

	n.push("shop/_ahp", `WHEN @ahp.port == 1 `+failingOp, `WHEN @error == null EMIT @ahp.res.allow = true`)
	tunnel := n.tunnel("")
	conn, far := must(tunnel.Dial(t.Context(), b.addr)), b.accept()
	expectDialError(t, tunnel, "localhost:1", channel.ErrUnreachable)
	must(io.WriteString(conn, "still open"))
	far.expect("still open")
}

func TestAHPHandshakesAreBounded(t *testing.T) {
	t.Parallel()
	n := startAHP(t, newBackend(t).addr, `EMIT @ahp.res.allow = true`)
	answers := make(chan string, 1025)
	for range cap(answers) {
		c := n.dial()
		go func() {
			line, _ := c.r.ReadString('\n')
			answers <- line
		}()
	}
	if got := await(t, answers); !strings.HasPrefix(got, "HTTP/1.1 503") {
		t.Errorf("the first answer to a silent client is %q", got)
	}
	n.closed(reasonError).mentions(t, "too many handshakes")
}
