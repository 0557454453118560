package route_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/txco/txco/route"
	"github.com/txco/txco/scripts/pgtest"
)

// postgres holds every node's store during the second pass over the tests.
var postgres *pgtest.Server

func TestMain(m *testing.M) { goleak.VerifyTestMain(onBothStores{m}) }

type onBothStores struct{ *testing.M }

func (m onBothStores) Run() int {
	code := m.M.Run()
	// Neither fuzzing nor a profile survives a second run.
	once := flag.Lookup("test.fuzz").Value.String()+flag.Lookup("test.cpuprofile").Value.String() != ""
	if code != 0 || once || !pgtest.Wanted() {
		return code
	}
	fmt.Println("again, on PostgreSQL")
	var err error
	postgres, err = pgtest.New()
	if err == nil {
		code, err = m.M.Run(), postgres.Close()
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return code
}

// schemas holds the URL that stands in for each data directory.
var schemas sync.Map

// storeFor returns the database that stands in for a directory, or for memory.
func storeFor(t testing.TB, dir string) *route.Postgres {
	if _, own := os.Stat(filepath.Join(dir, "txco.db")); postgres == nil || own == nil {
		return nil
	}
	url := any(postgres.NewSchema(t))
	if dir != "" {
		url, _ = schemas.LoadOrStore(dir, url)
	}
	return &route.Postgres{URL: url.(string), Password: pgtest.Password}
}

// withFakeClock runs a test on synctest's clock, which a socket would hold still.
func withFakeClock(t *testing.T, test func(*testing.T)) {
	if postgres != nil {
		t.Skip("PostgreSQL keeps real time")
	}
	synctest.Test(t, test)
}

// files maps a path below OPS/ to its text.
type files map[string]string

func (f files) sources(prefix string) []route.Source {
	index := map[string]int{}
	var sources []route.Source
	for path, text := range f {
		stack, rest, ok := route.SplitPath(prefix + path)
		if !ok && route.IsStackFile([]byte(text)) {
			stack, rest, ok = filepath.Dir(prefix+path), filepath.Base(path), true
		}
		if !ok {
			continue
		}
		if _, seen := index[stack]; !seen {
			index[stack] = len(sources)
			sources = append(sources, route.Source{Name: stack})
		}
		s := &sources[index[stack]]
		s.Files = append(s.Files, route.File{Path: rest, Text: []byte(text)})
	}
	return sources
}

// node is a Router whose listener "default" leads to the stack t.
type node struct {
	*route.Router
	t     testing.TB
	usage syncBuffer
	close func()
}

func open(t testing.TB, adjust ...func(*route.Options)) *node {
	t.Helper()
	n := &node{t: t}
	options := route.Options{
		UsageLog:        &n.usage,
		Handlers:        []string{"echo"},
		Listeners:       map[string]route.Target{"default": own("t")},
		AutoVerifyLocal: true,
		MaxHops:         route.DefaultMaxHops, MaxFuel: route.DefaultMaxFuel, MaxRunBytes: route.DefaultMaxRunBytes,
	}
	for _, f := range adjust {
		f(&options)
	}
	if options.Postgres == nil {
		options.Postgres = storeFor(t, options.DataDir)
	}
	n.Router = must(route.Open(t.Context(), options))(t)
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

func (n *node) push(f files) route.PushResult {
	n.t.Helper()
	return n.pushAs(route.DefaultTenant, f)
}

func (n *node) pushAs(tenant string, f files) route.PushResult {
	n.t.Helper()
	return must(n.Push(n.t.Context(), tenant, f.sources("")))(n.t)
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
