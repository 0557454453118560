package admin

import (
	"cmp"
	"context"

	"go.uber.org/zap"
)

var (
	prune        = define("POST", "/v1/stacks/prune", tenantsToo, (*server).prune)
	deleteStack  = define("POST", "/v1/stacks/delete", tenantsToo, (*server).deleteStack)
	deleteTenant = define("POST", "/v1/tenants/delete", operatorOnly, (*server).deleteTenant)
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
	return Pruned{deleted}, s.logged(err, "versions pruned", sc, zap.Int("deleted", deleted))
}

func (s *server) deleteStack(ctx context.Context, sc scope, _ none) (none, error) {
	err := s.Control.Stacks.Delete(ctx, sc.target())
	return none{}, s.logged(err, "stack deleted", sc)
}

func (s *server) deleteTenant(ctx context.Context, sc scope, _ none) (none, error) {
	err := s.Control.Tenants.Delete(ctx, sc.tenant)
	return none{}, s.logged(err, "tenant deleted", sc)
}
