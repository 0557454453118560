package admin

import (
	"context"
	"time"

	"github.com/txco/txco/route"
)

var listUsage = operation[none, []route.Usage]{"GET", "/v1/usage", tenantsToo}

// Usage lists the tenant's hourly totals, or everyone's for an operator who names no
// tenant. A zero time is no bound.
func (c *Client) Usage(ctx context.Context, since, until time.Time) ([]route.Usage, error) {
	return call(ctx, c, listUsage, scope{since: since, until: until}, none{})
}

func (s *server) usage(ctx context.Context, sc scope, _ none) ([]route.Usage, error) {
	return route.NewMonitor(s.Router).Usage(ctx, route.UsageQuery{Tenant: sc.connFilter(), Since: sc.since, Until: sc.until})
}
