package cmd

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/txco/txco/scripts/pgtest"
)

// fleet is a database, and the flags that make a node one of its own.
type fleet struct {
	*site
	db    *pgtest.Server
	store []string
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{site: newSite(t), db: pgtest.For(t)}
	f.write("db.password", "\ufeff"+pgtest.Password+"\r\n")
	f.write("fleet.key", strings.Repeat("A", 43)+"=\n")
	f.store = []string{"--store", f.db.NewSchema(t), "--store-password-file", "db.password"}
	return f
}

// join launches a node, in a data directory of its own.
func (f *fleet) join(flags ...string) *process {
	own := &site{TB: f.TB, dir: f.dir, dataDir: f.TempDir()}
	return own.launch(own.command(append(append([]string{"serve", "--secret-key-file", "fleet.key"}, f.store...), flags...)...))
}

// ledger is what clients know of their increments.
type ledger struct {
	mu       sync.Mutex
	acked    map[string]map[int]bool // the values that each key was seen to reach
	unknown  map[string]int          // increments that may or may not have been made
	versions map[int]int             // acknowledgements by the version of the rules
	refused  int                     // by a store that was down
}

type incrReply struct {
	N, V   int
	Failed string
}

// increment sends a few increments over one connection.
func (l *ledger) increment(t *testing.T, addr, key string) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Error(err)
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	r := bufio.NewReader(conn)
	if greeting, _ := r.ReadString('\n'); greeting != "hi\n" {
		return // turned away before anything was asked
	}
	for range 20 {
		var reply incrReply
		_, _ = io.WriteString(conn, key+"\n") // the read says if it failed
		line, err := r.ReadBytes('\n')
		if err == nil && json.Unmarshal(line, &reply) != nil {
			t.Errorf("read %q", line)
		}
		l.record(t, key, reply)
		if err != nil {
			return
		}
	}
}

func (l *ledger) record(t *testing.T, key string, reply incrReply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.acked[key][reply.N]:
		t.Errorf("%s reached %d twice", key, reply.N)
	case reply.N > 0:
		l.acked[key][reply.N] = true
		l.versions[reply.V]++
	case strings.Contains(reply.Failed, "nothing was changed"):
		l.refused++
	default:
		l.unknown[key]++
	}
}

// await waits until a count has grown by some hundreds.
func (l *ledger) await(t *testing.T, count func() int) {
	t.Helper()
	read := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return count()
	}
	for goal, giveUp := read()+200, time.Now().Add(patience); read() < goal; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatal("the load has stalled")
		}
	}
}

func (p *process) staleness() float64 {
	p.Helper()
	_, page := p.httpGet("http://" + p.addrs["metrics"] + "/metrics")
	seconds, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^txco_store_staleness_seconds (.*)$`).FindStringSubmatch(page)[1], 64)
	p.must(err)
	return seconds
}

func TestAFleetUnderLoad(t *testing.T) {
	haproxy := program(t, "haproxy")
	f := newFleet(t)
	// An address that nothing else uses keeps a node's ports free while it restarts.
	join := func(i int, edge, metrics string) *process {
		host := fmt.Sprint("127.0.0.", 11+i)
		return f.join("--tcp-listen-addrs", "edge="+host+":"+edge+";proxy=127.0.0.0/8,direct=127.0.0.1:0;idle=1m", "--metrics-addr", host+":"+metrics,
			"--ingress-listeners", "edge=shop/_tcp,direct=shop/_tcp", "--usage-log", "off", "--log-level", "info")
	}
	nodes := []*process{join(0, "0", "0"), join(1, "0", "0"), join(2, "0", "0")} // together, on an empty database
	socket, front := f.heldSocket()
	edits := []string{"bind :5050", "bind fd@3", "inter 1s", "inter 100ms", "defaults\n", "global\n  maxconn 100\ndefaults\n  timeout check 30s\n"}
	for i, n := range nodes {
		n.awaitReady()
		edits = append(edits, fmt.Sprintf("10.0.0.%d:15050 port 9150", 11+i), n.addrs["edge"]+" port "+portOf(n.addrs["metrics"]))
	}
	f.write("haproxy.cfg", f.manualsHAProxy("fleet.md", edits...))
	c := exec.Command(haproxy, "-db", "-f", f.path("haproxy.cfg"))
	c.ExtraFiles = []*os.File{socket}
	balancer := f.launch(c)
	restart := func(i int) {
		balancer.stderr.await(fmt.Sprintf("node%d is DOWN", i+1))
		nodes[i] = join(i, portOf(nodes[i].addrs["edge"]), portOf(nodes[i].addrs["metrics"]))
		nodes[i].awaitReady()
		balancer.stderr.await(fmt.Sprintf("node%d is UP", i+1))
	}

	f.write("OPS/shop/_tcp/1/greet.txcl", `WHEN @tcp.phase == "connect" EMIT @tcp.res.write = b64"hi\n"`)
	f.write("OPS/shop/_tcp/1/incr.txcl", `WHEN @tcp.phase == "line" && @client.text != "" WITH key = @client.text, into = "n" EXEC "txco://kv/incr"`)
	push := func(through *process, version int) {
		f.write("OPS/shop/_tcp/2/reply.txcl", fmt.Sprintf(`EMIT .v = %d, .failed = @error.message`, version))
		through.run("push", "shop/_tcp")
	}
	push(nodes[0], 1)

	l := &ledger{acked: map[string]map[int]bool{"a": {}, "b": {}, "c": {}}, unknown: map[string]int{}, versions: map[int]int{}}
	loading, stopLoad := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stopLoad()
	for _, key := range strings.Fields("a a a a b b b c") {
		clients.Go(func() {
			for loading.Err() == nil {
				l.increment(t, front, key)
			}
		})
	}
	progress := func() { l.await(t, func() int { return l.versions[2] }) }
	l.await(t, func() int { return l.versions[1] })
	push(nodes[1], 2)
	progress()

	for i, n := range nodes {
		n.run("drain")
		for n.run("conns", "--json") != "[]\n" {
			progress()
		}
		if code := n.stop(sigterm); code != 0 {
			t.Fatalf("exit code %d", code)
		}
		restart(i)
		progress()
	}
	l.mu.Lock()
	if len(l.unknown) > 0 || l.refused > 0 {
		t.Errorf("a push and a rolling restart cost %v and %d increments", l.unknown, l.refused)
	}
	l.mu.Unlock()

	nodes[2].stop(os.Kill)
	progress()
	restart(2)

	f.must(f.db.Stop())
	l.await(t, func() int { return l.refused })
	nodes[0].refused("the store is unavailable", "push", "shop/_tcp")
	for _, n := range nodes {
		n.stderr.await(`"msg":"store lost"`)
		n.expectHealth(http.StatusOK)
		c := n.dial(n.addrs["direct"], "")
		c.expect("hi")
		c.ask("", `{"failed":null,"v":2}`)
		if listed := n.run("conns"); !strings.Contains(listed, "direct") {
			t.Errorf("with the database down, conns says %q", listed)
		}
		if before := n.staleness(); n.staleness() <= before {
			t.Error("staleness does not rise")
		}
	}
	f.must(f.db.Start())
	for _, n := range nodes {
		n.stderr.await(`"msg":"store regained"`)
	}
	progress()

	stopLoad()
	clients.Wait()
	for key, acked := range l.acked {
		total, err := strconv.Atoi(strings.TrimSpace(nodes[1].run("kv", "get", key, "--namespace", "shop/_tcp")))
		f.must(err)
		if total < len(acked) || total > len(acked)+l.unknown[key] {
			t.Errorf("%s is %d, after %d acknowledged increments and %d unknown ones", key, total, len(acked), l.unknown[key])
		}
		t.Logf("%s is %d: %d acknowledged, %d unknown", key, total, len(acked), l.unknown[key])
	}
	expectDeactivationWithinASecond(nodes)
}

func expectDeactivationWithinASecond(nodes []*process) {
	lastServed := make([]time.Time, len(nodes)) // when the last line to get an answer was sent
	var askers sync.WaitGroup
	for i, n := range nodes {
		c := n.dial(n.addrs["direct"], "")
		c.expect("hi")
		askers.Go(func() {
			for {
				sent := time.Now()
				_, _ = io.WriteString(c.conn, "\n") // the read says if it failed
				if _, err := c.r.ReadString('\n'); err != nil {
					return
				}
				lastServed[i] = sent
			}
		})
	}
	nodes[0].run("deactivate", "shop/_tcp")
	done := time.Now()
	askers.Wait()
	for i, n := range nodes {
		n.Logf("node %d served until %v after the command", i+1, lastServed[i].Sub(done))
		if lastServed[i].Sub(done) > time.Second {
			n.Fail()
		}
	}
}

func TestAFleetOrdersOneCertificate(t *testing.T) {
	f := newFleet(t)
	routes, flags := f.authority()
	flags = append(flags, "--tcp-listen-addrs", "127.0.0.1:0;tls", "--metrics-addr", "127.0.0.1:0")
	// The CA is sent to a node that cannot have placed the order.
	bystander := f.join(append(flags, "--acme-ca", "https://"+f.closedPort()+"/dir")...)
	bystander.awaitReady()
	api, roots := f.pebble(bystander.addrs["default"], bystander.addrs["default"])
	var orders atomic.Int64
	routes.Handle("/", countingOrders(api, &orders))
	bystander.pushShop("EMIT .host = @tcp.host")
	bystander.run("hostnames", "add", "shop.test", "--stack", "shop", "--verified")
	for _, n := range []*process{f.join(flags...), f.join(flags...), f.join(flags...)} {
		n.awaitReady()
		n.awaitMetrics(`txco_certificate_expiry_timestamp_seconds{name="shop.test",source="acme"}`)
		n.dialTrusting(roots, n.addrs["default"], "shop.test").ask("x", `{"host":"shop.test"}`)
	}
	if orders.Load() != 1 {
		t.Errorf("%d orders", orders.Load())
	}
}

func TestAnAgentOfAFleet(t *testing.T) {
	f := newFleet(t)
	f.write("operator.token", operatorToken)
	join := func() *process {
		node := f.join("--tcp-listen-addrs", "127.0.0.1:0;self-signed;handler=forward", "--admin-addr", "127.0.0.1:0", "--admin-token-file", "operator.token")
		node.awaitReady()
		return node
	}
	first := join()
	first.run("hostnames", "add", "*.dev.localhost")
	token := first.token("default", "--expose", "me.dev.localhost")
	second, third := join(), join()
	agent := first.expose(token, f.greeter("hello"), "--hostname", "me.dev.localhost", "--target", "http://"+second.addrs["admin"])
	agent.stdout.await("connected to")
	visitBoth := func() {
		first.visit("me.dev.localhost").expect("hello")
		second.visit("me.dev.localhost").expect("hello")
	}
	visitBoth()

	f.must(f.db.Stop())
	for _, node := range []*process{first, second, third} {
		node.stderr.await("store lost")
	}
	visitBoth()
	f.must(f.db.Start())
	third.stderr.await("store regained")

	third.run("tenant", "token", "default", "--revoke")
	agent.expectDismissal("its token has been revoked")
}

func TestMovingIntoAFleet(t *testing.T) {
	f := newFleet(t)
	single := f.start(serveShop()...)
	f.pipe("hush", "secrets", "set", "KEY")
	f.run("kv", "set", "k", "7", "--namespace", "shop/_tcp")
	f.pushShop(`WITH stream = "visits", value = 1 EXEC "txco://stream/append" EMIT .v = 1`)
	visitor := f.dial(single.addrs["default"], "")
	visitor.ask("x", `{"v":1}`)
	f.must(visitor.conn.Close())
	f.write("OPS/out/out.txcl", `SINK api WITH stream = "unused" EXEC "http://127.0.0.1:1/"`)
	f.run("push", "out")
	visits := f.run("streams", "read", "visits", "--json")
	copyStore := append([]string{"import"}, f.store...)
	f.refused("stop it first", copyStore...)
	single.stop(sigterm)
	if out := f.run(copyStore...); !strings.Contains(out, "stacks: 2, versions: 2, hostnames: 0, kv keys: 1, secrets: 1, streams: 1, sinks: 1") {
		t.Error(out)
	}
	f.refused("not empty", copyStore...)

	f.refused("a fleet's nodes share one", serveShop(append(f.store, "--secret-key-file", "fleet.key")...)...)
	fresh := t.TempDir()
	f.refused("a fleet's nodes share one", serveShop(append(f.store, "--data-dir", fresh)...)...)
	if _, err := os.Stat(filepath.Join(fresh, "secret.key")); err == nil {
		t.Error("a useless key was left behind")
	}
	f.refused("password authentication failed", serveShop(f.store[0], f.store[1], "--store-password-file", "fleet.key")...)

	node := f.start(serveShop(f.store...)...)
	if out := f.run("streams", "read", "visits", "--json"); out != visits {
		t.Errorf("the records were\n%s\nand are\n%s", visits, out)
	}
	f.dial(node.addrs["default"], "").ask("x", `{"v":1}`)
	if out := f.run("kv", "get", "k", "--namespace", "shop/_tcp"); out != "7\n" {
		t.Error(out)
	}
	node.stop(sigterm)
	pgtest.Exec(t, f.store[1], `INSERT INTO migrations VALUES (1000)`)
	f.refused("upgrade txco", serveShop(f.store...)...)
}

func TestANodeBootsBeforePostgreSQL(t *testing.T) {
	f := newFleet(t)
	f.must(f.db.Stop())
	node := f.join("--tcp-listen-addrs", "127.0.0.1:0")
	node.stderr.await(`"waiting for PostgreSQL".*refused`)
	f.must(f.db.Start())
	node.awaitReady()
	node.run("tenant", "create", "acme")

	// Waiting would mend none of these.
	for _, c := range []struct{ old, mistake, advice string }{
		{"/postgres?", "/none?", "check the URL and the password"},
		{"txco@", "nobody@", "check the URL and the password"},
		{"sslmode=disable", "sslmode=require", "sslrootcert=FILE"},
	} {
		f.refused(c.advice, serveShop("--store", strings.Replace(f.store[1], c.old, c.mistake, 1), f.store[2], f.store[3])...)
	}
}

func TestRotatingTheStoresPassword(t *testing.T) {
	f := newFleet(t)
	pgtest.Exec(t, f.store[1], `CREATE ROLE node SUPERUSER LOGIN PASSWORD 'first'`)
	url := f.store[1]
	f.store[1] = strings.Replace(url, "txco@", "node@", 1)
	f.write("db.password", "first\n")
	node := f.join("--tcp-listen-addrs", "127.0.0.1:0")
	node.awaitReady()
	reconnect := func(tenant string) {
		f.must(f.db.Stop())
		node.stderr.await("store lost")
		f.must(f.db.Start())
		node.stderr.await("store regained")
		node.run("tenant", "create", tenant)
	}

	pgtest.Exec(t, url, `ALTER ROLE node PASSWORD 'second'`)
	f.write("next.password", "second\n")
	f.must(os.Rename(f.path("next.password"), f.path("db.password")))
	reconnect("a")
	f.write("db.password", "")
	reconnect("b")
	if lines := node.logs("cannot reread the store's credentials; keeping the old ones"); len(lines) != 1 {
		t.Errorf("the empty file was logged %d times", len(lines))
	}
}
