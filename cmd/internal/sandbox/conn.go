package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/processor"
)

var errNoSockets = errors.New("`txco run` and `txco test` relay no connections; try this stack with `txco serve`")

// Conn is the client's end of a connection. Each method returns once the handler
// has ended or is waiting for more, by which time its replies are written.
type Conn struct {
	stream *stream
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

// Connect opens a connection whose greeting and replies go to out.
func (s *Sandbox) Connect(ctx context.Context, facts Facts, out io.Writer) (*Conn, error) {
	if s.handler == "forward" || s.handler == "ahp" {
		return nil, fmt.Errorf("%s decides on relays, which `txco run` and `txco test` do not make; push it to `txco serve` with a ;handler=%s listener, and watch it with `txco trace`", s.Stack(), s.handler)
	}
	if facts.Verified {
		stack, inlet := path.Split(s.Stack())
		if stack == "" || inlet != "_"+s.source {
			return nil, fmt.Errorf("a verified hostname leads only to an inlet, such as shop/_tcp, and %s is none", s.Stack())
		}
		binding := route.Hostname{Name: facts.TLS.SNI, Tenant: route.DefaultTenant, Stack: path.Clean(stack), Verified: true}
		if _, err := s.Router.AddHostname(ctx, binding); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	c := &Conn{stream: newStream(ctx, facts, out), cancel: cancel, done: make(chan struct{})}
	s.conns = append(s.conns, c)
	id := fmt.Sprintf("%016x", len(s.conns))
	go func() {
		defer close(c.done)
		if err := s.serve(ctx, id, c.stream); !errors.Is(err, io.EOF) {
			c.err = err
		}
	}()
	c.settle()
	return c, nil
}

// Send hands data to the handler, unless the connection has ended.
func (c *Conn) Send(data []byte) {
	if len(data) > 0 {
		c.deliver(data)
	}
}

// CloseWrite tells the handler that nothing more will be sent.
func (c *Conn) CloseWrite() { c.deliver(nil) }

func (c *Conn) deliver(data []byte) {
	select {
	case c.stream.input <- data:
		c.settle()
	case <-c.done:
	}
}

func (c *Conn) settle() {
	select {
	case <-c.stream.hungry:
	case <-c.done:
	}
}

// Ended reports whether the connection is over, and why if that was a failure.
func (c *Conn) Ended() (bool, error) {
	select {
	case <-c.done:
		return true, c.err
	default:
		return false, nil
	}
}

// serve does the head's part: the connect run, its verdict, and then the handler.
func (s *Sandbox) serve(ctx context.Context, id string, st *stream) error {
	limits, log := &s.options.Listen, s.options.Route.Logger
	fuel := new(meter)
	fuel.add(limits.ConnFuel)
	session, res, err := s.Router.Connect(ctx, route.Conn{
		ID: id, Listener: listenerName, Inlet: "_" + s.source,
		Client: st.facts.Client, Local: st.facts.Local, TLS: st.facts.TLS, Meter: fuel,
	}, limits.ConnectRespTimeout)
	s.reportTraces()
	if session != nil {
		defer session.Close()
	}
	verdict := res.Payload.Get("@tcp.res")
	if greeting, err := verdict.Reply(); err != nil {
		log.Warn("no greeting sent: @tcp.res.write is not base64; wrap the value in &b64encode(...)")
	} else if _, err := st.Write(greeting); err != nil {
		return err
	}
	if errors.Is(err, route.ErrUnrouted) {
		// The router's own advice is for a daemon.
		return fmt.Errorf("%w: _sys/boot refused it, or chose no stack in the workspace; --trace shows why", route.ErrUnrouted)
	}
	if err != nil || verdict.Get("action").String() == "close" {
		return err
	}

	unit := &processor.Unit{
		Logger: log, Limits: processor.Limits{RespTimeout: limits.RespTimeout, MaxLineBytes: limits.MaxLineBytes},
		Dial: func(context.Context, processor.Destination) (net.Conn, error) { return nil, errNoSockets },
	}
	rc := tcp.RoutedConn{
		Conn: st, ID: id, Tenant: session.Target().Tenant, Stack: session.Target().Stack, Host: session.Host(),
		Receive: st.receive, AddFuel: fuel.add, Annotate: func(...zap.Field) {}, Report: session.Report,
		TLS: st.handshake, Reset: st.reset, Sustain: st.sustain,
		Relay: func(_ context.Context, far net.Conn) (in, out int64, err error) {
			st.reset()
			return 0, 0, errors.Join(errNoSockets, far.Close())
		},
		Emit: func(ctx context.Context, ev tcp.Event) (processor.Result, error) {
			defer s.reportTraces()
			res, err := session.Run(ctx, route.Event{Source: s.source, Body: ev.Body, Facts: ev.Facts, Timeout: limits.RespTimeout, OnWait: ev.OnWait})
			if err != nil {
				st.stop(err)
			}
			return res, err
		},
	}
	if s.handler == lineHandler {
		rc.Batch = func(ctx context.Context, onWait func()) processor.Batch {
			return tracedBatch{session.Batch(ctx, route.BatchOptions{Timeout: limits.RespTimeout, OnWait: onWait}), s}
		}
	}
	return tcp.Handlers()[s.handler](unit).ServeConn(ctx, rc)
}

// tracedBatch reports each run's trace before its reply is sent.
type tracedBatch struct {
	processor.Batch
	sandbox *Sandbox
}

func (b tracedBatch) Run(message []byte) (processor.Verdict, error) {
	defer b.sandbox.reportTraces()
	return b.Batch.Run(message)
}

// meter holds the fuel that a connection owes. Bytes are free here.
type meter struct{ owed atomic.Int64 }

func (m *meter) add(n int64) { m.owed.Add(n) }

func (m *meter) Carry(limit int64) int64 {
	owed := m.owed.Swap(0)
	m.add(max(owed-limit, 0))
	return min(owed, limit)
}
