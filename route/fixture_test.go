package route_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// files maps a path below OPS/ to its text.
type files map[string]string

func (f files) sources(prefix string) []lang.Source {
	index := map[string]int{}
	var sources []lang.Source
	for path, text := range f {
		stack, rest, ok := lang.SplitPath(prefix + path)
		if !ok && lang.IsStackFile([]byte(text)) {
			stack, rest, ok = filepath.Dir(prefix+path), filepath.Base(path), true
		}
		if !ok {
			continue
		}
		if _, seen := index[stack]; !seen {
			index[stack] = len(sources)
			sources = append(sources, lang.Source{Name: stack})
		}
		s := &sources[index[stack]]
		s.Files = append(s.Files, lang.File{Path: rest, Text: []byte(text)})
	}
	return sources
}

// node is a Node whose listener "default" leads to the stack t.
type node struct {
	*control.Node
	*route.Router
	t     testing.TB
	usage syncBuffer
	close func()
}

func open(t testing.TB, adjust ...func(*control.Options)) *node {
	t.Helper()
	n := &node{t: t}
	options := control.Options{
		UsageLog:        &n.usage,
		Handlers:        []string{"echo"},
		Listeners:       map[string]route.Target{"default": own("t")},
		AutoVerifyLocal: true,
		MaxHops:         control.DefaultMaxHops, MaxFuel: control.DefaultMaxFuel, MaxRunBytes: control.DefaultMaxRunBytes,
	}
	for _, f := range adjust {
		f(&options)
	}
	n.Node = must(control.Open(t.Context(), options))(t)
	n.Router = n.Node.Router
	n.close = sync.OnceFunc(func() { check(t, n.Close()) })
	t.Cleanup(n.close)
	return n
}

// bothWays runs a test as it is, and again while tracing, which must change nothing.
func bothWays(t *testing.T, name string, test func(*testing.T, *node)) {
	t.Run(name, func(t *testing.T) { test(t, open(t)) })
	t.Run(name+" traced", func(t *testing.T) {
		n := open(t)
		_, stop := n.Watch(route.WatchOptions{})
		defer stop()
		test(t, n)
	})
}

func own(stack string) route.Target { return route.Target{Tenant: route.DefaultTenant, Stack: stack} }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func (n *node) push(f files) {
	n.t.Helper()
	n.pushAs(route.DefaultTenant, f)
}

func (n *node) pushAs(tenant string, f files) {
	n.t.Helper()
	must(n.Stacks.Push(n.t.Context(), tenant, f.sources("")))(n.t)
}

func conn(adjust ...func(*route.Conn)) route.Conn {
	c := route.Conn{
		ID: "c0ffee", Listener: "default", Inlet: "_tcp",
		Client: netip.MustParseAddrPort("127.0.0.1:40000"), Local: netip.MustParseAddrPort("127.0.0.1:5050"),
	}
	for _, f := range adjust {
		f(&c)
	}
	return c
}

func sni(name string) func(*route.Conn) {
	return func(c *route.Conn) { c.Listener, c.TLS = "tls", route.TLS{Enabled: true, SNI: name} }
}

// client is a routed connection.
type client struct {
	*route.Session
	t testing.TB
}

func (n *node) tryConnect(adjust ...func(*route.Conn)) (client, error) {
	s, _, err := n.Connect(n.t.Context(), conn(adjust...), time.Minute)
	if s != nil {
		n.t.Cleanup(s.Close)
	}
	return client{s, n.t}, err
}

func (n *node) connect(adjust ...func(*route.Conn)) client {
	n.t.Helper()
	return must(n.tryConnect(adjust...))(n.t)
}

func (c client) try(line string) (string, error) {
	res, err := c.Run(context.Background(), route.Event{Source: "tcp", Body: []byte(line + "\n"), Timeout: time.Minute})
	return string(res.Payload.AppendPublic(nil)), err
}

func (c client) expect(line, want string) {
	c.t.Helper()
	if got := must(c.try(line))(c.t); got != want {
		c.t.Errorf("%.80s gave\n     %.400s\nwant %s", line, got, want)
	}
}

type usageLine struct {
	Level, Msg, Rid, Conn, Tenant, Stack, Src, Status string
	TS                                                time.Time
	Fuel                                              int64
	DurationUS                                        *int64 `json:"duration_us"`
}

// usageLines returns the lines written so far.
func (n *node) usageLines() []usageLine {
	n.t.Helper()
	var lines []usageLine
	for text := range strings.Lines(n.usage.String()) {
		var line usageLine
		check(n.t, json.Unmarshal([]byte(text), &line))
		lines = append(lines, line)
	}
	return lines
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
