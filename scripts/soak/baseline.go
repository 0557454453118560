package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// What a process may keep once it has been used.
const (
	heapSlack    = 2 << 20  // metrics' series, and tables that are built on first use
	offHeapSlack = 32 << 20 // SQLite's caches, and the runtime's own tables
	// storeFiles is two each for a pool of five connections and the one that pins the files, their
	// index, the one that the store watches, and one that SQLite keeps from an integrity check.
	storeFiles = 15
)

// holdings is what a process holds. Without metrics, only its descriptors are known.
type holdings struct {
	goroutines, descriptors int
	heap, offHeap           float64 // bytes
	open                    float64 // connections, channels and bytes held for them, by its own count
	collections             float64
	files                   []string // what the descriptors lead to
}

func (h holdings) String() string {
	if h.goroutines == 0 {
		return fmt.Sprintf("%d descriptors", h.descriptors)
	}
	return fmt.Sprintf("%d goroutines, %d descriptors, %.1f MiB of heap and %.1f outside it, %.0f open",
		h.goroutines, h.descriptors, h.heap/(1<<20), h.offHeap/(1<<20), h.open)
}

var scraper = &http.Client{Timeout: waitLimit, Transport: &http.Transport{DisableCompression: true}}

// scrape returns the process's metrics, each summed over its labels.
func (p *process) scrape(ctx context.Context) (map[string]float64, error) {
	body, err := get(ctx, scraper, "http://"+p.addrs["metrics"]+"/metrics")
	metrics := map[string]float64{}
	for line := range strings.Lines(body) {
		if n, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:]), 64); err == nil {
			metrics[line[:strings.IndexAny(line, "{ ")]] += n
		}
	}
	return metrics, err
}

func get(ctx context.Context, client *http.Client, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", url, resp.Status)
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// measure reads what the process holds. Each scrape makes garbage, so measuring over
// and over also makes it collect, which empties its pools.
func (p *process) measure(ctx context.Context) (h holdings, err error) {
	if p.addrs["metrics"] != "" {
		m, err := p.scrape(ctx)
		if err != nil {
			return h, err
		}
		resident, err := p.Memory("RssAnon")
		if err != nil {
			return h, err
		}
		h = holdings{
			goroutines: int(m["go_goroutines"]), collections: m["go_gc_duration_seconds_count"],
			// The goal is twice what the last collection found alive. Errors are kept on purpose, within a bound.
			heap:    m["go_memstats_next_gc_bytes"]/2 - m["txco_errors_kept_bytes"],
			offHeap: max(resident*1024-m["go_memstats_heap_sys_bytes"]+m["go_memstats_heap_released_bytes"], 0),
			open:    m["txco_connections_open"] + m["txco_ahp_clients_open"] + m["txco_ahp_channels_open"] + m["txco_held_bytes"] - m["txco_kv_cache_bytes"],
		}
	}
	dir := fmt.Sprintf("/proc/%d/fd", p.PID())
	files, err := os.ReadDir(dir)
	store := 0
	for _, file := range files {
		target, _ := os.Readlink(filepath.Join(dir, file.Name())) // it may have been closed since
		h.files = append(h.files, target)
		if strings.Contains(target, "/txco.db") {
			store++
		}
	}
	h.descriptors = len(files) - min(store, storeFiles)
	return h, err
}

// baseline returns what the process holds just after collecting its garbage.
func (p *process) baseline(ctx context.Context) (holdings, error) {
	first, err := p.measure(ctx)
	now := first
	for err == nil && p.addrs["metrics"] != "" && now.collections < first.collections+3 {
		now, err = p.measure(ctx)
	}
	return now, err
}

// excess names what h has more of than before.
func (h holdings) excess(before holdings, race bool) (names []string) {
	for name, over := range map[string]bool{
		"goroutines":  h.goroutines > before.goroutines,
		"descriptors": h.descriptors > before.descriptors,
		"open gauges": h.open != before.open,
		// The race detector never returns its own memory.
		"memory": h.heap > before.heap+heapSlack || !race && h.offHeap > before.offHeap+offHeapSlack,
	} {
		if over {
			names = append(names, name)
		}
	}
	return names
}

func (s *soak) awaitBaseline(ctx context.Context, p *process, before holdings) error {
	for end := time.Now().Add(waitLimit); ; time.Sleep(time.Millisecond) {
		now, err := p.baseline(ctx)
		if err != nil {
			return err
		}
		excess := now.excess(before, s.build.Race)
		if len(excess) > 0 && time.Now().Before(end) {
			continue
		}
		s.say("%-9s  before: %v\n%-9s  after:  %v", p.name, before, "", now)
		for _, name := range excess {
			s.violate(name, "the %s did not return to its baseline", p.name)
		}
		if now.descriptors > before.descriptors {
			s.say("its new descriptors: %q", slices.DeleteFunc(now.files, func(file string) bool { return slices.Contains(before.files, file) }))
		}
		switch {
		case p != s.node.serving.Load():
		case slices.Contains(excess, "goroutines"):
			return s.showProfile(ctx, "goroutine")
		case slices.Contains(excess, "memory"):
			return s.showProfile(ctx, "heap")
		}
		return nil
	}
}

// showProfile prints the start of one of the node's profiles, which has its largest entries.
func (s *soak) showProfile(ctx context.Context, name string) error {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", s.node.addrs["admin.sock"])
	}
	client := &http.Client{Timeout: waitLimit, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	profile, err := get(ctx, client, "http://txco/debug/pprof/"+name+"?debug=1")
	s.say("%.12000s", profile)
	return err
}
