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
