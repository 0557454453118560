package listener

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	_ "github.com/txco/txco/listener/ahp"
	_ "github.com/txco/txco/listener/forward"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
	"github.com/txco/txco/route/processor"
	"github.com/txco/txco/tlsmgr"
)

const (
	// patience is how long a test waits for something that must happen.
	patience = 30 * time.Second
	// brief is a timeout that a test means to reach.
	brief = 100 * time.Millisecond

	greetRule = `WHEN @tcp.phase == "connect" EMIT @tcp.res.write = b64"hello\n"`
	// parrotRule sends each line back as it came.
	parrotRule = `WHEN @tcp.phase == "line" EMIT @tcp.res.write = @client.body`
)

func TestMain(m *testing.M) {
	tcp.RegisterHandler("custom", func(*processor.Unit) tcp.Handler { return nil }) // see setup.custom
	goleak.VerifyTestMain(m)
}

type handlerFunc func(context.Context, tcp.RoutedConn) error

func (f handlerFunc) ServeConn(ctx context.Context, rc tcp.RoutedConn) error { return f(ctx, rc) }

// setup describes a node with one listener. Unless that is given a name, the
// ingress map sends it to shop/_tcp.
type setup struct {
	name    string
	options string      // such as ";self-signed"
	rules   []string    // of shop/_tcp, one to a scope
	custom  handlerFunc // replaces the listener's handler
	tune    func(*Options, *control.Options)
}

// node is a running server and router.
type node struct {
	t       testing.TB
	server  *Server
	control *control.Node
	router  *route.Router
	addr    string

	logs     *observer.ObservedLogs
	logged   chan struct{} // signalled at each log line
	reported int           // close lines that closed has returned
	usageLog lockedBuffer

	shutDown func()        // as SIGTERM does
	stopped  chan struct{} // closed when Serve has returned
}

func start(t testing.TB, s setup) *node {
	t.Helper()
	n := &node{t: t, logged: make(chan struct{}, 1), stopped: make(chan struct{})}
	core, logs := observer.New(zap.DebugLevel)
	n.logs = logs
	logger := zap.New(core, zap.Hooks(func(zapcore.Entry) error {
		select {
		case n.logged <- struct{}{}:
		default:
		}
		return nil
	}))

	entry := "127.0.0.1:0" + s.options
	if s.name != "" {
		entry = s.name + "=" + entry
	}
	if s.custom != nil {
		entry += ";handler=custom"
	}
	opts := Options{
		Specs: must(ParseSpecs([]string{entry})), Logger: logger, ConnFuel: 100,
		ConnectRespTimeout: patience, RespTimeout: 2 * patience, IdleTimeout: 2 * patience,
		HandshakeTimeout: 2 * patience, DrainTimeout: 2 * patience,
	}
	routing := control.Options{
		Logger: logger, UsageLog: &n.usageLog, Handlers: []string{"echo", "custom", "forward", "ahp"},
		Listeners: map[string]route.Target{defaultName: shop("_tcp")},
		MaxHops:   control.DefaultMaxHops, MaxFuel: control.DefaultMaxFuel, MaxRunBytes: control.DefaultMaxRunBytes,
	}
	if opts.Specs[0].SelfSigned {
		opts.GetSelfSigned = tlsmgr.ByLocalName(must(tlsmgr.SelfSigned(t.TempDir())))
	}
	if s.tune != nil {
		s.tune(&opts, &routing)
	}

	n.control = must(control.Open(t.Context(), routing))
	n.router = n.control.Router
	t.Cleanup(func() { check(t, n.control.Close()) })
	if s.rules == nil {
		s.rules = []string{greetRule, parrotRule}
	}
	n.push("shop/_tcp", s.rules...)

	opts.Router = n.router
	n.server = must(Listen(opts))
	n.addr = n.server.Listeners()[0].Addr
	if s.custom != nil {
		n.server.listeners[0].handler = s.custom
	}
	ctx, cancel := context.WithCancel(context.Background())
	n.shutDown = cancel
	go func() {
		defer close(n.stopped)
		if err := n.server.Serve(ctx); err != nil {
			t.Errorf("Serve: %v", err)
		}
	}()
	t.Cleanup(func() {
		check(t, n.server.Close())
		<-n.stopped
		cancel()
	})
	return n
}

func shop(inlet string) route.Target {
	return route.Target{Tenant: route.DefaultTenant, Stack: "shop/" + inlet}
}

func (n *node) push(stack string, rules ...string) {
	n.t.Helper()
	source := lang.Source{Name: stack}
	for i, rule := range rules {
		source.Files = append(source.Files, lang.File{Path: fmt.Sprintf("%d00/rule.txcl", i+1), Text: []byte(rule)})
	}
	_, err := n.control.Stacks.Push(n.t.Context(), route.DefaultTenant, []lang.Source{source})
	check(n.t, err)
}

func (n *node) bind(host, stack string, verified bool) {
	n.t.Helper()
	_, err := n.control.Hostnames.Add(n.t.Context(), control.Hostname{Name: host, Tenant: route.DefaultTenant, Stack: stack, Verified: verified})
	check(n.t, err)
}

func (n *node) saveTenant(tenant control.Tenant) {
	n.t.Helper()
	tenant.Slug = route.DefaultTenant
	if err := n.control.Tenants.Create(n.t.Context(), tenant.Slug); !errors.Is(err, control.ErrConflict) {
		check(n.t, err)
	}
	_, err := n.control.Tenants.Update(n.t.Context(), tenant.Slug, func(terms *control.Tenant) { *terms = tenant })
	check(n.t, err)
}

// awaitLog waits for the log line that is the i'th, from 0, to mention text.
func (n *node) awaitLog(text string, i int) observer.LoggedEntry {
	n.t.Helper()
	for {
		if lines := n.logs.FilterMessageSnippet(text).All(); len(lines) > i {
			return lines[i]
		}
		await(n.t, n.logged)
	}
}

// closed waits for the next close line, checks its reason, and returns its fields.
func (n *node) closed(want reason) fields {
	n.t.Helper()
	line := n.awaitLog("connection closed", n.reported)
	n.reported++
	got := fields(line.ContextMap())
	if got["reason"] != string(want) || (line.Level == zap.InfoLevel) == (want == reasonProbe) {
		n.t.Fatalf("closed at %v level with %v, want the reason %s", line.Level, got, want)
	}
	return got
}

func (n *node) warnings() []observer.LoggedEntry {
	return n.logs.Filter(func(e observer.LoggedEntry) bool { return e.Level >= zap.WarnLevel }).All()
}

type usageLine struct {
	Conn, Tenant, Stack, Src, Status string
	Fuel                             int64
}

// usage returns the usage lines so far. Those of closed connections are all there.
func (n *node) usage() (lines []usageLine) {
	n.t.Helper()
	for text := range strings.Lines(n.usageLog.String()) {
		var line usageLine
		check(n.t, json.Unmarshal([]byte(text), &line))
		lines = append(lines, line)
	}
	return lines
}

type fields map[string]any

// want checks that f has these fields, among others. nil stands for absent.
func (f fields) want(t testing.TB, want fields) {
	t.Helper()
	for key := range maps.Keys(want) {
		if fmt.Sprint(f[key]) != fmt.Sprint(want[key]) {
			t.Errorf("%s is %v, want %v, in %v", key, f[key], want[key], f)
		}
	}
}

func (f fields) mentions(t testing.TB, text string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(f["error"]), text) {
		t.Errorf("the error is %q, want it to mention %q", f["error"], text)
	}
}

// client is one connection to a node.
type client struct {
	t      testing.TB
	socket *net.TCPConn
	conn   interface {
		net.Conn
		CloseWrite() error
	}
	r *bufio.Reader
}

func (n *node) dial() *client {
	n.t.Helper()
	return n.dialWith(&net.Dialer{})
}

func (n *node) dialWith(dialer *net.Dialer) *client {
	n.t.Helper()
	conn, err := dialer.DialContext(n.t.Context(), "tcp", n.addr)
	check(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	check(n.t, conn.SetDeadline(time.Now().Add(patience)))
	socket := conn.(*net.TCPConn)
	return &client{t: n.t, socket: socket, conn: socket, r: bufio.NewReader(socket)}
}

// enter connects in the way that the listener needs, and names host if it can.
func (n *node) enter(host string) *client {
	n.t.Helper()
	c := n.dial()
	switch info := n.server.Listeners()[0]; {
	case info.TLS:
		c.handshake(c.socket, &tls.Config{ServerName: host})
	case info.Proxy:
		c.send(edgeHeader(host))
	}
	return c
}

// doors are the ways in that a listener can have.
var doors = map[string]string{"plain": "", "tls": ";self-signed", "edge": ";proxy=127.0.0.1"}

func eachDoor(t *testing.T, test func(t *testing.T, options string)) {
	t.Helper()
	for name, options := range doors {
		t.Run(name, func(t *testing.T) { test(t, options) })
	}
}

func (c *client) handshake(over net.Conn, config *tls.Config) {
	c.t.Helper()
	config.InsecureSkipVerify = true
	conn := tls.Client(over, config)
	check(c.t, conn.HandshakeContext(c.t.Context()))
	c.conn, c.r = conn, bufio.NewReader(conn)
}

func (c *client) send(text string) *client {
	c.t.Helper()
	_, err := io.WriteString(c.conn, text)
	check(c.t, err)
	return c
}

// flood sends text over and over in the background, until a write fails.
func (c *client) flood(text string) {
	var writer sync.WaitGroup
	writer.Go(func() {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(c.conn, text)
		}
	})
	c.t.Cleanup(func() {
		_ = c.socket.Close()
		writer.Wait()
	})
}

func (c *client) finishSending() *client {
	c.t.Helper()
	check(c.t, c.conn.CloseWrite())
	return c
}

func (c *client) reset() {
	c.t.Helper()
	check(c.t, c.socket.SetLinger(0))
	check(c.t, c.socket.Close())
}

func (c *client) expect(want string) *client {
	c.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c.r, got); err != nil || string(got) != want {
		c.t.Fatalf("read %.200q, %v; want %.200q", got[:n], err, want)
	}
	return c
}

// expectLast checks that want is all that is left before a clean end.
func (c *client) expectLast(want string) {
	c.t.Helper()
	if got, err := io.ReadAll(c.r); err != nil || string(got) != want {
		c.t.Fatalf("read %.200q, %v; want %.200q and the end", got, err, want)
	}
	_ = c.socket.Close()
}

// expectSilence checks that the node closed, by FIN or RST, without a word.
func (c *client) expectSilence() {
	c.t.Helper()
	if _, err := c.r.ReadByte(); !peerLeft(err) {
		c.t.Fatalf("read with error %v, want the connection closed", err)
	}
}

// reply reads one line of JSON.
func (c *client) reply() (f fields) {
	c.t.Helper()
	line, err := c.r.ReadBytes('\n')
	check(c.t, err)
	check(c.t, json.Unmarshal(line, &f))
	return f
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

func await[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
