package route

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/txco/txco/route/internal/store"
)

// maxUsageWait is how long an event that has no timeout waits for the usage log.
const maxUsageWait = 10 * time.Second

// UsageHealth returns why usage lines are not being written, or nil. They are
// kept meanwhile, and once there are many, events wait instead of running.
func (r *Router) UsageHealth() error { return r.usage.Health() }

// awaitUsageLog holds an event back, for as long as its timeout, while its usage
// line would have no room. The run then has all of its time.
func (r *Router) awaitUsageLog(ctx context.Context, timeout time.Duration) error {
	if !r.usage.Full() {
		return ctx.Err()
	}
	limited, cancel := context.WithTimeout(ctx, cmp.Or(timeout, maxUsageWait))
	defer cancel()
	if r.usage.AwaitRoom(limited) != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("%w: the event was not run, because the node's usage log is behind", ErrTimeout))
	}
	return nil
}

// Usage is what one stack's connections used in one hour, on every node.
type Usage struct {
	Hour time.Time `json:"hour"` // when it began
	Target
	// Runs and Fuel are the sums of the usage lines. Denied and DeniedFuel are the part
	// of them whose status is "denied".
	Runs       int64 `json:"runs"`
	Fuel       int64 `json:"fuel"`
	Denied     int64 `json:"denied"`
	DeniedFuel int64 `json:"denied_fuel"`

	BytesIn     int64 `json:"bytes_in"`
	BytesOut    int64 `json:"bytes_out"`
	Connections int64 `json:"connections"`
	// CPUMicros is the time that runs spent computing, and not waiting.
	CPUMicros int64 `json:"cpu_us"`
}

// UsageQuery chooses the hours that overlap a period.
type UsageQuery struct {
	Tenant       string    // empty for all
	Since, Until time.Time // zero for no bound
}

// maxUsageRows bounds the answer to one UsageQuery.
const maxUsageRows = 200000

// Usage returns hourly totals, oldest first. Those of this node are up to date, and
// those of the rest of a fleet a few seconds behind.
func (r *Router) Usage(ctx context.Context, q UsageQuery) ([]Usage, error) {
	_ = r.totals.Flush(ctx) // a store that cannot be written may still be read, and the failure is logged
	until := int64(math.MaxInt64)
	if !q.Until.IsZero() {
		until = q.Until.Add(time.Second - 1).Unix()
	}
	read := func(ctx context.Context, tenant string) ([]store.UsageRow, error) {
		return r.store.Usage(ctx, tenant, q.Since.Truncate(time.Hour).Unix(), until, maxUsageRows+1)
	}
	rows, err := listOf(ctx, r, q.Tenant, read, func(u store.UsageRow) Usage {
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
