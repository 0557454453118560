package daemon

import (
	"context"
	"errors"
	"maps"
	"net"
	"sync"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/channel/ending"
	"github.com/txco/txco/listener/socket"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/errlog"
)

// minPruneAt is the fewest connections among which closed ones are looked for.
const minPruneAt = 64

// outbound makes the handlers' connections under the egress policy, and resets those
// that a change of the policy no longer allows.
//
// A relay needs the bare socket, to splice and to tell a reset from an end. Nothing
// then says when one is closed, so closed ones are dropped whenever the map has doubled.
type outbound struct {
	policy *egress.Policy
	logger *zap.Logger
	errors *errlog.Log

	mu      sync.Mutex
	tenants map[*net.TCPConn]string
	pruneAt int
}

func newOutbound(policy *egress.Policy, logger *zap.Logger, errors *errlog.Log) *outbound {
	return &outbound{policy: policy, logger: logger, errors: errors, tenants: map[*net.TCPConn]string{}, pruneAt: minPruneAt}
}

func (o *outbound) dial(ctx context.Context, tenant, address string) (net.Conn, error) {
	conn, err := o.policy.Dial(ctx, tenant, address)
	if err != nil {
		return nil, err
	}
	o.add(conn.(*net.TCPConn), tenant)
	// A review during the dial has not seen the connection.
	if err := o.check(conn, tenant); err != nil {
		ending.Abort(conn)
		return nil, err
	}
	return conn, nil
}

func (o *outbound) check(conn net.Conn, tenant string) error {
	return o.policy.Check(tenant, conn.RemoteAddr().(*net.TCPAddr).AddrPort())
}

func (o *outbound) add(conn *net.TCPConn, tenant string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.tenants) >= o.pruneAt {
		o.pruneLocked()
	}
	o.tenants[conn] = tenant
}

func (o *outbound) pruneLocked() {
	maps.DeleteFunc(o.tenants, func(conn *net.TCPConn, _ string) bool { return socket.IsClosed(conn) })
	o.pruneAt = max(2*len(o.tenants), minPruneAt)
}

// markRefusal has a host's refusal of a destination match the egress policy's, which is the one that a
// handler in an earlier process can still tell from other errors.
func markRefusal(err error) error {
	if errors.Is(err, channel.ErrDenied) {
		return hostRefusal{err}
	}
	return err
}

type hostRefusal struct{ error }

func (r hostRefusal) Unwrap() []error { return []error{r.error, egress.ErrDenied} }

// review resets the open connections that the policy would now refuse.
func (o *outbound) review() {
	o.mu.Lock()
	o.pruneLocked()
	open := maps.Clone(o.tenants)
	o.mu.Unlock()
	for conn, tenant := range open {
		err := o.check(conn, tenant)
		if err == nil {
			continue
		}
		ending.Abort(conn)
		o.logger.Info("destination no longer allowed", zap.String("tenant", tenant), zap.Stringer("to", conn.RemoteAddr()), zap.Error(err))
		o.errors.Add(errlog.Report{
			Tenant: tenant, Kind: errlog.Unreachable, Detail: err.Error(),
			Cause: "a relay or a channel was reset, because the operator no longer allows its destination",
		})
	}
}
