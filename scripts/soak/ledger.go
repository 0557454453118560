package main

import (
	"context"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// The prices that the manual gives.
const (
	connectFuel = 100
	fuelPerMiB  = 100
)

// countedRuns is the count that is compared with the rules' own.
const countedRuns = "runs counted in kv"

// totals is what a process has logged since its metrics began, for those to agree with.
type totals struct {
	runs, fuel, closes atomic.Int64
	restarts           atomic.Int64 // how often they have begun again
}

func (t *totals) hear(line *logLine) {
	switch line.Msg {
	case "usage":
		t.runs.Add(1)
		t.fuel.Add(line.Fuel)
	case "connection closed":
		t.closes.Add(1)
	case "upgrade failed, and this process goes on": // with new metrics
		t.runs.Store(0)
		t.fuel.Store(0)
		t.closes.Store(0)
		t.restarts.Add(1)
	}
}

// claim is what a client knows about its connection, for the log to agree with.
type claim struct {
	id          string // "" if it was not told
	least, most int64  // runs, if most is not 0
	reason      string // why it closed; "" if that is uncertain
	whole       bool   // each side read all that the other wrote
	failed      bool   // a violation was printed, which the close line may explain
}

// bill is one connection's usage lines, and at last its close line.
type bill struct {
	runs, fuel int64
	numbers    int64 // the sum of the runs' numbers, which may come out of order
	closed     *logLine
}

// ledger matches the node's log with the visits, and forgets each pair once checked.
type ledger struct {
	*tally
	mu      sync.Mutex
	tenants map[string]*tenant
	open    map[string]*bill // by connection
	// By address, whichever of the two came first.
	bills  map[[3]byte]*bill
	visits map[[3]byte]*visit
}

func newLedger(t *tally) *ledger {
	return &ledger{tally: t, tenants: map[string]*tenant{}, open: map[string]*bill{}, bills: map[[3]byte]*bill{}, visits: map[[3]byte]*visit{}}
}

func (l *ledger) enrol(t *tenant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tenants[t.slug] = t
}

// hear takes a line of the node's log.
func (l *ledger) hear(line *logLine) {
	if line.Msg != "usage" && line.Msg != "connection closed" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.open[line.Conn]
	if b == nil {
		b = &bill{}
		l.open[line.Conn] = b
	}
	if line.Msg == "usage" {
		l.charge(b, line)
		return
	}
	delete(l.open, line.Conn)
	b.closed = line
	l.count("close lines", 1)
	l.count("closed: "+line.Reason, 1)
	l.checkBill(b)
	client, _ := netip.ParseAddrPort(line.Client) // a bad one matches no visit
	key := addressKey(client.Addr())
	l.bills[key] = b
	l.match(key)
}

func (l *ledger) charge(b *bill, line *logLine) {
	number, err := strconv.ParseInt(strings.TrimPrefix(line.RID, line.Conn+"-"), 10, 64)
	t := l.tenants[line.Tenant]
	if err != nil || t == nil || line.Status != "ok" {
		l.violate("usage", "run %s of %q has the status %s", line.RID, line.Tenant, line.Status)
	} else if t.counts {
		l.count(countedRuns, 1)
	}
	b.runs, b.fuel, b.numbers = b.runs+1, b.fuel+line.Fuel, b.numbers+number
	l.count("usage lines", 1)
	l.count("fuel billed", line.Fuel)
}

// checkBill checks a connection's lines against each other.
func (l *ledger) checkBill(b *bill) {
	c := b.closed
	if b.numbers != b.runs*(b.runs+1)/2 {
		l.violate("usage", "the %d runs of connection %s are not numbered from 1 without a gap", b.runs, c.Conn)
	}
	t := l.tenants[c.Tenant]
	if t == nil {
		return // never routed, so billed to nobody
	}
	cost := connectFuel + (c.BytesIn+c.BytesOut)*fuelPerMiB>>20
	if due := cost - c.Unbilled + b.runs*t.runFuel(); c.ConnFuel != cost || b.fuel != due {
		l.violate("fuel", "%d runs were billed %d, not %d, and the connection cost %d: %+v", b.runs, b.fuel, due, cost, *c)
	}
}

// visited takes a visit that has ended.
func (l *ledger) visited(v *visit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	addr, _ := netip.AddrFromSlice(v.address(127))
	key := addressKey(addr)
	l.visits[key] = v
	l.match(key)
}

// match checks the log against the client, if both have been heard.
func (l *ledger) match(key [3]byte) {
	v, b := l.visits[key], l.bills[key]
	if v == nil || b == nil {
		return
	}
	delete(l.visits, key)
	delete(l.bills, key)
	c, claim := b.closed, v.claim
	if claim.failed {
		l.say("the close line of %v: %+v", v, *c)
	}
	if claim.id != "" && claim.id != c.Conn || c.Tenant != "" && c.Tenant != v.tenant.slug {
		l.violate("own connection", "%v was told that it is %q: %+v", v, claim.id, *c)
	}
	if claim.most > 0 && (b.runs < claim.least || b.runs > claim.most) {
		l.violate("usage", "%v had from %d to %d runs, and %d usage lines", v, claim.least, claim.most, b.runs)
	}
	// After an upgrade, the process that still has the TLS may be the first to give up on a client, and resets it.
	stalledElsewhere := claim.reason == "stalled" && c.Reason == "reset" && v.door.front == secure
	if claim.reason != "" && claim.reason != c.Reason && !stalledElsewhere {
		l.violate("close lines", "%v should have ended with %s: %+v", v, claim.reason, *c)
	}
	if in, out := v.conn.sent.Load(), v.conn.received.Load(); claim.whole && (c.BytesIn != in || c.BytesOut != out) {
		l.violate("bytes", "%v sent %d bytes and received %d: %+v", v, in, out, *c)
	}
	if v.door.handler != lines && c.Unbilled != 0 && v.tenant.upSince(v.began) {
		l.violate("fuel", "%v left fuel unbilled: %+v", v, *c)
	}
}

// unmatched returns how many visits have no close line, and how many connections in
// the log have no visit or no end.
func (l *ledger) unmatched() (visits, logged int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.visits), len(l.bills) + len(l.open)
}

// audit compares the log's totals with what the node counted in other ways.
func (s *soak) audit(ctx context.Context) error {
	patience, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	var visits, logged int
	eventually(patience, func() bool { // the log is still being read
		visits, logged = s.ledger.unmatched()
		return visits == 0
	})
	if visits+logged > 0 {
		s.violate("close lines", "%d visits have none, and %d connections in the log have no visit or no end", visits, logged)
	}
	last := s.node.serving.Load()
	metrics, err := last.scrape(ctx)
	if err != nil {
		return err
	}
	for metric, total := range map[string]int64{
		"txco_events_total":             last.totals.runs.Load(),
		"txco_fuel_total":               last.totals.fuel.Load(),
		"txco_connections_closed_total": last.totals.closes.Load(),
	} {
		if int64(metrics[metric]) != total {
			s.violate("metrics", "%s is %.0f, but the log has %d", metric, metrics[metric], total)
		}
	}
	s.count("usage lines compared with metrics", last.totals.runs.Load())
	runs, err := s.control(ctx, "kv", "get", "runs", "--namespace", "soak", "--tenant", "counter")
	if err != nil {
		return err
	}
	if billed := s.counted(countedRuns); runs != strconv.FormatInt(billed, 10) {
		s.violate("usage", "the rules counted %s runs in kv, which have %d usage lines", runs, billed)
	}
	return nil
}
