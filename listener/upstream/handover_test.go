package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait. Only a failing test reaches it.
const patience = 30 * time.Second

var site7 = Expected{Tenant: "acme", Name: "site7", Hostname: "site7.example"}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a Set and its Registry, which admits everybody, and fails the test if it is used once closed.
type node struct {
	*Set
	t       *testing.T
	closed  atomic.Bool
	exposed sync.Map
}

func newNode(t *testing.T) *node {
	n := &node{t: t}
	n.Set = Open(Options{Registry: n, Logger: zap.NewNop()})
	t.Cleanup(n.Close)
	return n
}

func (n *node) use() *node {
	if n.closed.Load() {
		n.t.Error("the Registry was used after HandOver")
	}
	return n
}

func (n *node) ParseName(name string) (string, error)        { n.use(); return name, nil }
func (n *node) CheckHostname(_, name string) (string, error) { n.use(); return name, nil }
func (n *node) Expose(_, hostname string)                    { n.use().exposed.Store(hostname, true) }
func (n *node) Withdraw(_, hostname string)                  { n.use().exposed.Delete(hostname) }
func (n *node) Standing(string) (context.Context, bool)      { n.use(); return context.Background(), false }
func (n *node) Hold(string) *held.Hold                       { n.use(); return nil }
func (n *node) Revision() int64                              { n.use(); return 0 }
func (n *node) TokenIDs(context.Context) (map[string]bool, error) {
	n.use()
	return map[string]bool{}, nil
}

func (n *node) exposes(hostname string) bool {
	_, ok := n.exposed.Load(hostname)
	return ok
}

func (n *node) handOver(want ...Expected) {
	n.t.Helper()
	got := n.HandOver()
	n.closed.Store(true)
	if !slices.Equal(got, want) {
		n.t.Fatalf("HandOver returned %v, want %v", got, want)
	}
}

// lingers reports whether Linger takes all of the time.
func (n *node) lingers(d time.Duration) bool {
	ctx, cancel := context.WithTimeout(n.t.Context(), d)
	defer cancel()
	n.Linger(ctx)
	return ctx.Err() != nil
}

// link connects an agent to an echo server. It returns the end of the link, or else why it was refused.
func (n *node) link(who Expected, onRelink func()) (ended <-chan error, refused error) {
	t := n.t
	asking := Agent{Tenant: who.Tenant, Name: who.Name, Hostname: who.Hostname, To: echoServer(t), Lapsed: func() string { return "" }}
	accepted, end := make(chan error, 1), make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { accepted <- n.Accept(w, r, asking) }))
	t.Cleanup(server.Close)
	host, err := channel.NewHost(channel.HostOptions{})
	check(t, err)
	options := channel.OfferOptions{URL: &url.URL{Scheme: "ws", Host: server.Listener.Addr().String()}, OnRelink: onRelink}
	go func() { end <- host.Offer(t.Context(), options) }()
	return end, <-accepted
}

func (n *node) dial(via, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	return n.Dial(ctx, processor.Destination{Tenant: "acme", Via: via, Address: address})
}

func serve(t *testing.T, handle func(net.Conn)) (address string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go handle(conn)
		}
	}()
	return l.Addr().String()
}

func echoServer(t *testing.T) string {
	return serve(t, func(conn net.Conn) {
		defer conn.Close()
		_, _ = io.Copy(conn, conn)
	})
}

func echoes(conn net.Conn) error {
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := conn.Write([]byte("ping")); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, 4))
	return err
}

func TestAnOldLinkLastsAsLongAsItsChannels(t *testing.T) {
	n, asked := newNode(t), make(chan struct{})
	ended, err := n.link(site7, func() { close(asked) })
	check(t, err)
	conn, err := n.dial("site7", "")
	check(t, err)

	n.handOver(site7)
	<-asked
	if _, err := n.dial("site7", ""); !errors.Is(err, errHandedOver) {
		t.Errorf("a new dial: %v", err)
	}
	if _, err := n.link(site7, nil); !errors.Is(err, ErrBusy) {
		t.Errorf("a new agent: %v", err)
	}
	if !n.lingers(50 * time.Millisecond) {
		t.Error("Linger did not wait for the channel")
	}
	check(t, echoes(conn))

	conn.Close()
	if n.lingers(patience) {
		t.Fatal("Linger outlasted the channel")
	}
	check(t, <-ended)
	n.Agents("", nil) // which must not use the Registry either
}

func TestCloseEndsAnOldLink(t *testing.T) {
	n := newNode(t)
	_, err := n.link(site7, func() {})
	check(t, err)
	conn, err := n.dial("site7", "")
	check(t, err)
	n.handOver(site7)
	n.Close()
	if err := echoes(conn); !errors.Is(err, channel.ErrReset) {
		t.Errorf("the channel: %v", err)
	}
}

func TestAnAgentThatCannotRelinkIsLetGoSoThatItReconnects(t *testing.T) {
	n := newNode(t)
	ended, err := n.link(site7, nil)
	check(t, err)
	_, err = n.dial("site7", "")
	check(t, err)
	n.handOver(site7)
	if n.lingers(patience) {
		t.Fatal("the link was kept")
	}
	check(t, <-ended) // after a dismissal it would not come back
}

func TestAnUpstreamsChannelsOutlastHandOver(t *testing.T) {
	host, err := channel.NewHost(channel.HostOptions{Token: "secret"})
	check(t, err)
	address := serve(t, func(conn net.Conn) { _ = host.ServeConn(t.Context(), conn) })
	client, err := channel.NewClient(channel.ClientOptions{URL: "ws://" + address, Token: "secret"})
	check(t, err)
	n := newNode(t)
	n.AddHost("office", []string{"acme"}, client)
	conn, err := n.dial("office", echoServer(t))
	check(t, err)

	n.handOver()
	if !n.lingers(50 * time.Millisecond) {
		t.Error("Linger did not wait for the channel")
	}
	check(t, echoes(conn))
	conn.Close()
	if n.lingers(patience) || client.Connected() {
		t.Error("the link outlasted the channel")
	}
}

func TestADialWaitsForAnExpectedAgent(t *testing.T) {
	n := newNode(t)
	n.expectFor = patience
	n.Expect([]Expected{site7})
	if !n.exposes(site7.Hostname) {
		t.Error("the hostname is not exposed")
	}
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := n.Dial(brief, processor.Destination{Tenant: "acme", Via: "site7"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a dial did not wait: %v", err)
	}

	dialed := make(chan error, 1)
	go func() {
		conn, err := n.dial(site7.Hostname, "")
		if err == nil {
			err = echoes(conn)
		}
		dialed <- err
	}()
	_, err := n.link(site7, nil)
	check(t, err)
	check(t, <-dialed)
	n.giveUp()
	if !n.exposes(site7.Hostname) {
		t.Error("the hostname of an agent that came was withdrawn")
	}
}

func TestAnExpectedHostnameGoesWithItsName(t *testing.T) {
	n := newNode(t)
	n.Expect([]Expected{site7})
	other := Expected{Tenant: "acme", Name: "site7", Hostname: "other.example"}
	_, err := n.link(other, nil)
	check(t, err)
	if n.exposes(site7.Hostname) {
		t.Error("a hostname that no agent has is exposed")
	}
	n.handOver(other)
}

func TestAnAgentThatDoesNotComeIsWithdrawn(t *testing.T) {
	n := newNode(t)
	n.expectFor = time.Millisecond
	n.Expect([]Expected{site7})
	if _, err := n.dial("site7", ""); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a dial: %v", err)
	}
	n.handOver()
	if n.exposes(site7.Hostname) {
		t.Error("the hostname is still exposed")
	}
}

func TestThoseStillExpectedArePassedOn(t *testing.T) {
	var stored []Expected
	check(t, json.Unmarshal([]byte(`[{"tenant":"acme","name":"site7","hostname":"site7.example"}]`), &stored))
	n := newNode(t)
	n.expectFor = patience
	n.Expect(stored)
	n.handOver(site7)
}
