package cmd

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Each line of a device counts in its key, goes to a sink, and is sent to the topic. A timer counts too.
const deviceRules = `SCOPE 100
RULE open WHEN @tcp.phase == "connect" EMIT @tcp.res.send = "hello\n", @tcp.res.state.ticks = 0
RULE join WHEN @client.text == "join" EMIT @tcp.res.join = "all", @tcp.res.timer.tick = "10ms", @tcp.res.send = "joined\n"
RULE tick WHEN @tcp.phase == "timer"
  EMIT @tcp.res.timer.tick = "10ms", @tcp.res.state.ticks = @tcp.state.ticks + 1, @tcp.res.send = f"tick {@tcp.state.ticks + 1}\n"
RULE count WHEN exists @client.json.n WITH key = @client.json.from EXEC "txco://kv/incr"
SCOPE 200
RULE reply WHEN exists @client.json.n EMIT @tcp.res.send = f"count {._kv}\nline {@client.json.n}\n"
RULE store WHEN exists @client.json.n WITH stream = "lines", value = f"{@client.json.from} {@client.json.n}" EXEC "txco://stream/append"
RULE tell WHEN exists @client.json.n WITH topic = "all", text = f"{@client.json.from} {@client.json.n}\n" EXEC "txco://tcp/send"
SINK api WITH stream = "lines" EXEC "%s"
`

// device pipelines numbered lines, and hears several series, each of which must count up by one.
type device struct {
	*client
	name    string
	sent    int
	in, out int // bytes, as the daemon sees them
	heard   map[string]int
	window  chan struct{} // has one for each line in flight
}

func (d *device) talk(enough *atomic.Bool) {
	for !enough.Load() {
		select {
		case d.window <- struct{}{}:
		case <-time.After(patience):
			return
		}
		d.sent++
		n, _ := fmt.Fprintf(d.conn, `{"from":%q,"n":%d}`+"\n", d.name, d.sent) // the reader will say why
		d.in += n
	}
}

func (d *device) listen(ticks *atomic.Int64) {
	for {
		line, err := d.r.ReadString('\n')
		if d.out += len(line); err != nil {
			if err != io.EOF {
				d.Errorf("%s: %v", d.name, err)
			}
			return
		}
		series, n, _ := strings.Cut(strings.TrimSpace(line), " ")
		if d.heard[series]++; n != strconv.Itoa(d.heard[series]) {
			d.Errorf("%s heard %q in place of number %d", d.name, line, d.heard[series])
			return
		}
		switch series {
		case "line":
			<-d.window
		case "tick":
			ticks.Add(1)
		}
	}
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if s.Failed() || time.Now().After(end) {
			s.Fatal("waited in vain for " + what)
		}
	}
}

func TestUpgradesUnderLoadLoseAndRepeatNothing(t *testing.T) {
	const upgrades = 8
	s := newSite(t)
	var mu sync.Mutex
	delivered := map[string]int{}
	record := regexp.MustCompile(`"(d\d) (\d+)"`)
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // one that was cut short comes again
		mu.Lock()
		defer mu.Unlock()
		for _, m := range record.FindAllStringSubmatch(string(body), -1) {
			n, _ := strconv.Atoi(m[2])
			if n > delivered[m[1]]+1 {
				t.Errorf("the sink got %s after number %d", m[0], delivered[m[1]])
			}
			delivered[m[1]] = max(n, delivered[m[1]])
		}
	}))
	defer sink.Close()
	args := serveUpgradable("--takeover", "--usage-log", "usage.log", "--egress-allow-cidrs", sink.Listener.Addr().String())
	first := s.start(args...)
	s.write("OPS/shop/_tcp/shop.txcl", fmt.Sprintf(deviceRules, sink.URL))
	s.run("push", "shop/_tcp")

	var enough atomic.Bool
	var talking, listening sync.WaitGroup
	defer talking.Wait()
	defer enough.Store(true)
	devices, ticks := make([]*device, 4), make([]atomic.Int64, 4)
	for i := range devices {
		c := s.dial(first.addrs[[]string{"default", "tls"}[i%2]], []string{"", "localhost"}[i%2])
		s.must(c.conn.SetDeadline(time.Now().Add(4 * patience)))
		c.expect("hello")
		c.ask("join", "joined")
		devices[i] = &device{client: c, name: fmt.Sprint("d", i), in: len("join\n"), out: len("hello\njoined\n"), heard: map[string]int{}, window: make(chan struct{}, 32)}
	}
	for i, d := range devices {
		talking.Go(func() { d.talk(&enough) })
		listening.Go(func() { d.listen(&ticks[i]) })
	}
	visits := 0
	talking.Go(func() {
		for ; !enough.Load(); visits++ {
			if err := sendAndAwaitClose(first.addrs["default"], ""); err != nil {
				t.Errorf("a new connection: %v", err)
				return
			}
			time.Sleep(time.Millisecond)
		}
	})

	last := first
	for i := range upgrades {
		if i%3 == 0 {
			doomed := s.launchHalting("received estate", args...)
			doomed.awaitHalt()
			doomed.stop(os.Kill)
		}
		last = s.start(args...)
		for i := range ticks {
			before := ticks[i].Load()
			s.eventually("a timer", func() bool { return ticks[i].Load() > before+2 })
		}
	}
	enough.Store(true)
	talking.Wait()
	for _, d := range devices {
		s.eventually("the replies", func() bool { return len(d.window) == 0 })
		s.eventually("the sink", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return delivered[d.name] == d.sent
		})
	}
	s.must(last.cmd.Process.Signal(sigterm))
	listening.Wait()
	last.awaitExit()
	first.awaitExit()

	connections := visits + len(devices)
	lines, runs, in, out := 0, connections, 0, visits*len("hello\n")
	for _, d := range devices {
		for _, other := range devices {
			if other != d && d.heard[other.name] != other.sent {
				t.Errorf("%s heard %d of the %d messages of %s", d.name, d.heard[other.name], other.sent, other.name)
			}
		}
		lines += d.sent
		runs += 1 + d.sent + d.heard["tick"]
		in += d.in
		out += d.out
	}
	t.Logf("%d lines, and %d more connections", lines, visits)
	p := s.start(args...)
	if records := strings.Count(s.run("streams", "read", "lines"), "\n"); records != lines {
		t.Errorf("the stream has %d records of %d lines", records, lines)
	}
	p.expectBilled(int64(runs), int64(in), int64(out), int64(connections))
}

// expectBilled checks the totals, and that usage.log has one line for each run. It leaves sinks' runs aside.
func (p *process) expectBilled(runs, in, out, connections int64) {
	p.Helper()
	log, err := os.ReadFile(p.path("usage.log"))
	p.must(err)
	ids, ofSinks := map[string]bool{}, int64(0)
	for text := range strings.Lines(string(log)) {
		var line struct{ RID, Src string }
		p.must(json.Unmarshal([]byte(text), &line))
		if line.Src == "sink" {
			ofSinks++
			continue
		}
		if ids[line.RID] {
			p.Errorf("the run %s has two lines", line.RID)
		}
		ids[line.RID] = true
	}
	rows, err := p.api().Usage(p.Context(), time.Time{}, time.Time{})
	p.must(err)
	got := [5]int64{int64(len(ids)), -ofSinks}
	for _, row := range rows {
		got[1], got[2], got[3], got[4] = got[1]+row.Runs, got[2]+row.BytesIn, got[3]+row.BytesOut, got[4]+row.Connections
	}
	if want := [5]int64{runs, runs, in, out, connections}; got != want {
		p.Errorf("usage lines, runs, bytes in and out, and connections are %v, want %v", got, want)
	}
}
