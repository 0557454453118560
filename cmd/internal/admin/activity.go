package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/txco/txco/route"
)

var getActivity = define("GET", "/v1/activity", tenantsToo, (*server).activity)

// Activity is what a node has done since Started. Two of them give rates, if Started is the same in both.
type Activity struct {
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	// Tenant is whose stacks these are, or AllTenants.
	Tenant string          `json:"tenant"`
	Stacks []StackActivity `json:"stacks"`
}

// StackActivity counts the work of the connections that were routed to a stack. Errors that belong to
// no stack are under an empty Stack, and those of clients with no route under an empty Tenant too.
type StackActivity struct {
	Tenant   string `json:"tenant"`
	Stack    string `json:"stack"`
	Messages int64  `json:"messages"`
	BytesIn  int64  `json:"bytes_in"`
	BytesOut int64  `json:"bytes_out"`
	Errors   int64  `json:"errors"`
	Conns    int    `json:"conns"` // open now
}

// Activity returns the counts of the tenant's stacks. For an operator who names no tenant, it returns everyone's.
func (c *Client) Activity(ctx context.Context) (Activity, error) {
	return call(ctx, c, getActivity, scope{}, none{})
}

func (s *server) activity(ctx context.Context, sc scope, _ none) (Activity, error) {
	tenant := sc.connFilter()
	traffic, failures := s.Control.Router.Traffic(tenant), s.Errors.StackTotals(tenant)
	activity := Activity{Time: time.Now().UTC(), Started: s.Node.Started, Tenant: cmp.Or(tenant, AllTenants), Stacks: []StackActivity{}}
	for slug, stacks := range failures {
		for stack := range stacks {
			target := route.Target{Tenant: slug, Stack: stack}
			if traffic[target] == nil {
				traffic[target] = new(route.Traffic)
			}
		}
	}
	if len(traffic) == 0 && tenant != "" { // the slug may be mistyped
		if err := s.Control.Tenants.Require(ctx, tenant); err != nil {
			return Activity{}, err
		}
	}
	for target, t := range traffic {
		activity.Stacks = append(activity.Stacks, StackActivity{
			Tenant: target.Tenant, Stack: target.Stack, Conns: int(t.Conns.Load()), Errors: failures[target.Tenant][target.Stack],
			Messages: t.Messages.Load(), BytesIn: t.BytesIn.Load(), BytesOut: t.BytesOut.Load(),
		})
	}
	slices.SortFunc(activity.Stacks, func(a, b StackActivity) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Stack, b.Stack))
	})
	return activity, nil
}
