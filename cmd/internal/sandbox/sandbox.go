// Package sandbox runs rules through the real head, router and handlers, with a
// throwaway store and no sockets. Its connections know when a handler has
// answered all that it was sent, which no client of a socket can.
package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"path"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/errview"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/lang"
	"github.com/txco/txco/route/processor"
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
	Sources []lang.Source
	Stack   string
	// Open fills in the store, handlers, routes and secret key.
	Route control.Options
	// Of Listen, only the limits of one connection count. The only idle timeout is the stack's.
	Listen listener.Options
	// Start is the time at which the clock begins, unless it is zero or RealTime is set.
	Start time.Time
	// RealTime lets timeouts pass by the clock. Otherwise they pass only by Wait.
	RealTime bool
	// Trace is told of every run, before its reply is written. Calls do not overlap.
	Trace func(route.Trace)
	// Append, if not nil, is told of each record that a rule appends, as JSON. No call overlaps
	// another, or one of Trace.
	Append func(stream, record string)
}

// Sandbox is a node in memory. It is for one goroutine at a time.
type Sandbox struct {
	Node *control.Node

	options Options
	handler string
	source  string // the @src of the handler's events
	head    *listener.Server
	network network
	clock   *clock // nil with RealTime
	opened  int    // connections so far
	serving sync.WaitGroup
	unbind  func() bool // from the context that Open was given
	losses  errview.Tail

	traces  <-chan route.Trace
	traceMu sync.Mutex // a handler may emit from several goroutines
}

// Open deploys the sources. The end of ctx cuts the connections. The caller must Close the Sandbox.
func Open(ctx context.Context, o Options) (*Sandbox, error) {
	o.Route.Errors = new(errlog.Log)
	o.Route.DataDir, o.Route.Handlers, o.Route.SecretKey = "", daemon.Handlers(), daemon.NewSecretKey()
	o.Route.NoSinks = true
	if o.Route.Logger == nil {
		o.Route.Logger = zap.NewNop()
	}
	if o.Stack != bootStack { // which chooses a route itself
		o.Route.Listeners = map[string]route.Target{listenerName: {Tenant: route.DefaultTenant, Stack: o.Stack}}
	}
	s := &Sandbox{options: o, handler: lineHandler, source: "tcp"}
	if o.Append != nil {
		o.Route.OnAppend = s.reportAppend
	}
	s.network.clock, s.network.onPause, s.network.changed.L = processor.RealClock{}, s.reportTraces, &s.network.mu
	if !o.RealTime {
		s.clock = &clock{now: cmp.Or(o.Start, time.Now())}
		s.network.clock, o.Route.Clock = s.clock, s.clock
	}
	node, err := control.Open(ctx, o.Route)
	if err != nil {
		return nil, err
	}
	if _, err := node.Stacks.Push(ctx, route.DefaultTenant, o.Sources); err != nil {
		return nil, errors.Join(err, node.Close())
	}
	s.Node = node
	if name, ok := strings.CutPrefix(path.Base(o.Stack), "_"); ok && tcp.Handlers()[name] != nil {
		s.handler, s.source = name, name
	}
	s.losses.Log = o.Route.Errors
	s.head, err = listener.Listen(listener.Options{
		Router: node.Router, Logger: o.Route.Logger, Observer: tracer{s},
		Dial:               func(context.Context, processor.Destination) (net.Conn, error) { return nil, errNoSockets },
		ConnectRespTimeout: o.Listen.ConnectRespTimeout, RespTimeout: o.Listen.RespTimeout,
		ConnFuel: o.Listen.ConnFuel, MaxLineBytes: o.Listen.MaxLineBytes,
	})
	if err != nil {
		return nil, errors.Join(err, node.Close())
	}
	s.unbind = context.AfterFunc(ctx, func() { _ = s.head.Close() })
	s.traces, _ = node.Router.Watch(route.WatchOptions{}) // for as long as the router lasts
	return s, nil
}

// Stack returns the stack that connections lead to.
func (s *Sandbox) Stack() string { return s.options.Stack }

// Send sends a message from outside, and returns when all that it leads to is done.
func (s *Sandbox) Send(ctx context.Context, m processor.Message) error {
	_, err := s.Node.Topics.Send(ctx, route.DefaultTenant, m)
	s.network.settle()
	return err
}

// Call is Send for a message that is to be answered within wait.
func (s *Sandbox) Call(m processor.Message, wait time.Duration) (*control.Call, error) {
	defer s.network.settle()
	return s.Node.Topics.Call(route.DefaultTenant, m, wait)
}

// Wait has every client be silent for d, at once. It is not for RealTime.
func (s *Sandbox) Wait(d time.Duration) {
	until := s.clock.Now().Add(d)
	for ring := s.clock.advance(until); ring != nil; ring = s.clock.advance(until) {
		ring()
		s.network.settle()
	}
}

// SetClock has the clock show another time. What is waiting keeps the time that it has left. It is not for RealTime.
func (s *Sandbox) SetClock(now time.Time) { s.clock.set(now) }

// Losses says what input has been lost or misread since the last call. Traces tell of
// every other error.
func (s *Sandbox) Losses() (notes []string) {
	for _, e := range s.losses.Next() {
		switch e.Kind {
		case errlog.JSON, errlog.Protocol, errlog.Framing, errlog.Dropped, errlog.Unfinished:
			notes = append(notes, e.Cause)
		}
	}
	return notes
}

// Close cuts the open connections and drops the store. Losses may still be called.
func (s *Sandbox) Close() error {
	s.unbind()
	err := s.head.Close()
	s.serving.Wait()
	return errors.Join(err, s.Node.Close())
}

// tracer reports traces after each run, so that a long burst does not overfill their queue.
type tracer struct{ sandbox *Sandbox }

func (t tracer) Routed(string, string) listener.WorkObserver { return t }
func (t tracer) Ran(int, string, int64, time.Duration)       { t.sandbox.reportTraces() }
func (tracer) Moved(int64, int64)                            {}
func (tracer) Closed(listener.Closing)                       {}

func (s *Sandbox) reportTraces() {
	s.traceMu.Lock()
	defer s.traceMu.Unlock()
	for len(s.traces) > 0 {
		s.options.Trace(<-s.traces)
	}
}

func (s *Sandbox) reportAppend(stream, record string) {
	s.traceMu.Lock()
	defer s.traceMu.Unlock()
	s.options.Append(stream, record)
}

// Facts are what rules are told of a connection.
type Facts struct {
	Client, Local netip.AddrPort
	TLS           route.TLS
	// Verified binds TLS.SNI to the stack, so that it is the hostname that routes.
	Verified bool
	// ID is the connection's, unless it is empty.
	ID string
	// Standing is as in route.Conn.
	Standing json.RawMessage
}

// DefaultFacts are those of a plain connection on loopback.
func DefaultFacts() Facts {
	return Facts{Client: netip.MustParseAddrPort("127.0.0.1:50000"), Local: netip.MustParseAddrPort("127.0.0.1:5050")}
}
