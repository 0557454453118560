package listener

import (
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	_ "github.com/txco/txco/listener/internal/echo" // which every build has
	"github.com/txco/txco/listener/internal/line"
	"github.com/txco/txco/listener/socket"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

// listener is one bound Spec.
type listener struct {
	server   *Server
	spec     Spec
	socket   *net.TCPListener
	log      *zap.Logger
	tls      *atomic.Pointer[tls.Config]              // nil unless TLS ends here
	secure   func(*conn) (net.Conn, route.TLS, error) // makes the handshake; nil like tls
	handler  tcp.Handler                              // nil for the default protocol
	lines    line.Options
	standing []byte // of its MemoryConn, if it has one
	source   string // the @src of the handler's events
	inlet    string
	clock    processor.Clock
	ended    chan error // nil, or for a MemoryConn gets the error of its close line

	accepting sync.WaitGroup // the accept loop
	open      atomic.Int64   // connections that hold a slot
}

func (s *Server) bind(spec Spec) (*listener, error) {
	l, err := s.newListener(spec, processor.RealClock{})
	if err != nil {
		return nil, err
	}
	l.socket, err = s.opts.Bind(spec.Name, spec.Addr)
	if err != nil {
		return nil, err
	}
	// Only now is the address of an activated socket known.
	if err := spec.checkExposure(l.socket.Addr().String()); err != nil {
		return nil, errors.Join(err, l.socket.Close())
	}
	return l, nil
}

func (s *Server) newListener(spec Spec, clock processor.Clock) (*listener, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	l := &listener{server: s, spec: spec, source: spec.Handler, clock: clock}
	l.log = s.opts.Logger.With(zap.String("listener", spec.Name))

	limits := processor.Limits{
		IdleTimeout:         s.opts.IdleTimeout,
		MaxStackIdleTimeout: s.opts.MaxStackIdleTimeout,
		RespTimeout:         s.opts.RespTimeout,
		MaxLineBytes:        s.opts.MaxLineBytes,
	}
	if spec.Idle != nil {
		limits.IdleTimeout = *spec.Idle
	}
	if spec.Handler == defaultHandler {
		l.source = lineSource
		l.lines = line.Options{Context: s.ctx, Limits: limits, Logger: l.log, Clock: clock, Workers: s.workers}
	} else {
		l.handler = tcp.Handlers()[spec.Handler](&processor.Unit{Logger: l.log, Limits: limits, Dial: s.dial})
	}
	l.inlet = "_" + l.source

	config, err := tlsConfig(spec, &s.opts)
	if err != nil {
		return nil, err
	}
	if config != nil {
		l.tls = new(atomic.Pointer[tls.Config])
		l.tls.Store(config)
		l.secure = (*conn).handshake
	}
	return l, nil
}

func (l *listener) acceptLoop() { socket.Accept(l.server.ctx, l.socket.AcceptTCP, l.log, l.accept) }

// accept starts a connection's goroutine, or closes it. It waits on no peer.
func (l *listener) accept(socket *net.TCPConn) {
	c := newConn(l, socket)
	if !l.trusts(c.stream.client.Addr()) {
		c.turnAway(errUntrusted)
		return
	}
	if l.tls != nil || len(l.spec.Proxy) > 0 || l.spec.Passthrough {
		// Set before the roster knows of c, so as not to undo a shutdown's deadline.
		_ = socket.SetDeadline(deadline(l.server.opts.HandshakeTimeout))
	}
	var tracked bool
	tracked, c.err = l.server.roster.add(c, held.Descriptors(socket))
	if !tracked {
		c.turnAway(c.err)
		return
	}
	go c.serve()
}

func (l *listener) trusts(peer netip.Addr) bool {
	holdsPeer := func(network netip.Prefix) bool { return network.Contains(peer) }
	return len(l.spec.Proxy) == 0 || slices.ContainsFunc(l.spec.Proxy, holdsPeer)
}

// deadline returns the time that is timeout from now, or none for no timeout.
func deadline(timeout time.Duration) time.Time {
	if timeout <= 0 {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}
