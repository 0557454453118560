package ops

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"
)

// DefaultMaxInFlight is how many HTTP ops of one tenant are under way at once.
const DefaultMaxInFlight = 256

const (
	dialTimeout = 30 * time.Second // net/http lets a dial outlive its request

	// idleTimeout is below the 5 seconds after which common servers close an idle connection.
	// A POST that crossed such a close would fail, since it cannot safely be sent again.
	idleTimeout = 4 * time.Second
	// An HTTP/2 connection that is silent for pingAfter is pinged, and is closed
	// unless it answers within pingTimeout.
	pingAfter   = 5 * time.Second
	pingTimeout = 5 * time.Second
)

var (
	errQueued = errors.New("an HTTP op waited, because the tenant has as many under way as --max-http-ops-per-tenant allows; look for a slow server, or raise it")
	errConns  = errors.New("the tenant has too many connections to HTTP servers, of which many are still being opened; look for a server that does not answer")
)

// pool is one tenant's connections. Each has its own, since a connection that one
// tenant was allowed must not be lent to another.
type pool struct {
	transport http.RoundTripper
	inFlight  chan struct{}
	sockets   chan struct{} // those being opened, in use or idle
}

func (o *Ops) pool(tenant string) *pool {
	p, ok := o.pools.Load(tenant)
	if !ok {
		p, _ = o.pools.LoadOrStore(tenant, o.newPool(tenant, nil))
	}
	return p.(*pool)
}

// newPool takes over the counts of old, if that is not nil.
func (o *Ops) newPool(tenant string, old *pool) *pool {
	most := cmp.Or(o.MaxInFlight, DefaultMaxInFlight)
	p := &pool{transport: o.Transport, inFlight: make(chan struct{}, most), sockets: make(chan struct{}, 3*most)}
	if old != nil {
		p.inFlight, p.sockets = old.inFlight, old.sockets
	}
	if p.transport != nil {
		return p
	}
	p.transport = &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return p.dial(ctx, func(ctx context.Context) (net.Conn, error) { return o.Egress.Dial(ctx, tenant, address) })
		},
		ForceAttemptHTTP2: true, TLSHandshakeTimeout: dialTimeout, MaxResponseHeaderBytes: 64 << 10,
		MaxIdleConns: most, MaxIdleConnsPerHost: most, IdleConnTimeout: idleTimeout,
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}
	return p
}

// enter takes a place in flight, and reports whether it had to wait.
func (p *pool) enter(ctx context.Context) (waited bool, _ error) {
	select {
	case p.inFlight <- struct{}{}:
		return false, nil
	default:
	}
	select {
	case p.inFlight <- struct{}{}:
		return true, nil
	case <-ctx.Done():
		return true, ctx.Err()
	}
}

func (p *pool) leave() { <-p.inFlight }

func (p *pool) dial(ctx context.Context, dial func(context.Context) (net.Conn, error)) (net.Conn, error) {
	select {
	case p.sockets <- struct{}{}:
	default:
		return nil, errConns
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := dial(ctx)
	if err != nil {
		<-p.sockets
		return nil, err
	}
	return &countedConn{conn, sync.OnceFunc(func() { <-p.sockets })}, nil
}

type countedConn struct {
	net.Conn
	release func()
}

func (c *countedConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}

// Redial gives every tenant a new pool of connections. An old pool's are closed
// as they fall idle.
func (o *Ops) Redial() {
	for tenant, p := range o.pools.Range {
		o.pools.Store(tenant, o.newPool(tenant.(string), p.(*pool)))
		if o.Transport == nil {
			p.(*pool).transport.(*http.Transport).CloseIdleConnections()
		}
	}
}

// Close closes the pooled connections.
func (o *Ops) Close() { o.Redial() }
