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
	"net/http"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

func init() {
	tcp.RegisterHandler("ahp", func(pu *processor.Unit) tcp.Handler { return &handler{unit: pu, hosts: map[string]*channel.Host{}} })
}

// limits are below a host's own, since a node has many tenants' clients.
var limits = channel.Limits{MaxChannels: 256, MaxBufferBytes: 128 << 20}

// errUndecided is a run that went wrong before it gave a verdict.
var errUndecided = errors.New("a rule or an op failed, or a budget ran out, and @ahp.res.allow was not set")

type handler struct {
	unit *processor.Unit

	mu sync.Mutex
	// hosts has one for each tenant, so that the clients of one cannot use up
	// another's handshakes.
	hosts map[string]*channel.Host
}

// client is one AHP connection.
type client struct {
	unit *processor.Unit
	rc   tcp.RoutedConn
	// ctx is for events: a run goes to its end even if its channel is abandoned.
	ctx     context.Context
	token   string
	refusal error // why the upgrade was refused, for the close line
}

func (h *handler) ServeConn(ctx context.Context, rc tcp.RoutedConn) error {
	host, err := h.hostOf(rc.Tenant)
	if err != nil {
		return err
	}
	c := &client{unit: h.unit, rc: rc, ctx: ctx}
	options := channel.ConnOptions{
		Admit: c.admit, Dial: c.dial, Memory: memory{rc},
		Logger: h.unit.Logger.With(zap.String("conn", rc.ID), zap.String("tenant", rc.Tenant)),
	}
	err = rc.Sustain(ctx, func(ctx context.Context) error { return host.With(options).ServeConn(ctx, rc.Conn) })
	return cmp.Or(c.refusal, err)
}

// Refusal answers in HTTP. A suspension's own status could pass for a refused
// token, so all but the rate limit are 503, which a client retries.
func (h *handler) Refusal(denied *tcp.DeniedError) []byte {
	status := http.StatusServiceUnavailable
	if denied.Status == http.StatusTooManyRequests {
		status = denied.Status
	}
	body := denied.Reason + "\n"
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nRetry-After: 1\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), len(body), body)
}

func (h *handler) hostOf(tenant string) (*channel.Host, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if host := h.hosts[tenant]; host != nil {
		return host, nil
	}
	host, err := channel.NewHost(channel.HostOptions{Limits: limits})
	h.hosts[tenant] = host
	return host, err
}

// ask runs an event, and returns its verdict or why there is none.
func (c *client) ask(facts map[string]any) (processor.Payload, error) {
	if c.token != "" {
		facts["token"] = c.token
	}
	res, err := c.rc.Emit(c.ctx, tcp.Event{Facts: facts, KeepOpen: true})
	verdict := res.Payload.Get("@ahp.res")
	if err == nil && res.Status != "ok" && !verdict.Get("allow").Exists() {
		err = errUndecided
	}
	return verdict, err
}

// unavailable is what a client is told of an event that had no verdict. The
// stack's own errors are not for it to read.
func unavailable(err error) error {
	if denied, ok := errors.AsType[*tcp.DeniedError](err); ok {
		return &channel.UnavailableError{RateLimited: denied.Status == http.StatusTooManyRequests, Reason: denied.Reason}
	}
	told := &channel.UnavailableError{Reason: "the stack gave no verdict; its tenant can see why with `txco errors`"}
	return fmt.Errorf("%w: %w", told, err)
}

func (c *client) admit(token string) error {
	c.token = token
	verdict, err := c.ask(map[string]any{"phase": "upgrade"})
	if err != nil {
		c.refusal = err
		return unavailable(err)
	}
	if !verdict.Get("allow").Bool() {
		c.refusal = &tcp.DeniedError{Status: http.StatusUnauthorized, Reason: "unauthorized"}
	}
	return c.refusal
}

func (c *client) dial(ctx context.Context, host string, port uint16) (net.Conn, error) {
	verdict, err := c.ask(map[string]any{"phase": "open", "host": host, "port": int(port)})
	if denied, ok := errors.AsType[*tcp.DeniedError](err); ok {
		c.rc.Report(errlog.Refused, "a channel was turned away with "+denied.Error(), "")
	}
	if err != nil {
		return nil, unavailable(err)
	}
	if !verdict.Get("allow").Bool() {
		return nil, fmt.Errorf("%w: the stack did not set @ahp.res.allow", channel.ErrDenied)
	}
	to := processor.Destination{Tenant: c.rc.Tenant, Address: verdict.Get("to").String(), Via: verdict.Get("via").String()}
	to.Asked = net.JoinHostPort(host, strconv.Itoa(int(port)))
	if to.Via == "" {
		to.Address = cmp.Or(to.Address, to.Asked)
	}
	conn, err := c.unit.Dial(dialContext{ctx, c.ctx}, to)
	denied := errors.Is(err, egress.ErrDenied) && !errors.Is(err, channel.ErrDenied)
	if err != nil && c.token != "" && strings.Contains(err.Error(), c.token) {
		// The error is logged, and a rule may have made the address from the token.
		err = errors.New(strings.ReplaceAll(err.Error(), c.token, "[REDACTED]"))
	}
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		c.rc.Report(errlog.Unreachable, "a channel that the stack allowed could not be opened; check its destination, and its agent or the egress policy", fmt.Sprintf("%.300q", err))
	}
	if denied {
		err = fmt.Errorf("%w: %w", channel.ErrDenied, err)
	}
	return conn, err
}

// dialContext ends with a channel, and has its connection's values, by which the head knows whose dial it is.
type dialContext struct {
	context.Context
	conn context.Context
}

func (d dialContext) Value(key any) any {
	if value := d.Context.Value(key); value != nil {
		return value
	}
	return d.conn.Value(key)
}

// memory draws on the connection's Hold, and tells the tenant of a refusal.
type memory struct{ rc tcp.RoutedConn }

func (m memory) Shrink(n int) { m.rc.Memory.Shrink(n) }

func (m memory) TryGrow(n int) bool {
	grown := m.rc.Memory.TryGrow(n)
	if !grown {
		m.rc.Report(errlog.Memory, "a tunnel's long message was refused: "+held.ErrNoRoom.Error(), "")
	}
	return grown
}

func (m memory) Window(least, most int) (granted int, release func()) {
	granted, release = m.rc.Memory.Window(least, most)
	if granted == 0 {
		m.rc.Report(errlog.Memory, "a tunnel's channel was refused: "+held.ErrNoRoom.Error(), "")
	}
	return granted, release
}
