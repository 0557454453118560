package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

var errNoSockets = errors.New("`txco run` and `txco test` relay no connections; try this stack with `txco serve`")

// Conn is the client's end of a connection. Each method returns once the handlers
// of all connections have ended or are waiting for more, by which time their replies are written.
type Conn struct {
	ID string

	stream  *stream
	err     error       // set before the stream has ended
	framed  func() bool // reports whether messages are not lines
	midLine bool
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
		binding := control.Hostname{Name: facts.TLS.SNI, Tenant: route.DefaultTenant, Stack: path.Clean(stack), Verified: true}
		if _, err := s.Node.Hostnames.Add(ctx, binding); err != nil {
			return nil, err
		}
	}
	s.opened++
	c := &Conn{ID: cmp.Or(facts.ID, fmt.Sprintf("%016x", s.opened)), stream: s.network.newStream(facts, out)}
	accepted := listener.MemoryConn{
		Conn: c.stream, ID: c.ID, Handler: s.handler, TLS: facts.TLS, Standing: facts.Standing, Clock: s.network.clock, Busy: c.stream.addWork,
	}
	c.framed = func() bool {
		isThis := func(info listener.ConnInfo) bool { return info.ID == accepted.ID && info.Framing != "" }
		return s.handler != lineHandler || slices.ContainsFunc(s.head.Conns(), isThis)
	}
	s.serving.Go(func() {
		c.err = s.head.ServeMemory(accepted)
		if errors.Is(c.err, route.ErrUnrouted) {
			// The router's own advice is for a daemon.
			c.err = fmt.Errorf("%w: _sys/boot refused it, or chose no stack in the workspace; --trace shows why", route.ErrUnrouted)
		}
		s.reportTraces()
		c.stream.change(func() { c.stream.ended = true })
	})
	c.stream.settle()
	return c, nil
}

// Send hands data to the node.
func (c *Conn) Send(data []byte) {
	c.midLine = !bytes.HasSuffix(data, []byte("\n")) && !c.framed()
	c.do(func(s *stream) { s.unread = data })
}

// InMidLine reports whether the node is waiting for the end of a line.
func (c *Conn) InMidLine() bool {
	ended, _ := c.Ended()
	return c.midLine && !ended && !c.framed()
}

// CloseWrite tells the node that nothing more will be sent.
func (c *Conn) CloseWrite() {
	c.do(func(s *stream) { s.finished = true })
}

func (c *Conn) do(action func(*stream)) {
	c.stream.change(func() { action(c.stream) })
	c.stream.settle()
}

// Ended reports whether the connection is over, and why if that was a failure.
func (c *Conn) Ended() (bool, error) {
	c.stream.mu.Lock()
	defer c.stream.mu.Unlock()
	if !c.stream.ended {
		return false, nil
	}
	return true, c.err
}
