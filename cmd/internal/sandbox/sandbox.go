// Package sandbox runs rules through the real router and handlers, with a
// throwaway store and no sockets. Its connections know when a handler has
// answered all that it was sent, which no client of a socket can.
package sandbox

import (
	"context"
	"errors"
	"net/netip"
	"path"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
)

const (
	// listenerName is the name that a bare address gets from txco serve.
	listenerName = "default"
	lineHandler  = "line"
	bootStack    = "_sys/boot"
)

// Options describe a sandbox.
type Options struct {
	// Sources are all deployed, and connections lead to the one named Stack.
	Sources []route.Source
	Stack   string
	// Open fills in the store, handlers, routes and secret key.
	Route route.Options
	// Of Listen, only the limits count. MaxLineBytes has no default, and there is no idle timeout.
	Listen listener.Options
	// Trace is told of every run, before its reply is written.
	Trace func(route.Trace)
}

// Sandbox is a node in memory. It is for one goroutine at a time.
type Sandbox struct {
	Router *route.Router

	options Options
	handler string
	source  string // the @src of the handler's events
	conns   []*Conn

	traces  <-chan route.Trace
	traceMu sync.Mutex // a handler may emit from several goroutines
}

// Open deploys the sources. The caller must Close the Sandbox.
func Open(ctx context.Context, o Options) (*Sandbox, error) {
	o.Route.DataDir, o.Route.Handlers, o.Route.SecretKey = "", daemon.Handlers(), daemon.NewSecretKey()
	if o.Route.Logger == nil {
		o.Route.Logger = zap.NewNop()
	}
	if o.Stack != bootStack { // which chooses a route itself
		o.Route.Listeners = map[string]route.Target{listenerName: {Tenant: route.DefaultTenant, Stack: o.Stack}}
	}
	router, err := route.Open(ctx, o.Route)
	if err != nil {
		return nil, err
	}
	if _, err := router.Push(ctx, route.DefaultTenant, o.Sources); err != nil {
		return nil, errors.Join(err, router.Close())
	}
	s := &Sandbox{Router: router, options: o, handler: lineHandler, source: "tcp"}
	if name, ok := strings.CutPrefix(path.Base(o.Stack), "_"); ok && name != lineHandler && tcp.Handlers()[name] != nil {
		s.handler, s.source = name, name
	}
	s.traces, _ = router.Watch(route.WatchOptions{}) // for as long as the router lasts
	return s, nil
}

// Stack returns the stack that connections lead to.
func (s *Sandbox) Stack() string { return s.options.Stack }

// SpeaksLines reports whether the stack is served by the line handler.
func (s *Sandbox) SpeaksLines() bool { return s.handler == lineHandler }

// Close cuts the open connections and drops the store.
func (s *Sandbox) Close() error {
	for _, c := range s.conns {
		c.cancel()
		<-c.done
	}
	return s.Router.Close()
}

func (s *Sandbox) reportTraces() {
	s.traceMu.Lock()
	defer s.traceMu.Unlock()
	for len(s.traces) > 0 {
		s.options.Trace(<-s.traces)
	}
}

// Facts are what rules are told of a connection.
type Facts struct {
	Client, Local netip.AddrPort
	TLS           route.TLS
	// Verified binds TLS.SNI to the stack, so that it is the hostname that routes.
	Verified bool
}

// DefaultFacts are those of a plain connection on loopback.
func DefaultFacts() Facts {
	return Facts{Client: netip.MustParseAddrPort("127.0.0.1:50000"), Local: netip.MustParseAddrPort("127.0.0.1:5050")}
}
