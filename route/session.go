package route

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/fairrate"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/usage"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/processor"
)

// Event is something that happened on a routed connection.
type Event struct {
	// Source is "tcp" for a line, or else the name of the handler.
	Source string
	// Body is not kept after the run.
	Body []byte
	// Facts appear to rules under "@" and Source, converted as by encoding/json.
	Facts map[string]any
	// Timeout bounds the run. Zero is no bound.
	Timeout time.Duration
	// OnWait, if not nil, is called on the caller's goroutine before the run waits
	// for anything.
	OnWait func()
	// Billing marks an event whose purpose is to carry fuel. No rate limit applies.
	Billing bool

	remoteFacts value.Value // in place of Facts
}

// Session is a connection pinned to its route. It is safe for concurrent use.
type Session struct {
	// Fixed.
	router      *Router
	facts       envelope.Conn
	route       choice
	meter       Meter
	abort       context.Context // may be nil
	account     usage.Account
	counters    *usage.Counters
	traffic     *usage.Traffic
	shares      *table.Shares
	hold        *held.Hold
	mayStartTLS bool

	settings  atomic.Pointer[Settings]
	mailbox   atomic.Pointer[topics.Mailbox] // nil until it is opened
	watermark journal.Watermark
	messages  atomic.Int64 // how many of the client's events have been run
	redacts   atomic.Bool  // whether any rule that it may have met redacts anything

	// The runs', which never overlap.
	running    sync.Mutex // held by Run
	seq        uint64     // of the latest run
	state      value.Value
	stateBytes int  // what hold has for state
	spoken     bool // whether the client has sent a message
	rateShare  fairrate.Share

	mu     sync.Mutex
	pin    pin   // whose table is nil, so that an idle connection keeps none alive
	serial int64 // of the table that pin comes from
	closed bool
}

// pin is a connection's route as one table has it.
type pin struct {
	table   *table.Table
	stack   *txcl.Stack // nil once the route has fallen
	tenant  *table.Tenant
	counted bool          // whether the connection holds one of its tenant's slots
	limited bool          // whether anything may deny its events or hold them back
	pace    *rate.Limiter // of the connection's own events; nil if its tenant has no ConnRate
}

func (r *Router) newSession(t *table.Table, c *Conn, route choice) *Session {
	s := &Session{router: r, route: route, meter: c.Meter, abort: c.Abort, mayStartTLS: c.MayStartTLS}
	s.settings.Store(defaultSettings)
	c.describe(&s.facts)
	s.facts.Tenant, s.facts.Stack, s.facts.Ingress = route.Tenant, route.Stack, c.Listener
	if route.byHost {
		s.facts.Ingress, s.facts.HostnameVerified = s.facts.Host, true
	}
	s.counters = r.options.Totals.Hold(route.Tenant, route.Stack)
	tenant := s.pinTo(t).tenant
	s.shares, s.hold = tenant.Shares, tenant.Memory.Hold()
	s.account = r.options.Usage.Account(&s.facts, &s.shares.UsageLines)
	s.traffic = s.shares.Traffic.Of(route.Stack)
	s.traffic.Conns.Add(1)
	s.shares.Turns.Connect()
	s.pin.counted = tenant.TakeSlot()
	if c.Reader != nil {
		s.OpenMailbox(c.Reader)
	}
	return s
}

// ID returns the connection's.
func (s *Session) ID() string { return s.facts.ID }

// Target returns the stack that the connection is pinned to.
func (s *Session) Target() Target { return s.route.Target }

// Hold returns the connection's share of its tenant's memory, which Close gives back.
func (s *Session) Hold() *held.Hold { return s.hold }

// Host returns the canonical hostname that the client asked for, or "".
func (s *Session) Host() string { return s.facts.Host }

// TLS returns what Connect, or Secured, was told.
func (s *Session) TLS() TLS {
	s.mu.Lock()
	defer s.mu.Unlock()
	return TLS{s.facts.TLS, s.facts.SNI, s.facts.ALPN, s.facts.Version, s.facts.Certificate}
}

// CarryLimit returns the most of a Meter's fuel that one run takes: half a budget,
// so that no run arrives exhausted.
func (s *Session) CarryLimit() int64 { return cmp.Or(s.router.engine.MaxFuel, math.MaxInt64) / 2 }

// Check returns ErrRerouted if the route has fallen, a *processor.DeniedError if the
// tenant is suspended, and otherwise nil. It runs and bills nothing.
func (s *Session) Check() error {
	p := s.pinTo(s.router.table.Load())
	if p.stack == nil {
		return ErrRerouted
	}
	if denial := p.tenant.Denial(true); denial != nil {
		return denial
	}
	return nil
}

// tenantDeleted reports whether the connection has outlived its tenant. Another may have the name by
// now, and must not be told of it.
func (s *Session) tenantDeleted() bool { return s.shares.Lifetime.Err() != nil }

// Owner returns the connection's tenant, or "" if that has been deleted.
func (s *Session) Owner() string {
	if s.tenantDeleted() {
		return ""
	}
	return s.route.Tenant
}

// Moved counts bytes that came from the client, and went to it.
func (s *Session) Moved(in, out int64) {
	if in > 0 {
		s.counters.BytesIn.Add(in)
		s.traffic.BytesIn.Add(in)
	}
	if out > 0 {
		s.counters.BytesOut.Add(out)
		s.traffic.BytesOut.Add(out)
	}
}

// Close frees the connection's slot and writes its usage lines.
func (s *Session) Close() {
	s.release()
	s.account.Flush()
}

// release gives back the Session's shares of the node.
func (s *Session) release() {
	if box := s.mailbox.Load(); box != nil {
		box.Close()
	}
	s.mu.Lock()
	if s.pin.counted {
		s.shares.Conns.Add(-1)
	}
	if !s.closed {
		s.traffic.Conns.Add(-1)
		s.shares.Turns.Disconnect()
		s.router.options.Totals.Release(s.counters)
	}
	s.pin, s.serial, s.closed = pin{}, math.MaxInt64, true
	s.mu.Unlock()
	s.router.watchers.forget(s.facts.ID)
	s.hold.Close()
}

// Run runs an event, if the route still stands and the tenant is admitted. Any
// error ends the connection: ErrRerouted, a *processor.DeniedError, ErrTimeout, or
// another failure of the run. Exhausting a budget is no error: the Result is the
// budget reply. Runs take turns, so that each sees the state that the last one left.
func (s *Session) Run(ctx context.Context, e Event) (processor.Result, error) {
	facts, err := e.factsValue()
	if err != nil {
		return processor.Result{}, err
	}
	if !s.running.TryLock() {
		if e.OnWait != nil {
			e.OnWait()
		}
		s.running.Lock() // each run ahead of this one has its timeout
	}
	defer s.running.Unlock()
	b := s.Batch(ctx, BatchOptions{Timeout: e.Timeout, OnWait: e.OnWait})
	defer b.End()
	b.machine.Env.Source, b.machine.Env.Handler, b.machine.Env.Body = e.Source, facts, e.Body
	if len(e.Body) == 0 && s.abort != nil && s.abort.Err() != nil {
		b.machine.Abort = nil // a connection's last events tell of its end, and bill it
	}
	if len(e.Body) > 0 {
		b.messages++
	}
	return b.runAlone(0, !e.Billing)
}

// pinTo looks the route up in a table, if that is newer. A route that has fallen stays so.
func (s *Session) pinTo(t *table.Table) pin {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.Serial > s.serial {
		s.repinLocked(t)
	}
	p := s.pin
	p.table = t
	p.limited = p.stack != nil && (!p.counted || p.pace != nil || p.tenant.Limiter != nil || p.tenant.Suspended)
	return p
}

func (s *Session) repinLocked(t *table.Table) {
	p := &s.pin
	s.serial, p.stack, p.tenant = t.Serial, s.route.stackIn(t), t.Tenants.Get(s.route.Tenant)
	reborn := s.shares != nil && p.tenant != nil && p.tenant.Shares != s.shares // another tenant has the name now
	if p.stack == nil || p.tenant == nil || reborn || s.route.watched && t.Binding(s.facts.Host) != s.route.binding {
		p.stack, s.serial = nil, math.MaxInt64
		return
	}
	if p.stack.Redacts {
		s.redacts.Store(true)
	}
	switch limit := rate.Limit(p.tenant.ConnRate); {
	case limit == 0:
		p.pace = nil
	case p.pace == nil || p.pace.Limit() != limit:
		p.pace = rate.NewLimiter(limit, int(math.Ceil(float64(limit))))
	}
}

// setBusy tells those who send to the connection whether to wait for it.
func (s *Session) setBusy(busy bool) {
	if box := s.mailbox.Load(); box != nil {
		box.SetBusy(busy)
	}
}
