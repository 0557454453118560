// Package ahp serves the Agent Host Protocol's TCP channels on a listener, and lets
// the stack decide on each client and each channel. Importing it registers the
// handler "ahp".
package ahp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/processor"
)

func init() {
	tcp.RegisterHandler("ahp", func(pu *processor.Unit) tcp.Handler { return &handler{pu} })
}

// limits are below a host's own, since a node has many tenants' clients.
var limits = channel.Limits{MaxChannels: 256, MaxBufferBytes: 128 << 20}

type handler struct{ unit *processor.Unit }

// client is one AHP connection, and its channel.Gate.
type client struct {
	unit *processor.Unit
	rc   tcp.RoutedConn
	// ctx is for events: a channel that is abandoned must not cancel a run, since
	// that would end the connection.
	ctx     context.Context
	token   string
	refused bool
}

func (h *handler) ServeConn(ctx context.Context, rc tcp.RoutedConn) error {
	c := &client{unit: h.unit, rc: rc, ctx: ctx}
	host, err := channel.NewHost(channel.HostOptions{
		Gate: c, Limits: limits,
		Logger: h.unit.Logger.With(zap.String("conn", rc.ID), zap.String("tenant", rc.Tenant)),
	})
	if err != nil {
		return err
	}
	err = rc.Sustain(ctx, func(ctx context.Context) error { return host.ServeConn(ctx, rc.Conn) })
	if c.refused {
		return &tcp.DeniedError{Status: 401, Reason: "unauthorized"}
	}
	return err
}

// ask runs an event, and returns its verdict.
func (c *client) ask(facts map[string]any) (processor.Payload, error) {
	if c.token != "" {
		facts["token"] = c.token
	}
	res, err := c.rc.Emit(c.ctx, tcp.Event{Facts: facts})
	return res.Payload.Get("@ahp.res"), err
}

func (c *client) Admit(token string) bool {
	c.token = token
	verdict, err := c.ask(map[string]any{"phase": "upgrade"})
	if err != nil {
		return false
	}
	c.refused = !verdict.Get("allow").Bool()
	return !c.refused
}

func (c *client) Dial(ctx context.Context, host string, port uint16) (net.Conn, error) {
	verdict, err := c.ask(map[string]any{"phase": "open", "host": host, "port": int(port)})
	if err != nil {
		return nil, err
	}
	if !verdict.Get("allow").Bool() {
		return nil, fmt.Errorf("%w: the stack did not set @ahp.res.allow", channel.ErrDenied)
	}
	address := cmp.Or(verdict.Get("to").String(), net.JoinHostPort(host, strconv.Itoa(int(port))))
	conn, err := c.unit.Dial(ctx, processor.Destination{Tenant: c.rc.Tenant, Address: address})
	denied := errors.Is(err, egress.ErrDenied)
	if err != nil && c.token != "" && strings.Contains(err.Error(), c.token) {
		// The error is logged, and a rule may have made the address from the token.
		err = errors.New(strings.ReplaceAll(err.Error(), c.token, "[REDACTED]"))
	}
	if denied {
		err = fmt.Errorf("%w: %w", channel.ErrDenied, err)
	}
	return conn, err
}
