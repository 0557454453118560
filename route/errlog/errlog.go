// Package errlog keeps, in memory, what has lately gone wrong for each tenant. It is
// how a tenant, who cannot read the node's log, learns of a loss or a failure.
package errlog

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/route/connfilter"
)

const (
	// maxEntries is how many different errors are kept for one tenant, and apart from them how many notices.
	maxEntries = 100
	// maxTexts is how many different texts of one rule's @report have entries of their own.
	maxTexts = 10
	// maxTextBytes bounds a cause, and a detail.
	maxTextBytes = 1000
)

// Kind is a class of error. Metrics count by it.
type Kind string

// The kinds.
const (
	Rule        Kind = "rule"        // a function in a rule failed
	Op          Kind = "op"          // a rule's op failed
	Budget      Kind = "budget"      // a run used up its hops, fuel or memory
	Verdict     Kind = "verdict"     // what the rules decided could not be done
	JSON        Kind = "json"        // a message was nearly JSON
	Protocol    Kind = "protocol"    // the client speaks something that the listener does not
	Framing     Kind = "framing"     // bytes are waiting or were skipped, or cannot be cut into messages
	Dropped     Kind = "dropped"     // input was received and never run
	Unfinished  Kind = "unfinished"  // the connection ended in the middle of a message
	Unreachable Kind = "unreachable" // a relay reached nobody
	Refused     Kind = "refused"     // a client was turned away
	Closed      Kind = "closed"      // a connection ended abnormally

	Reported    Kind = "report"      // a rule wrote to @report
	Unhandled   Kind = "unhandled"   // the rules did nothing with a raw connection's message
	Overwritten Kind = "overwritten" // two rules of a scope both sent

	Memory  Kind = "memory"  // work waited for the node's memory, or was refused it
	CPU     Kind = "cpu"     // a run waited long for its turn
	Compile Kind = "compile" // rules were too large to compile
	Queue   Kind = "queue"   // an op waited for the tenant's others
	Disk    Kind = "disk"    // the tenant's versions take all the room that they may
	Store   Kind = "store"   // writes did not reach the disk, or are slow to
	Slowed  Kind = "slowed"  // a connection is read more slowly than it sends

	Stream Kind = "stream" // the tenant's streams are nearly full
	Sink   Kind = "sink"   // a sink cannot deliver, has set a record aside, or has a warning
)

// Kinds returns every Kind.
func Kinds() []Kind {
	return []Kind{Rule, Op, Budget, Verdict, JSON, Protocol, Framing, Dropped, Unfinished, Unreachable, Refused, Closed, Reported, Unhandled, Overwritten, Memory, CPU, Compile, Queue, Disk, Store, Slowed, Stream, Sink}
}

// isNotice reports whether errors of the kind fail nothing, and so may come with every message.
func (k Kind) isNotice() bool { return k == Reported || k == Unhandled || k == Overwritten }

// Report is one occurrence of an error.
type Report struct {
	Tenant, Stack string // empty for a connection that has no route
	Kind          Kind
	Rule          string // the rule at fault, if there is one
	// Cause says what happened and what to change. Reports that agree in it, and in
	// the fields above, are repeats of one error.
	Cause string
	// Detail is what differs between repeats, such as a size. It may be empty.
	Detail string
	Conn   string
	Name   string // the connection's, if it has one
	Client netip.AddrPort
}

// Entry is an error and its repeats. Time, Conn, Name, Client and the detail in Cause are
// those of the latest. No field but Name holds a control character.
type Entry struct {
	Time   time.Time `json:"time"`
	First  time.Time `json:"first"`
	Count  int64     `json:"count"`
	Tenant string    `json:"tenant"`
	Stack  string    `json:"stack"`
	Conn   string    `json:"conn"`
	Name   string    `json:"name,omitempty"`
	Client string    `json:"client"`
	Kind   Kind      `json:"kind"`
	Rule   string    `json:"rule,omitempty"`
	Cause  string    `json:"cause"`
}

// Log is safe for concurrent use. The zero Log is empty, and a nil one keeps nothing.
type Log struct {
	tenants sync.Map     // of *tenantLog, by slug
	grown   atomic.Int64 // the bytes that connTables have gained since they were last added up
}

type tenantLog struct {
	mu      sync.Mutex
	errors  table
	notices table // kept apart, so that no flood of them displaces an error
	totals  map[Kind]int64
	stacks  stackTotals
}

// table holds up to maxEntries records.
type table struct {
	records map[identity]*record
	causes  map[origin]int // how many of the records each origin has
	conns   *connTable
}

func newTable() table { return table{map[identity]*record{}, map[origin]int{}, new(connTable)} }

// origin is where errors come from.
type origin struct {
	stack string
	kind  Kind
	rule  string
}

// identity is what repeats of one error share.
type identity struct {
	origin
	cause string
}

func (r *Report) identity() identity { return identity{origin{r.Stack, r.Kind, r.Rule}, r.Cause} }

type record struct {
	latest      Report
	first, last time.Time
	count       int64
}

// Add notes an error. A repeat on one connection allocates nothing.
func (l *Log) Add(r Report) {
	if l == nil {
		return
	}
	r.Cause, r.Detail = shorten(r.Cause), shorten(r.Detail)
	l.noteGrowth(l.tenant(r.Tenant).add(r))
}

// add returns how many bytes the tenant's connTables have gained.
func (t *tenantLog) add(r Report) (growth int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.connBytesLocked()
	if r.Kind.isNotice() {
		t.notices.add(r)
	} else {
		t.errors.add(r)
	}
	t.totals[r.Kind]++
	t.stacks.add(r.Stack)
	return t.connBytesLocked() - before
}

// otherTexts is the cause under which a rule's reports are counted once it has had maxTexts.
const otherTexts = "other texts, of which this is the latest"

func (t *table) add(r Report) {
	now := time.Now()
	if r.Conn != "" {
		t.conns.add(r, now)
	}
	id := r.identity()
	known := t.records[id]
	if known == nil && r.Kind == Reported && t.causes[id.origin] >= maxTexts {
		id.cause, r.Cause, r.Detail = otherTexts, otherTexts, r.Cause
		known = t.records[id]
	}
	if known == nil {
		t.makeRoom()
		known = &record{first: now}
		t.records[id] = known
		t.causes[id.origin]++
	}
	known.latest, known.last = r, now
	known.count++
}

// Forget drops a tenant's errors.
func (l *Log) Forget(tenant string) {
	if l != nil {
		l.tenants.Delete(tenant)
	}
}

func (l *Log) tenant(slug string) *tenantLog {
	t, found := l.tenants.Load(slug)
	if !found {
		t, _ = l.tenants.LoadOrStore(slug, &tenantLog{errors: newTable(), notices: newTable(), totals: map[Kind]int64{}, stacks: stackTotals{}})
	}
	return t.(*tenantLog)
}

// makeRoom forgets the error that has gone longest without a repeat.
func (t *table) makeRoom() {
	if len(t.records) < maxEntries {
		return
	}
	var oldest identity
	var seen time.Time
	for id, r := range t.records {
		if seen.IsZero() || r.last.Before(seen) {
			oldest, seen = id, r.last
		}
	}
	delete(t.records, oldest)
	t.causes[oldest.origin]--
	if t.causes[oldest.origin] == 0 {
		delete(t.causes, oldest.origin)
	}
}

// each calls visit for every tenant, under that tenant's lock.
func (l *Log) each(visit func(slug string, t *tenantLog)) {
	if l == nil {
		return
	}
	for slug, t := range l.tenants.Range {
		t := t.(*tenantLog)
		t.mu.Lock()
		visit(slug.(string), t)
		t.mu.Unlock()
	}
}

// Recent returns a tenant's errors, the latest last. With no tenant it returns
// everyone's, and those of connections that had no route.
func (l *Log) Recent(tenant string) []Entry { return l.Matching(tenant, connfilter.Filter{}) }

// Matching is Recent for the connections that pass a filter. It counts their repeats alone.
func (l *Log) Matching(tenant string, filter connfilter.Filter) []Entry {
	var records []record
	l.each(func(slug string, t *tenantLog) {
		if tenant != "" && tenant != slug {
			return
		}
		for _, table := range []table{t.errors, t.notices} {
			if !filter.IsZero() {
				records = append(records, table.conns.matching(filter)...)
				continue
			}
			for _, r := range table.records {
				records = append(records, *r)
			}
		}
	})
	sortByTime(records)
	entries := make([]Entry, len(records))
	for i, r := range records {
		entries[i] = r.entry()
	}
	return entries
}

func sortByTime(records []record) {
	slices.SortFunc(records, func(a, b record) int {
		return cmp.Or(a.last.Compare(b.last), a.first.Compare(b.first))
	})
}

// Totals returns, by tenant, how many errors of each kind there have ever been.
func (l *Log) Totals() map[string]map[Kind]int64 {
	totals := map[string]map[Kind]int64{}
	l.each(func(slug string, t *tenantLog) { totals[slug] = maps.Clone(t.totals) })
	return totals
}

func (r *record) entry() Entry {
	latest := &r.latest
	cause := latest.Cause
	if latest.Detail != "" {
		cause += " (" + latest.Detail + ")"
	}
	return Entry{
		Time: r.last.UTC(), First: r.first.UTC(), Count: r.count,
		Tenant: latest.Tenant, Stack: latest.Stack, Conn: latest.Conn, Name: latest.Name, Client: string(latest.Client.AppendTo(nil)),
		Kind: latest.Kind, Rule: latest.Rule, Cause: escapeControls(cause),
	}
}

func shorten(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	return text[:maxTextBytes] + "…"
}

func escapeControls(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
