//go:build unix

package cmd

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/route/errlog"
)

// hangFile, in a daemon's working directory, makes its store hang.
const hangFile = "hang"

func hangIfAsked(step string) error {
	if _, err := os.Stat(hangFile); err == nil && !strings.HasPrefix(step, "SELECT") {
		time.Sleep(time.Hour)
	}
	return nil
}

func (s *site) startHangable(flags ...string) *process {
	p := s.launchWithFaults("hang", serveShop(append(flags, "--metrics-addr", "127.0.0.1:0")...)...)
	p.awaitReady()
	s.write("OPS/shop/_tcp/hang.txcl", `SCOPE 100
		RULE set WHEN exists @client.json.key WITH key = @client.json.key, value = @client.json.value EXEC "txco://kv/set"
		SCOPE 200
		RULE failed WHEN exists @error EMIT .failed = @error.message
		RULE ping WHEN @client.text == "ping" EMIT .pong = true`)
	s.run("push", "shop/_tcp")
	return p
}

func (p *process) metric(name string) float64 {
	p.Helper()
	_, page := p.httpGet("http://" + p.addrs["metrics"] + "/metrics")
	found := regexp.MustCompile(`\n` + name + ` (.*)`).FindStringSubmatch(page)
	if found == nil {
		p.Fatalf("there is no metric %s", name)
	}
	value, err := strconv.ParseFloat(found[1], 64)
	p.must(err)
	return value
}

func TestAHungDiskStopsOnlyThoseWhoStore(t *testing.T) {
	s := newSite(t)
	p := s.startHangable("--tcp-resp-timeout", "1m", "--tcp-drain-timeout", "100ms")
	open := s.dial(p.addrs["default"], "")
	open.ask(`{"key":"a","value":1}`, `{}`)
	s.write(hangFile, "")

	// Each would send 100 MB, and every write is of a new key.
	const floods, lines = 20, 10_000
	var flooding sync.WaitGroup
	waiting := s.dial(p.addrs["default"], "")
	waiting.send(`{"key":"a","value":2}` + "\n")
	value, conns := strings.Repeat("x", 10_000), []*client{}
	for i := range floods {
		c := s.dial(p.addrs["default"], "")
		conns = append(conns, c)
		flooding.Go(func() {
			for j, err := 0, error(nil); j < lines && err == nil; j++ {
				_, err = fmt.Fprintf(c.conn, `{"key":"%d.%d","value":%q}`+"\n", i, j, value)
			}
		})
	}
	for status := http.StatusOK; status == http.StatusOK; time.Sleep(50 * time.Millisecond) {
		open.ask("ping", `{"pong":true}`)
		s.must(p.exchange("ping", `{"pong":true}`))
		if held, heap := p.metric("txco_held_bytes"), p.metric("go_memstats_heap_inuse_bytes"); held > 16<<20 || heap > 128<<20 {
			t.Fatalf("%.0f bytes are held, and the heap has %.0f", held, heap)
		}
		status, _ = p.httpGet("http://" + p.addrs["metrics"] + "/healthz")
	}
	for _, c := range conns {
		s.must(c.conn.Close())
	}
	flooding.Wait()

	p.awaitHealth("check the store's disk")
	s.expectError(errlog.Store, "writes are waiting")
	s.must(p.exchange("ping", `{"pong":true}`))
	open.ask(`{"key":"b","value":1}`, `{"failed":"the store is unavailable: a commit has not ended within 3s; check the store's disk"}`)

	if code := p.stop(sigterm); code != 1 {
		t.Errorf("exit code %d, though writes were lost", code)
	}
	if got, err := io.ReadAll(waiting.r); len(got) > 0 || err == nil {
		t.Errorf("a client whose write hung read %q, %v; want a reset", got, err)
	}
}

func TestAHungDiskShowsThoughNoRuleStores(t *testing.T) {
	s := newSite(t)
	p := s.startHangable()
	s.write(hangFile, "")
	s.must(p.exchange("ping", `{"pong":true}`)) // which the usage totals are to count
	p.awaitHealth("check the store's disk")
	s.expectError(errlog.Store, "check the store's disk")
	s.must(p.exchange("ping", `{"pong":true}`))
}

func TestTheCacheMustLeaveClientsMemory(t *testing.T) {
	newSite(t).refused("give 2000000 or less", serveShop("--max-held-bytes", "4000000", "--kv-cache-bytes", "4000000")...)
}
