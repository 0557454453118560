package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// meterRules acknowledge each line once it is in a stream, which two sinks deliver.
const meterRules = `SCOPE 100
RULE open WHEN @tcp.phase == "connect" EMIT @tcp.res.raw = true, @tcp.res.idle = "1h"
RULE keep WHEN @tcp.phase == "line"
  WITH stream = "readings", value = @client.json EXEC "txco://stream/append"
  EMIT @tcp.res.send = "ok\n"
SINK fickle WITH stream = "readings", batch = 50, timeout = "1s" EXEC %q
SINK absent WITH stream = "readings" EXEC %q
`

// reading is a record. Each meter numbers its own from 1. Destinations refuse one that has no number.
type reading struct {
	Meter  uint64 `json:"meter"`
	Number int    `json:"number,omitempty"`
}

// progress is the highest number of each meter.
type progress struct {
	mu     sync.Mutex
	latest map[uint64]int
}

// advance takes a reading that is new or a repeat, and reports false if one before it is missing.
func (p *progress) advance(r reading) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.latest == nil {
		p.latest = map[uint64]int{}
	}
	before := p.latest[r.Meter]
	p.latest[r.Meter] = max(before, r.Number)
	return r.Number <= before+1
}

// behind returns how many of the acknowledged readings p lacks.
func (p *progress) behind(acknowledged *progress) (missing int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	acknowledged.mu.Lock()
	defer acknowledged.mu.Unlock()
	for meter, number := range acknowledged.latest {
		missing += max(number-p.latest[meter], 0)
	}
	return missing
}

// destination is a sink's HTTP service.
type destination struct {
	*tally
	name, url string
	failure   atomic.Int32 // one of the constants below
	received  progress
}

// What a destination does with a batch.
const (
	accepts = iota
	answers503
	hangsUp
	keepsAndHangsUp
	hangs
)

func (s *soak) openDestination(name string) *destination {
	d := &destination{tally: &s.tally, name: name}
	server := httptest.NewUnstartedServer(d)
	server.Config.SetKeepAlivesEnabled(false) // an idle connection would count against the hub's baseline
	server.Start()
	s.cleanup = append(s.cleanup, server.Close)
	d.url = server.URL
	return d
}

func (d *destination) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var batch []reading
	if json.NewDecoder(r.Body).Decode(&batch) != nil {
		panic(http.ErrAbortHandler) // the sink has given up on the request
	}
	failure := d.failure.Load()
	if failure != accepts {
		d.count("batches that a destination failed", 1)
	}
	switch failure {
	case answers503:
		w.WriteHeader(http.StatusServiceUnavailable)
	case hangsUp:
		panic(http.ErrAbortHandler)
	case keepsAndHangsUp:
		d.keep(batch)
		panic(http.ErrAbortHandler)
	case hangs:
		<-r.Context().Done()
	default:
		w.WriteHeader(d.keep(batch))
	}
}

// keep takes all of a batch or none, and returns the status to answer with.
func (d *destination) keep(batch []reading) int {
	for _, r := range batch {
		if r.Number == 0 {
			return http.StatusUnprocessableEntity
		}
	}
	for _, r := range batch {
		if !d.received.advance(r) {
			d.violate("sinks", "the sink %s skipped to reading %d of meter %x", d.name, r.Number, r.Meter)
		}
	}
	d.count("records that a destination took", int64(len(batch)))
	return http.StatusOK
}

// falter has the destination work and then fail, each for up to a time. It chooses among the failures up to worst.
func (d *destination) falter(going context.Context, rng *rand.Rand, worst int32, most time.Duration) {
	pause(going, rng, most)
	d.failure.Store(1 + rng.Int32N(worst))
	pause(going, rng, most)
	d.failure.Store(accepts)
}

// meter is one device's stay. It sends readings in bursts, and waits for each burst's answers.
func (s *soak) meter(going context.Context, rng *rand.Rand) error {
	conn, hangUp, err := s.dialHub(going, meterTenant)
	if err != nil {
		return err
	}
	defer hangUp()
	answers, id := bufio.NewReader(conn), rng.Uint64N(1<<50)
	for number := 0; number < 2000; pause(going, rng, 100*time.Millisecond) {
		var burst []reading
		for range 1 + rng.IntN(20) {
			number++
			burst = append(burst, reading{id, number})
		}
		if rng.IntN(100) == 0 {
			burst = append(burst, reading{Meter: id})
			s.count("records to be refused", 1)
		}
		if err := s.sendReadings(json.NewEncoder(conn), answers, burst); err != nil {
			return err
		}
	}
	return nil
}

func (s *soak) sendReadings(to *json.Encoder, answers *bufio.Reader, burst []reading) error {
	for _, r := range burst {
		if err := to.Encode(r); err != nil {
			return err
		}
	}
	for _, r := range burst {
		answer, err := answers.ReadString('\n')
		if err != nil {
			return err
		}
		if strings.TrimSpace(answer) != "ok" {
			return fmt.Errorf("a reading was answered with %q", answer)
		}
		s.acknowledged.advance(r)
		s.count("records acknowledged", 1)
	}
	return nil
}

// awaitDeliveries expects both destinations, which now work, to get all that was acknowledged.
func (s *soak) awaitDeliveries(ctx context.Context) {
	patience, cancel := context.WithTimeout(ctx, s.visitLimit())
	defer cancel()
	for _, d := range []*destination{s.fickle, s.absent} {
		eventually(patience, func() bool { return d.received.behind(&s.acknowledged) <= 0 })
		if missing := d.received.behind(&s.acknowledged); missing > 0 {
			s.violate("sinks", "the sink %s has not delivered %d records that were acknowledged", d.name, missing)
		}
	}
}
