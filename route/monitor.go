package route

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/txco/txco/route/internal/store"
)

// Monitor reports on a Router's node. It is safe for concurrent use.
type Monitor struct{ router *Router }

// NewMonitor returns the Monitor of r.
func NewMonitor(r *Router) *Monitor { return &Monitor{r} }

// Health returns why the store cannot keep what it is given, or nil. It is cheap,
// and its text names no path. A fleet's node is healthy while PostgreSQL is down,
// or a load balancer would leave out every node at once: see Staleness.
func (m *Monitor) Health() error { return m.router.store.Health() }

// UsageHealth returns why usage lines are not being written, or nil. They are
// kept meanwhile, and once a tenant has many, its events wait instead of running.
func (m *Monitor) UsageHealth() error { return m.router.usage.Health() }

// NotifyQueueUsage returns how full PostgreSQL's queue of notifications is, from 0 to 1.
// While it is full, no message crosses the fleet. With no fleet it is 0.
func (m *Monitor) NotifyQueueUsage(ctx context.Context) (float64, error) {
	if !m.router.store.Shared() {
		return 0, nil
	}
	return m.router.store.NotifyQueueUsage(ctx)
}

// Usage returns hourly totals, oldest first. Those of this node are up to date, and
// those of the rest of a fleet a few seconds behind.
func (m *Monitor) Usage(ctx context.Context, q UsageQuery) ([]Usage, error) {
	_ = m.router.totals.Flush(ctx) // a store that cannot be written may still be read, and the failure is logged
	until := int64(math.MaxInt64)
	if !q.Until.IsZero() {
		until = q.Until.Add(time.Second - 1).Unix()
	}
	read := func(ctx context.Context, tenant string) ([]store.UsageRow, error) {
		return m.router.store.Usage(ctx, tenant, q.Since.Truncate(time.Hour).Unix(), until, maxUsageRows+1)
	}
	rows, err := listOf(ctx, m.router, q.Tenant, read, func(u store.UsageRow) Usage {
		return Usage{
			time.Unix(u.Hour, 0).UTC(), Target{u.Tenant, u.Stack},
			u.Runs, u.Fuel, u.Denied, u.DeniedFuel, u.BytesIn, u.BytesOut, u.Connections, u.CPUMicros,
		}
	})
	if len(rows) > maxUsageRows {
		return nil, refuse(ErrInvalid, "that is more than %d rows: ask for one tenant, or a shorter time with --since and --until", maxUsageRows)
	}
	return rows, err
}

// Terms returns the terms on which this node admits a tenant's events now, with
// Options.MaxConnsPerTenant where that applies. For no such tenant it is zero.
func (m *Monitor) Terms(slug string) Tenant {
	t := m.router.table.Load().tenants.Get(slug)
	if t == nil {
		return Tenant{}
	}
	terms := t.Tenant
	terms.MaxConns = cmp.Or(terms.MaxConns, m.router.options.MaxConnsPerTenant)
	return terms
}

// ListenerRoute returns where a listener leads, or the zero Target.
func (m *Monitor) ListenerRoute(name string) Target { return m.router.listenerRoute(name) }
