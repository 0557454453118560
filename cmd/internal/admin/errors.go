package admin

import (
	"context"

	"github.com/txco/txco/route/errlog"
)

var listErrors = define("GET", "/v1/errors", tenantsToo, (*server).errors)

// Errors lists the tenant's recent errors. For an operator who names no tenant, it
// lists them all.
func (c *Client) Errors(ctx context.Context) ([]errlog.Entry, error) {
	return call(ctx, c, listErrors, scope{}, none{})
}

func (s *server) errors(ctx context.Context, sc scope, _ none) ([]errlog.Entry, error) {
	tenant := sc.connFilter()
	entries := s.Errors.Matching(tenant, sc.only)
	if len(entries) == 0 && tenant != "" { // the slug may be mistyped
		if err := s.Control.Tenants.Require(ctx, tenant); err != nil {
			return nil, err
		}
	}
	return entries, nil
}
