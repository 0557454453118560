package control

import (
	"context"
	"math"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/usage"
)

// Usage reports what has been billed.
type Usage struct {
	store  *store.Store
	lines  *usage.Log
	totals *usage.Totals
}

// UsageRow is what one stack's connections used in one hour, on every node.
type UsageRow struct {
	Hour time.Time `json:"hour"` // when it began
	route.Target
	store.Usage
}

// UsageQuery chooses the hours that overlap a period.
type UsageQuery struct {
	Tenant       string    // empty for all
	Since, Until time.Time // zero for no bound
}

// maxUsageRows bounds the answer to one UsageQuery.
const maxUsageRows = 200000

// List returns hourly totals, oldest first. Those of this node are up to date, and
// those of the rest of a fleet a few seconds behind.
func (u Usage) List(ctx context.Context, q UsageQuery) ([]UsageRow, error) {
	_ = u.totals.Flush(ctx) // a store that cannot be written may still be read, and the failure is logged
	until := int64(math.MaxInt64)
	if !q.Until.IsZero() {
		until = q.Until.Add(time.Second - 1).Unix() // rounded up
	}
	rows, err := listOf(ctx, u.store, q.Tenant, func(ctx context.Context, tenant string) ([]store.UsageRow, error) {
		return u.store.Usage(ctx, tenant, q.Since.Truncate(time.Hour).Unix(), until, maxUsageRows+1)
	})
	if len(rows) > maxUsageRows {
		return nil, refuse(ErrInvalid, "that is more than %d rows: ask for one tenant, or a shorter time with --since and --until", maxUsageRows)
	}
	return mapped(rows, func(r store.UsageRow) UsageRow {
		return UsageRow{time.Unix(r.Hour, 0).UTC(), route.Target{Tenant: r.Tenant, Stack: r.Stack}, r.Usage}
	}), err
}

// Health returns why usage lines are not being written, or nil. They are
// kept meanwhile, and once a tenant has many, its events wait instead of running.
func (u Usage) Health() error { return u.lines.Health() }
