package admin

import (
	"context"
	"time"

	"github.com/txco/txco/route/control"
)

var listUsage = define("GET", "/v1/usage", tenantsToo, (*server).usage)

// Usage lists the tenant's hourly totals, or everyone's for an operator who names no
// tenant. A zero time is no bound.
func (c *Client) Usage(ctx context.Context, since, until time.Time) ([]control.UsageRow, error) {
	return call(ctx, c, listUsage, scope{since: since, until: until}, none{})
}

func (s *server) usage(ctx context.Context, sc scope, _ none) ([]control.UsageRow, error) {
	return s.Control.Usage.List(ctx, control.UsageQuery{Tenant: sc.connFilter(), Since: sc.since, Until: sc.until})
}
