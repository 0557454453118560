package cmd

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/txco/txco/scripts/pgtest"
)

// destinations are a table and an HTTP service that two sinks deliver one stream to.
type destinations struct {
	*site
	db      *pgtest.Server
	service *httptest.Server
	down    atomic.Bool // whether the service hangs up, having kept what it was sent

	mu           sync.Mutex
	posted       []deviceLine // with no repeats, as Txco-Positions lets a receiver tell
	acknowledged map[string]int
}

func newDestinations(t *testing.T, s *site) *destinations {
	d := &destinations{site: s, db: pgtest.For(t), acknowledged: map[string]int{}}
	d.service = httptest.NewServer(d)
	t.Cleanup(d.service.Close)
	return d
}

func (d *destinations) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var lines []deviceLine
	if json.NewDecoder(r.Body).Decode(&lines) != nil {
		return // txco has been killed
	}
	text, _, _ := strings.Cut(r.Header.Get("Txco-Positions"), "-")
	first, _ := strconv.Atoi(text)
	d.mu.Lock()
	defer d.mu.Unlock()
	if had := len(d.posted) - (first - 1); had < 0 {
		d.Errorf("position %d came after %d", first, len(d.posted))
	} else {
		d.posted = append(d.posted, lines[min(had, len(lines)):]...)
	}
	if d.down.Load() {
		panic(http.ErrAbortHandler)
	}
}

var sinkFlags = []string{"--egress-allow-cidrs", "127.0.0.1/32"}

func (d *destinations) deploy(p *process) {
	p.must(p.api().SetSecret(d.Context(), "PASSWORD", "", []byte(pgtest.Password)))
	d.write("OPS/shop/_tcp/shop.txcl", fmt.Sprintf("%stable = \"lines\" EXEC %q\nSINK web WITH stream = \"lines\" EXEC %q\n", brokerRules, d.db.URL(), d.service.URL))
	p.run("push", "shop/_tcp")
}

func (d *destinations) createTable() {
	pgtest.Exec(d, d.db.URL(), `CREATE TABLE lines (row serial, id text, n int)`)
}

// load has a few devices send to a node, until that ends or they have sent all.
func (d *destinations) load(p *process, name string, devices *sync.WaitGroup) {
	for device := range 3 {
		devices.Go(func() {
			id := fmt.Sprint(name, "-", device)
			n := p.appendLines(id, 2000)
			d.mu.Lock()
			defer d.mu.Unlock()
			d.acknowledged[id] = n
		})
	}
}

func (p *process) awaitSinks() {
	p.Helper()
	for giveUp := time.Now().Add(2 * patience); ; time.Sleep(20 * time.Millisecond) {
		var sinks []struct{ Pending, Rejected int }
		listed := p.run("sinks", "--json")
		p.must(json.Unmarshal([]byte(listed), &sinks))
		if !slices.ContainsFunc(sinks, func(s struct{ Pending, Rejected int }) bool { return s.Pending+s.Rejected > 0 }) {
			return
		} else if time.Now().After(giveUp) {
			p.Fatalf("the sinks are stuck: %s", listed)
		}
	}
}

// expectAll checks that both have every acknowledged line, once and in order.
func (d *destinations) expectAll(p *process) {
	d.Helper()
	p.awaitSinks()
	rows, _ := pgtest.Connect(d, d.db.URL()).Query(d.Context(), `SELECT id, n FROM lines ORDER BY row`)
	inserted, err := pgx.CollectRows(rows, pgx.RowToStructByPos[deviceLine])
	d.must(err)
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Equal(inserted, d.posted) || len(inserted) == 0 {
		d.Fatalf("the table has %d lines and the service %d, or they differ", len(inserted), len(d.posted))
	}
	latest := map[string]int{}
	for _, line := range inserted {
		if latest[line.ID]++; line.N != latest[line.ID] {
			d.Fatalf("line %d of %s is in the place of line %d", line.N, line.ID, latest[line.ID])
		}
	}
	for id, n := range d.acknowledged {
		if latest[id] < n {
			d.Errorf("%d lines of %s were acknowledged, and %d arrived", n, id, latest[id])
		}
	}
	d.Logf("%d lines arrived", len(inserted))
}

func TestATableAndAServiceGetEachRecordOnceThroughCrashes(t *testing.T) {
	s := newSite(t)
	d, rng := newDestinations(t, s), rand.New(rand.NewPCG(1, 4))
	args := serveShop(append(sinkFlags, "--usage-log", "off")...)
	p := s.start(args...)
	d.createTable()
	d.deploy(p)
	for round := range *kills {
		var devices sync.WaitGroup
		d.load(p, strconv.Itoa(round), &devices)
		pauseUpTo(rng, 150*time.Millisecond)
		if rng.IntN(2) == 0 {
			d.down.Store(true)
			s.must(d.db.Stop())
			s.must(d.db.Start())
			d.down.Store(false)
			pauseUpTo(rng, 300*time.Millisecond)
		}
		p.stop(os.Kill)
		devices.Wait()
		p = s.start(args...)
	}
	d.expectAll(p)
}

func TestAnotherNodeDeliversOnceOneIsKilled(t *testing.T) {
	f := newFleet(t)
	d, rng := newDestinations(t, f.site), rand.New(rand.NewPCG(1, 5))
	join := func() *process {
		p := f.join(serveShop(sinkFlags...)[1:]...)
		p.awaitReady()
		return p
	}
	delivers := func(p *process) bool { return strings.Contains(p.stderr.String(), `"src":"sink"`) }
	nodes := []*process{join(), join()}
	d.createTable()
	d.deploy(nodes[0])
	nodes[1].run("push", "shop/_tcp") // which returns once this node serves it too
	var devices sync.WaitGroup
	var longest time.Duration
	for round := range max(*kills/6, 1) {
		d.load(nodes[0], fmt.Sprint(round, "a"), &devices)
		d.load(nodes[1], fmt.Sprint(round, "b"), &devices)
		for giveUp := time.Now().Add(patience); !slices.ContainsFunc(nodes, delivers); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(giveUp) {
				t.Fatal("no node delivers")
			}
		}
		i := slices.IndexFunc(nodes, delivers)
		pauseUpTo(rng, 100*time.Millisecond)
		nodes[i].stop(os.Kill)
		killed := time.Now()
		nodes[i] = join()
		d.load(nodes[i], fmt.Sprint(round, "c"), &devices)
		devices.Wait()
		nodes[i].awaitSinks()
		longest = max(longest, time.Since(killed))
	}
	t.Logf("after a kill, catching up took at most %v", longest)
	d.expectAll(nodes[0])
}

func TestAMistakeInADatabaseSinkLosesNothing(t *testing.T) {
	s := newSite(t)
	d := newDestinations(t, s)
	p := s.start(serveShop(sinkFlags...)...)
	d.deploy(p)
	d.acknowledged["a"] = p.appendLines("a", 100)
	p.stderr.await(`sink failing.*lines.*create it`)
	s.pipe("hunter2", "secrets", "set", "PASSWORD")
	d.createTable()
	d.acknowledged["b"] = p.appendLines("b", 100)
	for giveUp := time.Now().Add(patience); !strings.Contains(s.run("sinks"), "password"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("nothing tells of the password:\n%s", s.run("sinks"))
		}
	}
	if told := s.run("sinks", "--json") + s.run("errors") + s.run("status") + p.stderr.String(); strings.Contains(told, "hunter2") {
		t.Errorf("the password is in:\n%s", told)
	}
	s.pipe(pgtest.Password, "secrets", "set", "PASSWORD")
	d.expectAll(p)
}

func TestATableGetsNoRecordTwiceAfterARestore(t *testing.T) {
	s := newSite(t)
	d := newDestinations(t, s)
	p := s.start(serveShop(sinkFlags...)...)
	d.createTable()
	d.deploy(p)
	s.run("sinks", "pause", "out")
	p.appendLines("saved", 3)
	s.run("backup", "copy.db")
	s.run("sinks", "resume", "out")
	p.appendLines("unsaved", 2)
	p.awaitSinks()
	p.stop(os.Kill)

	restored := &site{TB: t, dir: s.dir, dataDir: t.TempDir()}
	s.must(os.Rename(s.path("copy.db"), restored.dataFile("txco.db")))
	p = restored.start(serveShop(append(sinkFlags, "--secret-key-file", s.dataFile("secret.key"))...)...)
	p.appendLines("new", 4)
	restored.run("sinks", "resume", "out")
	p.awaitSinks()
	var rows string
	s.must(pgtest.Connect(t, d.db.URL()).QueryRow(t.Context(), `SELECT string_agg(id || n, ' ' ORDER BY row) FROM lines`).Scan(&rows))
	if errs := restored.run("errors"); rows != "saved1 saved2 saved3 unsaved1 unsaved2 new1 new2 new3 new4" || !strings.Contains(errs, "positions 4 to 5") {
		t.Errorf("the table has %s, and the errors are:\n%s", rows, errs)
	}
}
