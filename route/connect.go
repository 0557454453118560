package route

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/processor"
)

// Conn is what the head observed of a connection.
type Conn struct {
	ID            string // hex digits, unique to the connection
	Listener      string
	Inlet         string // the nested stack that a hostname leads into, such as "_tcp"
	Client, Local netip.AddrPort
	TLS           TLS
	Meter         Meter // may be nil
	// MayStartTLS says that the head acts on the verdict "starttls".
	MayStartTLS bool
	// Abort, if not nil, ends the connection's runs when it is done, with its cause.
	// Later events that have no Body are still run.
	Abort context.Context
	// Reader, if not nil, gives the connection a mailbox from its connect run on.
	Reader Reader
	// Standing, if not nil, takes the place of the connect run, as when a recording that begins in the
	// middle of a connection is played. It is like the Before of a Saw.
	Standing json.RawMessage
}

// TLS is what a handshake showed, ours or a trusted edge's.
type TLS struct {
	Enabled            bool
	SNI, ALPN, Version string
	// Client is the client's certificate, if one was verified.
	Client *x509.Certificate
}

// Meter holds the fuel that a connection has used between runs.
type Meter interface {
	// Carry takes up to limit of the fuel owed. It is called once for each usage
	// line, which bills what it returns.
	Carry(limit int64) int64
}

// describe writes c's facts into an envelope's.
func (c *Conn) describe(facts *envelope.Conn) {
	facts.ID, facts.Listener, facts.Inlet = c.ID, c.Listener, c.Inlet
	facts.Client, facts.Local = c.Client, c.Local
	facts.Host = table.CanonicalHost(c.TLS.SNI)
	c.TLS.describe(facts)
}

func (t *TLS) describe(facts *envelope.Conn) {
	facts.TLS, facts.SNI, facts.ALPN, facts.Version, facts.Certificate = t.Enabled, t.SNI, t.ALPN, t.Version, t.Client
}

// Connect routes a connection and runs its connect event, within timeout if that
// is not zero.
//
// The Session is not nil if the connection was routed, even with an error, and
// the caller must Close it. Any error ends the connection. It is ErrUnrouted, in
// which case the Result has what the boot stack wrote; a *processor.DeniedError;
// ErrTimeout; ErrExhausted; ErrConnectFailed; or another failure of the run.
func (r *Router) Connect(ctx context.Context, c Conn, timeout time.Duration) (*Session, processor.Result, error) {
	t := r.table.Load()
	started := envelope.Now()
	host := table.CanonicalHost(c.TLS.SNI)
	detected := detect(t, &c, host)
	route := detected

	var verdict processor.Result
	if boot := t.Active.Get(table.Boot); boot != nil {
		var err error
		verdict, err = r.runBoot(engine.Request{Context: ctx, Abort: c.Abort, Stack: boot, Stacks: t, Timeout: timeout}, &c, route)
		if err != nil {
			return nil, processor.Result{}, err
		}
		route = route.amended(verdict.Payload, t.Binding(host))
	}
	t, err := r.awaitStack(ctx, t, route.Target, timeout)
	if err != nil {
		return nil, processor.Result{}, err
	}
	if route.stackIn(t) == nil || t.Tenants.Get(route.Tenant) == nil {
		verdict = processor.Result{Payload: verdict.Payload} // with no tenant, nothing is billed
		if detected.Stack != "" || route.Stack != "" || verdict.Payload.Get("@tcp.res.action").String() == "close" {
			return nil, verdict, fmt.Errorf("%w: _sys/boot refused it, or chose no active stack; txco trace _sys/boot shows why", ErrUnrouted)
		}
		intended, err := undetected(t, &c, host)
		r.options.Errors.Add(errlog.Report{
			Tenant: intended.Tenant, Stack: intended.Stack, Conn: c.ID, Client: c.Client,
			Kind: errlog.Refused, Cause: "a client was turned away: " + err.Error(),
		})
		return nil, verdict, err
	}

	s := r.newSession(t, &c, route)
	s.counters.Connections.Add(1)
	if timeout > 0 {
		timeout = max(timeout-started.Age(), 1)
	}
	b := s.Batch(ctx, BatchOptions{Timeout: timeout})
	defer b.End()
	b.machine.Env.Phase = envelope.PhaseConnect
	if c.Standing != nil {
		return s, processor.Result{}, b.assume(c.Standing)
	}
	res, err := b.runAlone(verdict.Fuel, true)
	if err == nil {
		err = refusedByFailure(b.machine)
	}
	if err != nil {
		res.Payload = processor.Payload{}
	}
	return s, res, err
}

// awaitStack returns a table in which a stack is no longer pending. A zero timeout is no bound.
func (r *Router) awaitStack(ctx context.Context, t *table.Table, target Target, timeout time.Duration) (*table.Table, error) {
	var expired <-chan time.Time
	for ; t.Pending(target); t = r.table.Load() {
		if expired == nil && timeout > 0 {
			expired = time.After(timeout)
		}
		select {
		case <-t.Replaced:
		case <-expired:
			return nil, fmt.Errorf("%w: the stack is still being compiled", ErrTimeout)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return t, nil
}

// refusedByFailure returns why a connect run that did not go well ends its connection, or nil.
// The rule that failed may have been one that refuses clients.
func refusedByFailure(m *engine.Machine) error {
	switch {
	case m.Status == engine.Exhausted:
		return ErrExhausted
	case m.Unhandled:
		return fmt.Errorf("%w: %s", ErrConnectFailed, m.Env.Failure().Get("rule").Text())
	}
	return nil
}

var routePath = envelope.At("route")

func (r *Router) runBoot(req engine.Request, c *Conn, proposed choice) (processor.Result, error) {
	m := r.engine.Machine()
	defer m.Release()
	m.Request, m.Env.Event = req, envelope.Event{Conn: new(envelope.Conn), Started: envelope.Now(), Seq: 1, Source: "tcp", Phase: envelope.PhaseConnect, Clock: r.engine.Clock}
	c.describe(m.Env.Conn)
	tenant, stack := value.NewNull(), value.NewNull()
	if proposed.Stack != "" {
		tenant, stack = value.NewString(proposed.Tenant), value.NewString(proposed.Stack)
	}
	m.Env.Proposal = value.NewObject(value.Member{Key: "tenant", Value: tenant}, value.Member{Key: "stack", Value: stack})
	if proposed.Stack != "" {
		m.Data = value.Heap.With(value.Value{}, routePath, m.Env.Proposal)
	}
	watching := r.watchers.attach(table.Boot, m)
	m.Ops.Watermark = new(journal.Watermark)
	m.Run(0)
	unsaved := awaitDurable(req.Context, m.Ops.Watermark, req.Timeout)
	r.reportRun(m, m.Redacts())
	if failure := m.Env.Failure(); m.Unhandled {
		r.bootWarnings.Do(func() {
			r.options.Logger.Warn("a boot rule failed, so a connection was closed", zap.String("conn", c.ID),
				zap.String("rule", failure.Get("rule").Text()), zap.String("error", failure.Get("message").Text()))
		})
	}
	if watching != nil {
		if m.Action() == Close {
			traceGreeting(m)
		}
		publish(watching, table.Boot, m, noticesOf(m, m.Redacts()))
	}
	if err := cmp.Or(unsaved, m.Err, refusedByFailure(m)); err != nil {
		return processor.Result{}, err
	}
	return processor.Result{Payload: processor.Payload(m.Payload()), Fuel: m.Fuel}, nil
}
