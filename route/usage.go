package route

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
)

// maxUsageWait is how long an event that has no timeout waits for the usage log.
const maxUsageWait = 10 * time.Second

// UsageHealth returns why usage lines are not being written, or nil. They are
// kept meanwhile, and once there are many, events wait instead of running.
func (r *Router) UsageHealth() error { return r.usage.Health() }

// awaitUsageLog holds an event back, for as long as its timeout, while its usage
// line would have no room. The run then has all of its time.
func (r *Router) awaitUsageLog(ctx context.Context, req *engine.Request) error {
	if !r.usage.Full() {
		return nil
	}
	if req.OnWait != nil {
		req.OnWait()
	}
	limited, cancel := context.WithTimeout(ctx, cmp.Or(req.Timeout, maxUsageWait))
	defer cancel()
	err := r.usage.AwaitRoom(limited)
	if err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("%w: the event was not run, because the node's usage log is behind", ErrTimeout))
	}
	req.Started = envelope.Now()
	return nil
}
