package listener

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/processor"
)

// backend is a destination whose end of each connection the test plays.
type backend struct {
	t      *testing.T
	socket *net.TCPListener
	addr   string
}

func newBackend(t *testing.T) *backend {
	socket := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { _ = socket.Close() })
	return &backend{t, socket, socket.Addr().String()}
}

func (b *backend) accept() *client {
	b.t.Helper()
	check(b.t, b.socket.SetDeadline(time.Now().Add(patience)))
	socket, err := b.socket.AcceptTCP()
	check(b.t, err)
	b.t.Cleanup(func() { _ = socket.Close() })
	check(b.t, socket.SetDeadline(time.Now().Add(patience)))
	return &client{t: b.t, socket: socket, conn: socket, r: bufio.NewReader(socket)}
}

// deadAddr refuses connections. One that stays open keeps the port from other tests.
func deadAddr(t *testing.T) string {
	b := newBackend(t)
	(&node{t: t, addr: b.addr}).dial()
	b.accept()
	check(t, b.socket.Close())
	return b.addr
}

// reaching lets handlers dial these addresses of 127.0.0.1.
func reaching(addrs ...string) func(*Options, *control.Options) {
	policy := must(egress.New(egress.Options{Allow: []string{strings.ReplaceAll(strings.Join(addrs, ","), ":", "/32:")}}))
	return func(o *Options, r *control.Options) {
		o.Dial = func(ctx context.Context, to processor.Destination) (net.Conn, error) {
			return policy.Dial(ctx, to.Tenant, to.Address)
		}
		r.Listeners[defaultName] = shop("_" + o.Specs[0].Handler)
	}
}

// relayNode forwards to one backend, and watches its own events.
type relayNode struct {
	*node
	backend *backend
	traces  <-chan route.Trace
}

func startRelay(t *testing.T, options string, tunes ...func(*Options, *control.Options)) *relayNode {
	b := newBackend(t)
	n := &relayNode{backend: b, node: start(t, setup{options: options + ";handler=forward", tune: func(o *Options, r *control.Options) {
		for _, tune := range append([]func(*Options, *control.Options){reaching(b.addr)}, tunes...) {
			tune(o, r)
		}
	}})}
	n.decide(`@forward.res.to = %q`, b.addr)
	traces, stop := n.router.Watch(route.WatchOptions{Tenant: route.DefaultTenant})
	t.Cleanup(stop)
	n.traces = traces
	return n
}

func (n *relayNode) decide(format string, args ...any) {
	n.t.Helper()
	n.push("shop/_forward", `WHEN @forward.phase == "open" EMIT `+fmt.Sprintf(format, args...),
		`WHEN @src == "forward" EMIT .phase = @forward.phase, .in = @forward.bytes_in, .out = @forward.bytes_out, .reason = @forward.reason`)
}

// pair returns both ends of a relay that has carried one byte each way.
func (n *relayNode) pair() (near, far *client) {
	n.t.Helper()
	near = n.enter("shop.example").send(">")
	far = n.backend.accept().expect(">").send("<")
	return near.expect("<"), far
}

// event waits for the next event of a phase, and returns its facts.
func (n *relayNode) event(phase string) (facts fields) {
	n.t.Helper()
	for {
		result := await(n.t, n.traces).Result
		if strings.Contains(string(result), `"phase":"`+phase+`"`) {
			check(n.t, json.Unmarshal(result, &facts))
			return facts
		}
	}
}

// expectReset checks that the connection fails, with nothing more to read.
func (c *client) expectReset() {
	c.t.Helper()
	if got, err := io.ReadAll(c.r); len(got) > 0 || !peerLeft(err) {
		c.t.Fatalf("read %.200q, %v; want a reset", got, err)
	}
}

// expectWritesToFail is how a reset shows to one who has already read the end.
func (c *client) expectWritesToFail() {
	c.t.Helper()
	if _, err := c.socket.Write([]byte("?")); !peerLeft(err) {
		c.t.Fatalf("wrote with error %v, want a reset", err)
	}
}

// upload sends text and half-closes, in the background.
func (c *client) upload(text string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := io.WriteString(c.conn, text)
		if err == nil {
			err = c.conn.CloseWrite()
		}
		done <- err
	}()
	return done
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func eachDoorAtOnce(t *testing.T, test func(t *testing.T, options string)) {
	t.Helper()
	t.Parallel()
	eachDoor(t, func(t *testing.T, options string) {
		t.Parallel()
		test(t, options)
	})
}
