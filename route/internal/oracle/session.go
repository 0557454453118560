package route

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/oracle/internal/engine"
	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
	"github.com/txco/txco/route/internal/oracle/internal/usage"
	"github.com/txco/txco/route/internal/oracle/internal/value"
	"github.com/txco/txco/route/internal/oracle/processor"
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
}

// Session is a connection pinned to its route. It is safe for concurrent use.
type Session struct {
	// Fixed.
	router  *Router
	facts   envelope.Conn
	route   choice
	meter   Meter
	account usage.Account

	mu      sync.Mutex
	serial  int64       // of the table that stack and tenant come from
	stack   *txcl.Stack // nil once the route has fallen
	tenant  *tenant
	counted bool // whether the connection holds one of its tenant's slots
	seq     uint64
	state   value.Value
	warned  bool // of a state over its limit
}

func (r *Router) newSession(t *table, c *Conn, route choice) *Session {
	s := &Session{router: r, route: route, meter: c.Meter}
	c.describe(&s.facts)
	s.facts.Tenant, s.facts.Stack, s.facts.Ingress = route.Tenant, route.Stack, c.Listener
	if route.byHost {
		s.facts.Ingress, s.facts.HostnameVerified = s.facts.Host, true
	}
	s.account = r.usage.Account(&s.facts)
	s.pinLocked(t)
	s.counted = s.tenant.connect(r.options.MaxConnsPerTenant)
	return s
}

// Target returns the stack that the connection is pinned to.
func (s *Session) Target() Target { return s.route.Target }

// Host returns the canonical hostname that the client asked for, or "".
func (s *Session) Host() string { return s.facts.Host }

// TLS returns what Connect was told.
func (s *Session) TLS() TLS {
	return TLS{s.facts.TLS, s.facts.SNI, s.facts.ALPN, s.facts.Version, s.facts.Certificate}
}

// CarryLimit returns the most of a Meter's fuel that one run takes: half a budget,
// so that no run arrives exhausted.
func (s *Session) CarryLimit() int64 { return cmp.Or(s.router.options.MaxFuel, math.MaxInt64) / 2 }

// Check returns ErrRerouted if the route has fallen, a *processor.DeniedError if the
// tenant is suspended, and otherwise nil. It runs and bills nothing.
func (s *Session) Check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pinLocked(s.router.table.Load()); s.stack == nil {
		return ErrRerouted
	}
	if denial := s.tenant.admit(true, false); denial != nil {
		return denial
	}
	return nil
}

// Close frees the connection's slot and writes its usage lines.
func (s *Session) Close() {
	s.mu.Lock()
	if s.counted {
		s.tenant.disconnect()
		s.counted = false
	}
	s.stack, s.serial = nil, math.MaxInt64
	s.mu.Unlock()
	s.account.Flush()
}

// Run runs an event, if the route still stands and the tenant is admitted. Any
// error ends the connection: ErrRerouted, a *processor.DeniedError, ErrTimeout, or
// another failure of the run. Exhausting a budget is no error: the Result is the
// budget reply.
func (s *Session) Run(ctx context.Context, e Event) (processor.Result, error) {
	var req engine.Request
	req.Started, req.Source, req.Body = envelope.Now(), e.Source, e.Body
	req.Timeout, req.OnWait = e.Timeout, e.OnWait
	if e.Facts != nil {
		var err error
		if req.Handler, err = value.FromGo(e.Facts); err != nil {
			return processor.Result{}, fmt.Errorf("the event's facts are not JSON: %w", err)
		}
	}
	var out engine.Outcome
	s.run(ctx, &req, !e.Billing, &out)
	return resultOf(&out), out.Err
}

func resultOf(out *engine.Outcome) processor.Result {
	return processor.Result{Payload: processor.Payload(out.Data), Status: string(out.Status), Fuel: out.Fuel, Duration: out.Duration}
}

// pinLocked looks the route up, if the table is newer. One that has fallen stays so.
func (s *Session) pinLocked(t *table) {
	if t.serial <= s.serial {
		return
	}
	s.serial, s.stack, s.tenant = t.serial, t.stacks.Get(s.route.Target), t.tenants.Get(s.route.Tenant)
	if s.stack == nil || s.route.watched && t.hosts.Get(s.facts.Host) != s.route.binding {
		s.stack, s.serial = nil, math.MaxInt64
	}
}

func (s *Session) run(ctx context.Context, req *engine.Request, rated bool, out *engine.Outcome) {
	if out.Err = ctx.Err(); out.Err != nil {
		return
	}
	t := s.router.table.Load()
	s.mu.Lock()
	s.pinLocked(t)
	s.seq++
	req.Conn, req.Seq, req.State, req.Stack, req.Stacks = &s.facts, s.seq, s.state, s.stack, t
	tenant, counted := s.tenant, s.counted
	s.mu.Unlock()
	if req.Stack == nil {
		out.Err = ErrRerouted
		return
	}

	if s.meter != nil {
		req.Fuel += s.meter.Carry(s.CarryLimit())
	}
	audience := s.router.watchers.audience(s.route.Target, req)
	if denial := tenant.admit(counted, rated); denial != nil {
		out.Status, out.Fuel, out.Err = engine.Denied, req.Fuel, denial
	} else if s.router.engine.Run(ctx, req, out); !s.remember(out.Data.At(stateVerdictPath)) {
		out.Status = engine.Failed
	}
	s.account.Add(&usage.Record{
		Time: req.Started, Seq: req.Seq, Source: req.Source,
		Status: string(out.Status), Fuel: out.Fuel, Duration: out.Duration,
	})
	if audience != nil {
		publish(audience, s.route.Target, req, out)
	}
}

const maxStateBytes = 64 << 10

var stateVerdictPath = envelope.At("tcp.res.state")

// remember merges a run's changes into the connection's state, by top-level key.
// It refuses them whole if the state would outgrow its limit.
func (s *Session) remember(changes value.Value) bool {
	if changes.Kind() != value.Object {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Size is an estimate, so it only screens out what is not worth encoding.
	if changes.Size() <= 16*maxStateBytes {
		members := append([]value.Member(nil), s.state.Members()...)
		for _, m := range changes.Clone().Members() {
			if m.Value.IsNull() {
				m.Value = value.Value{}
			}
			members = append(members, m)
		}
		if next := value.NewObject(members...); len(next.AppendJSON(nil)) <= maxStateBytes {
			s.state = next
			return true
		}
	}
	if !s.warned {
		s.warned = true
		s.router.logger.Warn("@tcp.res.state was dropped: a connection's state may be 64 KiB",
			zap.String("conn", s.facts.ID), zap.String("tenant", s.route.Tenant), zap.String("stack", s.route.Stack))
	}
	return false
}
