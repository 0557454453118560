package admin

import (
	"cmp"
	"context"

	"go.uber.org/zap"
)

var (
	prune        = operation[pruneRequest, Pruned]{"POST", "/v1/stacks/prune", tenantsToo}
	deleteStack  = operation[none, none]{"POST", "/v1/stacks/delete", tenantsToo}
	deleteTenant = operation[none, none]{"POST", "/v1/tenants/delete", operatorOnly}
)

type pruneRequest struct {
	Keep int `json:"keep,omitempty"`
}

// Pruned is what pruning did.
type Pruned struct {
	Deleted int `json:"deleted"`
}

// Prune deletes the versions of a stack, or with "" of every stack, except for the current
// one and the newest keep.
func (c *Client) Prune(ctx context.Context, stack string, keep int) (Pruned, error) {
	return call(ctx, c, prune, scope{stack: stack}, pruneRequest{keep})
}

// DeleteStack deletes a stack and its versions.
func (c *Client) DeleteStack(ctx context.Context, stack string) error {
	_, err := call(ctx, c, deleteStack, scope{stack: stack}, none{})
	return err
}

// DeleteTenant deletes the client's tenant.
func (c *Client) DeleteTenant(ctx context.Context) error {
	_, err := call(ctx, c, deleteTenant, scope{}, none{})
	return err
}

func (s *server) prune(ctx context.Context, sc scope, req pruneRequest) (Pruned, error) {
	deleted, err := s.Control.Stacks.Prune(ctx, sc.target(), cmp.Or(req.Keep, 1))
	if err == nil {
		s.logChange("versions pruned", sc, zap.Int("deleted", deleted))
	}
	return Pruned{deleted}, err
}

func (s *server) deleteStack(ctx context.Context, sc scope, _ none) (none, error) {
	err := s.Control.Stacks.Delete(ctx, sc.target())
	if err == nil {
		s.logChange("stack deleted", sc)
	}
	return none{}, err
}

func (s *server) deleteTenant(ctx context.Context, sc scope, _ none) (none, error) {
	err := s.Control.Tenants.Delete(ctx, sc.tenant)
	if err == nil {
		s.logChange("tenant deleted", sc)
	}
	return none{}, err
}
