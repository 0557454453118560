package control_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/scripts/pgtest"
)

// newFleet returns the URL of an empty database.
func newFleet(t *testing.T) string {
	if postgres == nil {
		t.Skip("a fleet needs PostgreSQL")
	}
	t.Parallel()
	return postgres.NewSchema(t)
}

func join(t *testing.T, url string) *node {
	return open(t, func(o *control.Options) {
		o.Postgres, o.SecretKey = database(url), testKey
	})
}

// until waits for something that another node, or the database, brings about.
func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

func (n *node) awaitReply(line, want string) {
	n.t.Helper()
	until(n.t.(*testing.T), want, func() bool {
		c, err := n.tryConnect()
		if err != nil {
			return false
		}
		defer c.Close()
		got, _ := c.try(line)
		return got == want
	})
}

// wire is the way to PostgreSQL, which a test can disturb.
type wire struct {
	url        string
	frozen     atomic.Bool // nothing passes, and nothing is closed
	cutCommits atomic.Bool // a commit arrives, and its answer does not
	loseCheck  atomic.Bool // the next check for changes vanishes, on a connection that stays open
	kvQueries  atomic.Int64
}

func newWire(t *testing.T, to string) *wire {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	server := must(url.Parse(to))(t).Host
	// Unprepared statements show their text each time.
	w := &wire{url: strings.Replace(to, server, ln.Addr().String(), 1) + "&default_query_exec_mode=describe_exec"}
	var wg sync.WaitGroup
	t.Cleanup(func() { _ = ln.Close(); wg.Wait() })
	wg.Go(func() {
		for near, err := ln.Accept(); err == nil; near, err = ln.Accept() {
			far, err := net.Dial("tcp", server)
			if err != nil {
				t.Error(err, near.Close())
				continue
			}
			context.AfterFunc(t.Context(), func() { _ = near.Close() })
			wg.Go(func() { w.carry(far, near) })
			wg.Go(func() { w.carry(near, far) })
		}
	})
	return w
}

func (w *wire) carry(to, from net.Conn) {
	defer to.Close()
	buf := make([]byte, 64<<10)
	for n, err := from.Read(buf); err == nil; n, err = from.Read(buf) {
		if w.cutCommits.Load() && bytes.Contains(buf[:n], []byte("C\x00\x00\x00\x0bCOMMIT\x00")) { // which is the answer
			return
		}
		if bytes.Contains(buf[:n], []byte("stamp FROM history")) && w.loseCheck.Swap(false) {
			continue
		}
		w.kvQueries.Add(int64(bytes.Count(buf[:n], []byte("FROM kv WHERE (tenant"))))
		if !w.frozen.Load() {
			_, _ = to.Write(buf[:n]) // the other direction notices a failure
		}
	}
}

func TestEveryNodeFollowsAChange(t *testing.T) {
	url := newFleet(t)
	a, b := join(t, url), join(t, url)
	a.push(scopes(`EMIT .v = 1`))
	b.awaitReply("x", `{"v":1}`)
	b.push(scopes(`EMIT .v = 2`))
	a.awaitReply("x", `{"v":2}`)
	must(a.Hostnames.Add(t.Context(), control.Hostname{Name: "shop.test", Tenant: "default", Stack: "t", Verified: true}))(t)
	until(t, "the hostname", func() bool { return b.Certificates.Allowed("shop.test") })

	c := b.connect()
	must(a.Stacks.Deactivate(t.Context(), own("t")))(t)
	until(t, "the route fall", func() bool { return errors.Is(c.Check(), route.ErrRerouted) })

	check(t, b.Tenants.Create(t.Context(), "acme"))
	acme := b.Tenants.Lifetime("acme")

	// A change that nobody announced, and then a restore to before every change.
	pgtest.Exec(t, url, `UPDATE routing SET revision = 100; INSERT INTO history VALUES (100, 1); UPDATE stacks SET active = TRUE, revision = 100`)
	b.awaitReply("x", `{"v":2}`)
	c = b.connect()
	pgtest.Exec(t, url, `UPDATE routing SET revision = 1; DELETE FROM history WHERE revision > 1; DELETE FROM stacks; DELETE FROM hostnames;
		DELETE FROM tenants WHERE slug = 'acme'`)
	until(t, "the restore", func() bool { return errors.Is(c.Check(), route.ErrRerouted) && !b.Certificates.Allowed("shop.test") })
	if acme.Err() == nil {
		t.Error("a tenant that the restore removed does not count as deleted")
	}
}

func TestKVIsAtomicAcrossNodes(t *testing.T) {
	url := newFleet(t)
	first := join(t, url)
	first.push(kvRules("t"))
	first.connect().expect(`{"set":"turn","v":0}`, `{}`)
	const nodes, conns, each = 3, 4, 25
	var replies sync.Map
	var swaps atomic.Int64
	var wg sync.WaitGroup
	for range nodes {
		n := join(t, url)
		for range conns {
			c := n.connect()
			wg.Go(func() {
				for i := range each {
					reply, err := c.try(`{"incr":"n"}`)
					if _, twice := replies.LoadOrStore(reply, true); twice || err != nil {
						t.Errorf("%s, %v", reply, err)
					}
					reply, _ = c.try(fmt.Sprintf(`{"cas":"turn","was":%d,"v":%d}`, i, i+1))
					if strings.Contains(reply, `"swapped":true`) {
						swaps.Add(1)
					}
				}
			})
		}
	}
	wg.Wait()
	first.connect().expect(`{"get":"n"}`, fmt.Sprintf(`{"v":%d}`, nodes*conns*each))
	if swaps.Load() != each {
		t.Errorf("%d swaps in %d turns", swaps.Load(), each)
	}
}

func TestASilentDatabase(t *testing.T) {
	url := newFleet(t)
	w := newWire(t, url)
	n, other := join(t, w.url), join(t, url)
	rules := kvRules("t")
	rules["t/1/ping.txcl"] = `WHEN @client.text == "ping" EMIT .v = 1`
	n.push(rules)
	c := n.connect()
	c.expect(`{"incr":"n"}`, `{"v":1}`)
	c.expect("ping", `{"v":1}`)
	w.kvQueries.Store(0)
	c.expect(`{"get":"n"}`, `{"v":1}`)
	if w.kvQueries.Load() != 1 {
		t.Errorf("%d reads of kv for one get", w.kvQueries.Load())
	}

	w.frozen.Store(true)
	const failed = `{"failed":"the store is unavailable: PostgreSQL cannot be reached, and nothing was changed; try again when it is back"}`
	c.expect(`{"incr":"n"}`, failed) // and not the op's own timeout
	c.expect(`{"get":"n"}`, failed)
	n.connect().expect("ping", `{"v":1}`)
	wantError(n.Stacks.Push(t.Context(), "default", scopes(`EMIT .v = 2`).sources()))(t, control.ErrUnavailable)
	if n.Store.Staleness() < 2*time.Second {
		t.Errorf("stale for only %v", n.Store.Staleness())
	}
	rules["t/1/ping.txcl"] = `WHEN @client.text == "ping" EMIT .v = 3`
	other.push(rules)

	w.frozen.Store(false)
	n.awaitReply("ping", `{"v":3}`)
	c.expect(`{"incr":"n"}`, `{"v":2}`)
	until(t, "a fresh table", func() bool { return n.Store.Staleness() < time.Second })
}

func TestOneSilentConnectionIsReplaced(t *testing.T) {
	url := newFleet(t)
	w := newWire(t, url)
	n, other := join(t, w.url), join(t, url)
	w.loseCheck.Store(true)
	until(t, "a check", func() bool { return !w.loseCheck.Load() })
	other.push(scopes(`EMIT .v = 1`))
	n.awaitReply("x", `{"v":1}`)
}

func TestACommitWithNoAnswerIsNotRepeated(t *testing.T) {
	w := newWire(t, newFleet(t))
	n := join(t, w.url)
	n.push(kvRules("t"))
	c := n.connect()
	w.cutCommits.Store(true)
	if reply := must(c.try(`{"incr":"n"}`))(t); !strings.Contains(reply, "may or may not have been made") {
		t.Error(reply)
	}
	w.cutCommits.Store(false)
	c.expect(`{"get":"n"}`, `{"v":1}`)
}

func TestAFleetHasOneKey(t *testing.T) {
	url := newFleet(t)
	n := join(t, url) // with no secret stored
	wantError(control.Open(t.Context(), control.Options{
		Postgres: database(url), SecretKey: bytes.Repeat([]byte{9}, 32),
	}))(t, control.ErrWrongKey)

	// So has its backup, or an import would fix a key that opens none of its certificates.
	var backup bytes.Buffer
	check(t, n.Store.Backup(t.Context(), &backup))
	o := control.ImportOptions{DataDir: t.TempDir(), SecretKey: make([]byte, 32), Postgres: *database(postgres.NewSchema(t))}
	check(t, os.WriteFile(filepath.Join(o.DataDir, "txco.db"), backup.Bytes(), 0o600))
	wantError(control.Import(t.Context(), o))(t, control.ErrWrongKey)
	o.SecretKey = testKey
	must(control.Import(t.Context(), o))(t)
}

func TestCertificateStorage(t *testing.T) {
	url, ctx := newFleet(t), t.Context()
	n := join(t, url)
	a, b := n.Certificates.Storage, join(t, url).Certificates.Storage
	for _, key := range []string{"certs/a/key", "certs/a/crt", "certs/b", "certs.old", "certs0"} {
		check(t, a.Store(ctx, key, []byte("private "+key)))
	}
	if got := must(b.Load(ctx, "certs/b"))(t); string(got) != "private certs/b" || must(b.Stat(ctx, "certs/b"))(t).Size != 15 || must(b.Stat(ctx, "certs"))(t).IsTerminal {
		t.Errorf("%q", got)
	}
	for recursive, want := range map[bool][]string{false: {"certs/a", "certs/b"}, true: {"certs/a", "certs/a/crt", "certs/a/key", "certs/b"}} {
		if got := must(b.List(ctx, "certs", recursive))(t); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	var backup bytes.Buffer
	check(t, n.Store.Backup(ctx, &backup))
	if bytes.Contains(backup.Bytes(), []byte("private")) {
		t.Error("the store holds a key in the clear")
	}
	check(t, b.Delete(ctx, "certs"))
	wantError(a.Load(ctx, "certs/a/key"))(t, fs.ErrNotExist)
	if a.Exists(ctx, "certs") || !a.Exists(ctx, "certs0") || !a.Exists(ctx, "certs.old") {
		t.Error("Delete took too little or too much")
	}

	check(t, a.Lock(ctx, t.Name()))
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	wantError(0, b.Lock(brief, t.Name()))(t, context.DeadlineExceeded)
	check(t, a.Unlock(ctx, t.Name()))
	check(t, b.Lock(ctx, t.Name()))
	check(t, b.Unlock(ctx, t.Name()))
}

func TestImport(t *testing.T) {
	url, dir := newFleet(t), t.TempDir()
	single := &node{t: t, Node: must(control.Open(t.Context(), control.Options{DataDir: dir, SecretKey: testKey}))(t)}
	single.push(scopes(`EMIT .v = 1`))
	check(t, single.Secrets.Set(t.Context(), control.Secret{Tenant: "default", Name: "A"}, []byte("hush")))
	check(t, single.Close())

	early := join(t, url)
	o := control.ImportOptions{
		DataDir: dir, SecretKey: make([]byte, 32), Postgres: *database(url),
		Certificates: fstest.MapFS{"accounts/a.key": {Data: []byte("key")}, "locks/a.lock": {}},
	}
	wantError(control.Import(t.Context(), o))(t, control.ErrWrongKey)
	o.SecretKey = testKey
	if got := must(control.Import(t.Context(), o))(t); got != (control.Imported{Tenants: 1, Stacks: 1, Versions: 1, Secrets: 1, CertificateFiles: 1}) {
		t.Errorf("%+v", got)
	}
	wantError(control.Import(t.Context(), o))(t, control.ErrConflict)
	early.awaitReply("x", `{"v":1}`)
	if key := must(join(t, url).Certificates.Storage.Load(t.Context(), "accounts/a.key"))(t); string(key) != "key" {
		t.Errorf("%q", key)
	}
}

func TestADeletionReachesEveryNode(t *testing.T) {
	url := newFleet(t)
	n, other := join(t, url), join(t, url)
	check(t, n.Tenants.Create(t.Context(), "acme"))
	n.pushAs("acme", files{"s/_tcp/1/a.txcl": `EMIT .v = 1`})
	must(n.Hostnames.Add(t.Context(), control.Hostname{Name: "a.localhost", Tenant: "acme", Stack: "s", Verified: true}))(t)
	n.push(scopes(`EMIT .v = 2`))
	other.awaitReply("x", `{"v":2}`)
	theirs, ours := other.connect(sni("a.localhost")), other.connect()

	check(t, n.Tenants.Delete(t.Context(), "acme"))
	check(t, n.Tenants.Create(t.Context(), "acme"))
	check(t, n.Stacks.Delete(t.Context(), own("t")))
	until(t, "the stack go", func() bool { return ours.Check() != nil })
	if _, err := other.tryConnect(sni("a.localhost")); !errors.Is(err, route.ErrUnrouted) || !errors.Is(theirs.Check(), route.ErrRerouted) {
		t.Errorf("the deleted tenant is still served: %v", err)
	}
}
