package route

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/txco/txco/route/errlog"
)

// maxUsageWait is how long an event that has no timeout waits for the usage log.
const maxUsageWait = 10 * time.Second

// awaitUsageLog holds an event back, for as long as its timeout, until the tenant has room
// for its usage line. The run then has all of its time.
func (s *Session) awaitUsageLog(ctx context.Context, timeout time.Duration) error {
	s.Report(errlog.Slowed, "events had to wait, because the tenant makes usage lines faster than the node can write them; send fewer, or ask the operator for a faster --usage-log", "")
	limited, cancel := context.WithTimeout(ctx, cmp.Or(timeout, maxUsageWait))
	defer cancel()
	if s.account.AwaitRoom(limited) != nil {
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
