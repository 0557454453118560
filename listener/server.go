// Package listener is the TCP head. It owns the sockets, and takes each
// connection through the same steps: accept, identify (TLS or an edge's header), route,
// admit, the connect run, its protocol, the close line.
package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/internal/line"
	"github.com/txco/txco/listener/socket"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

const (
	defaultMaxLineBytes = 10 << 20

	// drainGrace is how long a write, or an unfinished handshake, may take once
	// shutdown has begun.
	drainGrace = time.Second
	// lingerTimeout is how long a closing connection waits for the client's FIN.
	lingerTimeout = 500 * time.Millisecond
	// killGrace is how long a killed connection has to close in good order.
	killGrace = 500 * time.Millisecond
	// releaseGrace is how long the last connections taken from an activated
	// socket are served as usual, so that a restart does not cut them off unheard.
	releaseGrace = 250 * time.Millisecond
	// abandonTimeout is how long a cancelled handler has to return.
	abandonTimeout = 2 * time.Second
)

// Options configure a Server. A zero timeout or cap is no bound, unless its
// comment says otherwise.
type Options struct {
	Specs  []Spec
	Router *route.Router
	Logger *zap.Logger // nil logs nothing
	// Dial is what handlers connect with. Nil refuses every destination.
	Dial func(context.Context, processor.Destination) (net.Conn, error)
	// CheckEgress says why Dial would no longer reach an address, for the connections that an earlier
	// Server has dialed. Nil allows them all.
	CheckEgress func(tenant string, to netip.AddrPort) error
	// HasVia likewise reports whether Dial still knows an agent or an upstream. Nil keeps them all.
	HasVia func(tenant, via string) bool
	// Observer may be nil.
	Observer Observer
	// Errors, if not nil, is told of clients that fail before they have a route.
	Errors *errlog.Log
	// Bind returns a listener's socket, which the Server then owns. Nil binds HOST:PORT.
	Bind func(name, addr string) (*net.TCPListener, error)

	// GetSelfSigned chooses the certificate of a listener whose Spec is SelfSigned.
	GetSelfSigned func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// GetCertificate chooses the certificate on every other TLS listener. It also
	// gets the hellos of TLS-ALPN-01, whose connections end with the handshake.
	GetCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)

	ConnectRespTimeout time.Duration // the connect run
	RespTimeout        time.Duration // each later run, and each write
	IdleTimeout        time.Duration // the wait for a client's next message
	HandshakeTimeout   time.Duration // the TLS handshake, or the edge's header
	DrainTimeout       time.Duration // shutdown's wait before it cancels; 0 is no wait
	// MaxStackIdleTimeout is how far a stack may raise IdleTimeout. Zero is not at all.
	MaxStackIdleTimeout time.Duration

	MaxConns      int   // open connections, over all listeners
	MaxConnsPerIP int   // of those, from one address or IPv6 /64; behind an edge, the one that it reports
	ConnFuel      int64 // charged for each accepted connection
	MaxLineBytes  int   // one line, its terminator not counted; 0 is 10 MiB
}

// Info describes a bound listener.
type Info struct {
	Name        string `json:"name"`
	Addr        string `json:"addr"` // as bound
	Handler     string `json:"handler"`
	TLS         bool   `json:"tls"` // from the first byte
	Proxy       bool   `json:"proxy"`
	Passthrough bool   `json:"passthrough,omitempty"`
	Conns       int    `json:"conns"` // open now
}

// Server is a set of bound listeners and their connections.
type Server struct {
	opts      Options
	listeners []*listener
	dropped   []*listener // have no socket, but connections that were adopted
	adoptees  []*adoptee  // between Adopt and Proceed
	roster    roster
	pacer     pacer
	workers   *line.Workers

	ending     sync.Mutex // held by HandOver or the drain, and to change dropped or start or stop accepting
	accepts    bool
	pairs      pairs
	handedOver chan struct{}

	lostCloseEvents atomic.Int64 // for want of time at shutdown

	// ctx is what handlers and runs are given. It outlasts Serve's by the drain.
	ctx    context.Context
	cancel context.CancelFunc
}

// Listen binds every listener or none. Clients queue until Serve is called.
func Listen(opts Options) (*Server, error) {
	if opts.Router == nil {
		return nil, errors.New("listener: Options.Router is nil")
	}
	opts.Logger = cmp.Or(opts.Logger, zap.NewNop())
	opts.MaxLineBytes = cmp.Or(opts.MaxLineBytes, defaultMaxLineBytes)
	if opts.Dial == nil {
		opts.Dial = func(context.Context, processor.Destination) (net.Conn, error) { return nil, egress.ErrDenied }
	}
	if opts.CheckEgress == nil {
		opts.CheckEgress = func(string, netip.AddrPort) error { return nil }
	}
	if opts.HasVia == nil {
		opts.HasVia = func(string, string) bool { return true }
	}
	if opts.Bind == nil {
		opts.Bind = func(_, addr string) (*net.TCPListener, error) { return socket.Listen(addr) }
	}
	s := &Server{opts: opts, workers: line.NewWorkers(), handedOver: make(chan struct{})}
	s.roster.init(opts.MaxConns, opts.MaxConnsPerIP)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	for _, spec := range opts.Specs {
		spec = spec.withDefaults()
		l, err := s.bind(spec)
		if err != nil {
			s.abort()
			return nil, fmt.Errorf("listener %s=%s: %w", spec.Name, spec.Addr, err)
		}
		s.listeners = append(s.listeners, l)
	}
	for _, l := range s.listeners {
		l.log.Info("listening", zap.Stringer("addr", l.socket.Addr()))
	}
	return s, nil
}

// Serve accepts connections until ctx ends, then drains them, and returns when
// they have ended. It fails only if a handler does not return when cancelled.
// After a HandOver it returns at once. It may be called once.
func (s *Server) Serve(ctx context.Context) error {
	s.ending.Lock()
	s.startAccepting()
	s.ending.Unlock()
	select {
	case <-ctx.Done():
	case <-s.ctx.Done():
	case <-s.handedOver:
	}
	s.ending.Lock()
	defer s.ending.Unlock()
	select {
	case <-s.handedOver:
		return nil
	case <-s.ctx.Done():
	default:
		s.drain()
	}
	s.abort()
	for _, l := range s.listeners {
		l.accepting.Wait()
	}
	left := s.roster.waitForAll(context.Background(), abandonTimeout)
	if lost := s.lostCloseEvents.Load(); lost > 0 {
		s.opts.Logger.Warn("close events were lost at shutdown; raise --tcp-drain-timeout", zap.Int64("count", lost))
	}
	if left > 0 {
		return fmt.Errorf("abandoned %d connections whose handlers did not return when cancelled", left)
	}
	s.workers.Wait()
	return nil
}

func (s *Server) startAccepting() {
	if s.accepts {
		return
	}
	s.accepts = true
	for _, l := range s.listeners {
		_ = l.socket.SetDeadline(time.Time{}) // on a closed socket, the loop ends
		l.accepting.Go(l.acceptLoop)
	}
}

// stopAccepting leaves new connections to queue.
func (s *Server) stopAccepting() {
	s.accepts = false
	for _, l := range s.listeners {
		_ = l.socket.SetDeadline(longAgo) // on a closed socket, the loop has ended
		l.accepting.Wait()
	}
}

// drain lets connections finish what they have read, within the drain timeout.
func (s *Server) drain() {
	ctx, cancel := context.WithTimeout(s.ctx, s.opts.DrainTimeout)
	defer cancel()
	released := s.releaseActivated()
	s.roster.refuseNew()
	if released {
		grace, cancel := context.WithTimeout(ctx, min(releaseGrace, s.opts.DrainTimeout/2))
		defer cancel()
		s.roster.waitForOpen(grace)
	}
	s.roster.drain()
	backlog, cancel := context.WithTimeout(ctx, s.opts.DrainTimeout/2)
	defer cancel()
	s.roster.waitForOpen(backlog)
	for _, c := range s.roster.list() {
		c.makeWayForClose()
	}
	s.endLongStreams(ctx)
	s.roster.waitForOpen(ctx)
	s.closeListeners()
	s.roster.waitForAll(ctx, lingerTimeout) // the last goodbyes
}

// releaseActivated lets go of the activated sockets, and reports whether there were any.
// systemd keeps them open, so new connections wait there for the next process.
func (s *Server) releaseActivated() (found bool) {
	for _, l := range s.listeners {
		if l.spec.activated() {
			_ = l.socket.Close()
			l.accepting.Wait()
			found = true
		}
	}
	return found
}

// Close closes every socket and cancels every run at once. A Serve in progress
// returns. Close may be called at any time, and more than once.
func (s *Server) Close() error {
	s.abort()
	return nil
}

func (s *Server) abort() {
	s.cancel()
	s.pacer.stop()
	s.closeListeners()
	s.roster.abort()
	s.workers.Close()
}

func (s *Server) closeListeners() {
	for _, l := range s.listeners {
		_ = l.socket.Close() // fails only if it is closed already
	}
}

// Listeners describes the listeners, in the order of Options.Specs.
func (s *Server) Listeners() []Info {
	infos := make([]Info, len(s.listeners))
	for i, l := range s.listeners {
		infos[i] = Info{
			Name:        l.spec.Name,
			Addr:        l.socket.Addr().String(),
			Handler:     l.spec.Handler,
			TLS:         l.spec.TLS && !l.spec.StartTLS,
			Proxy:       len(l.spec.Proxy) > 0,
			Passthrough: l.spec.Passthrough,
			Conns:       int(l.open.Load()),
		}
	}
	return infos
}
