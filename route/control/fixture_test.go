package control_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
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
func storeFor(t testing.TB, dir string) *control.Postgres {
	if _, own := os.Stat(filepath.Join(dir, "txco.db")); postgres == nil || own == nil {
		return nil
	}
	url := any(postgres.NewSchema(t))
	if dir != "" {
		url, _ = schemas.LoadOrStore(dir, url)
	}
	return database(url.(string))
}

// withFakeClock runs a test on synctest's clock, which a socket would hold still.
func withFakeClock(t *testing.T, test func(*testing.T)) {
	if postgres != nil {
		t.Skip("PostgreSQL keeps real time")
	}
	synctest.Test(t, test)
}

func database(url string) *control.Postgres {
	return &control.Postgres{URL: url, Password: func() (string, error) { return pgtest.Password, nil }}
}

var testKey = bytes.Repeat([]byte{7}, 32)

// node is a Node whose listener "default" leads to the stack t.
type node struct {
	*control.Node
	t     testing.TB
	close func()
}

func open(t testing.TB, adjust ...func(*control.Options)) *node {
	t.Helper()
	o := control.Options{Listeners: map[string]route.Target{"default": own("t")}, AutoVerifyLocal: true, MaxHops: control.DefaultMaxHops}
	for _, f := range adjust {
		f(&o)
	}
	if o.Postgres == nil {
		o.Postgres = storeFor(t, o.DataDir)
	}
	n := &node{Node: must(control.Open(t.Context(), o))(t), t: t}
	n.close = sync.OnceFunc(func() { check(t, n.Close()) })
	t.Cleanup(n.close)
	return n
}

func own(stack string) route.Target { return route.Target{Tenant: route.DefaultTenant, Stack: stack} }

// files maps a path below OPS/ to its text.
type files map[string]string

// scopes returns the stack t, with one file in each of its scopes 100, 200 and so on.
// Its connect run does nothing.
func scopes(texts ...string) files {
	f := files{"t/1/connect.txcl": `WHEN @tcp.phase == "connect" EMIT @halt = true`}
	for i, text := range texts {
		f[fmt.Sprintf("t/%d00/r.txcl", i+1)] = text
	}
	return f
}

func (f files) sources() (sources []lang.Source) {
	stacks := map[string][]lang.File{}
	for path, text := range f {
		stack, rest, _ := lang.SplitPath(path)
		stacks[stack] = append(stacks[stack], lang.File{Path: rest, Text: []byte(text)})
	}
	for name, files := range stacks {
		sources = append(sources, lang.Source{Name: name, Files: files})
	}
	return sources
}

func (n *node) push(f files) control.PushResult { return n.pushAs(route.DefaultTenant, f) }

func (n *node) pushAs(tenant string, f files) control.PushResult {
	return must(n.Stacks.Push(n.t.Context(), tenant, f.sources()))(n.t)
}

func (n *node) bind(name, stack string) {
	must(n.Hostnames.Add(n.t.Context(), control.Hostname{Name: name, Tenant: route.DefaultTenant, Stack: stack}))(n.t)
}

// client is a routed connection.
type client struct {
	*route.Session
	t testing.TB
}

func sni(name string) func(*route.Conn) {
	return func(c *route.Conn) { c.Listener, c.TLS.SNI = "tls", name }
}

func (n *node) tryConnect(adjust ...func(*route.Conn)) (client, error) {
	conn := route.Conn{ID: "1", Listener: "default", Inlet: "_tcp"}
	for _, f := range adjust {
		f(&conn)
	}
	session, _, err := n.Router.Connect(n.t.Context(), conn, time.Minute)
	if session != nil {
		n.t.Cleanup(session.Close)
	}
	return client{session, n.t}, err
}

func (n *node) connect(adjust ...func(*route.Conn)) client { return must(n.tryConnect(adjust...))(n.t) }

func (c client) try(line string) (string, error) {
	res, err := c.Run(c.t.Context(), route.Event{Source: "tcp", Body: []byte(line + "\n"), Timeout: time.Minute})
	return string(res.Payload.AppendPublic(nil)), err
}

func (c client) expect(line, want string) {
	c.t.Helper()
	if got, err := c.try(line); got != want || err != nil {
		c.t.Errorf("%.80s gave %.400s, %v; want %s", line, got, err, want)
	}
}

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

func wantError[T any](v T, err error) func(testing.TB, error) {
	return func(t testing.TB, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Errorf("got %v, %v; want the error %q", v, err, want)
		}
	}
}
