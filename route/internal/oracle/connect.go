package route

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/oracle/internal/engine"
	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
	"github.com/txco/txco/route/internal/oracle/internal/value"
	"github.com/txco/txco/route/internal/oracle/processor"
)

// Conn is what the head observed of a connection.
type Conn struct {
	ID            string // hex digits, unique to the connection
	Listener      string
	Inlet         string // the nested stack that a hostname leads into, such as "_tcp"
	Client, Local netip.AddrPort
	TLS           TLS
	Meter         Meter // may be nil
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
	facts.TLS, facts.SNI, facts.ALPN, facts.Version = c.TLS.Enabled, c.TLS.SNI, c.TLS.ALPN, c.TLS.Version
	facts.Host, facts.Certificate = canonicalHost(c.TLS.SNI), c.TLS.Client
}

// choice is a route, and what it rests on besides its stack being active.
type choice struct {
	Target
	byHost  bool
	watched bool   // whether the route falls when the hostname's binding changes
	binding Target // as it was
}

// Connect routes a connection and runs its connect event, within timeout if that
// is not zero.
//
// The Session is not nil if the connection was routed, even with an error, and
// the caller must Close it. Any error ends the connection. It is ErrUnrouted, in
// which case the Result has what the boot stack wrote; a *processor.DeniedError;
// ErrTimeout; ErrExhausted; or another failure of the run.
func (r *Router) Connect(ctx context.Context, c Conn, timeout time.Duration) (*Session, processor.Result, error) {
	t := r.table.Load()
	req := engine.Request{Event: envelope.Event{Started: envelope.Now(), Source: "tcp", Connect: true}, Timeout: timeout}
	host := canonicalHost(c.TLS.SNI)
	detected := r.detect(t, &c, host)
	route := detected

	var verdict processor.Result
	if boot := t.stacks.Get(bootTarget); boot != nil {
		out := r.runBoot(ctx, t, boot, &c, req, route)
		if err := connectError(out); err != nil {
			return nil, processor.Result{}, err
		}
		verdict.Payload, req.Fuel = processor.Payload(out.Data), out.Fuel
		route = route.amended(verdict.Payload, t.hosts.Get(host))
	}
	if t.stacks.Get(route.Target) == nil {
		if detected.Stack != "" || route.Stack != "" || verdict.Payload.Get("@tcp.res.action").String() == "close" {
			return nil, verdict, fmt.Errorf("%w: _sys/boot refused it, or chose no active stack; txco trace _sys/boot shows why", ErrUnrouted)
		}
		return nil, verdict, r.undetected(t, &c, host)
	}

	s := r.newSession(t, &c, route)
	var out engine.Outcome
	s.run(ctx, &req, true, &out)
	if out.Err = connectError(out); out.Err != nil {
		out.Data = value.Value{}
	}
	return s, resultOf(&out), out.Err
}

func connectError(out engine.Outcome) error {
	if out.Status == engine.Exhausted {
		return ErrExhausted
	}
	return out.Err
}

// detect proposes a route: by verified hostname, else by listener, else none.
func (r *Router) detect(t *table, c *Conn, host string) choice {
	if binding := t.hosts.Get(host); binding != (Target{}) {
		if inlet := (Target{binding.Tenant, binding.Stack + "/" + c.Inlet}); t.stacks.Get(inlet) != nil {
			return choice{Target: inlet, byHost: true, watched: true, binding: binding}
		}
	}
	if target := r.options.Listeners[c.Listener]; t.stacks.Get(target) != nil {
		return choice{Target: target}
	}
	return choice{}
}

// undetected says what detect found missing. It names tenants, so it is for the
// operator's log and not for the client.
func (r *Router) undetected(t *table, c *Conn, host string) error {
	const inactive = "%w: the %s leads to %s of tenant %s, which is not active; push or activate it"
	binding, ingress := t.hosts.Get(host), r.options.Listeners[c.Listener]
	switch {
	case binding != Target{}:
		return fmt.Errorf(inactive, ErrUnrouted, "hostname", binding.Stack+"/"+c.Inlet, binding.Tenant)
	case ingress != Target{}:
		return fmt.Errorf(inactive, ErrUnrouted, "listener", ingress.Stack, ingress.Tenant)
	case host != "":
		return fmt.Errorf("%w: the hostname is unknown or unverified; add or verify it with txco hostnames", ErrUnrouted)
	}
	return fmt.Errorf("%w: the client gave no hostname; have it send one by TLS, or give --ingress-listeners %s=STACK", ErrUnrouted, c.Listener)
}

var routePath = envelope.At("route")

func (r *Router) runBoot(ctx context.Context, t *table, boot *txcl.Stack, c *Conn, req engine.Request, proposed choice) engine.Outcome {
	tenant, stack := value.NewNull(), value.NewNull()
	if proposed.Stack != "" {
		tenant, stack = value.NewString(proposed.Tenant), value.NewString(proposed.Stack)
	}
	req.Proposal = value.NewObject(value.Member{Key: "tenant", Value: tenant}, value.Member{Key: "stack", Value: stack})
	if proposed.Stack != "" {
		req.Data = req.Data.With(nil, routePath, req.Proposal)
	}
	req.Conn, req.Seq, req.Stack, req.Stacks = new(envelope.Conn), 1, boot, t
	c.describe(req.Conn)
	audience := r.watchers.audience(bootTarget, &req)
	var out engine.Outcome
	r.engine.Run(ctx, &req, &out)
	if out.Failure.Exists() {
		// Nothing else shows it, and the rule may have been one that refuses.
		r.bootWarnings.Do(func() {
			r.logger.Warn("a boot rule failed, and routing went on without it", zap.String("conn", c.ID),
				zap.String("rule", out.Failure.Get("rule").Text()), zap.String("error", out.Failure.Get("message").Text()))
		})
	}
	if audience != nil {
		publish(audience, bootTarget, &req, &out)
	}
	return out
}

// amended returns the route that the boot rules left.
func (c choice) amended(boot processor.Payload, binding Target) choice {
	if boot.Get("@tcp.res.action").String() == "close" {
		return choice{}
	}
	target := Target{cmp.Or(boot.Get("@route.tenant").String(), DefaultTenant), boot.Get("@route.stack").String()}
	if target == c.Target {
		return c
	}
	return choice{Target: target, byHost: binding.Tenant == target.Tenant, watched: binding != Target{}, binding: binding}
}
