package route

import (
	"context"

	"github.com/txco/txco/route/internal/store"
)

// Cleanup deletes from a Router's store. It is safe for concurrent use.
type Cleanup struct{ router *Router }

// NewCleanup returns the Cleanup of r.
func NewCleanup(r *Router) *Cleanup { return &Cleanup{r} }

// DeleteStack removes a stack, its versions and its own secrets. Its kv and hostnames stay.
func (c *Cleanup) DeleteStack(ctx context.Context, t Target) error {
	return c.router.updateUrgently(ctx, func(tx *store.Tx) error {
		s, err := findStack(ctx, tx.Reader, t)
		if err != nil {
			return err
		}
		return tx.RemoveStack(ctx, s.Tenant, s.Name)
	})
}

// Prune deletes the versions of a stack, or with no Stack of all the tenant's, except for
// the current one and the newest keep. It returns how many it deleted.
func (c *Cleanup) Prune(ctx context.Context, t Target, keep int) (deleted int, _ error) {
	if keep < 1 {
		return 0, refuse(ErrInvalid, "keep 1 version or more, so that no number is used twice")
	}
	err := c.router.updateUrgently(ctx, func(tx *store.Tx) error {
		stacks, err := stacksOf(ctx, tx.Reader, t)
		deleted = 0
		for i := 0; i < len(stacks) && err == nil; i++ {
			var n int
			n, err = tx.PruneVersions(ctx, stacks[i], keep)
			deleted += n
		}
		return err
	})
	return deleted, err
}

// DeleteTenant removes a tenant and all that it has, except for its usage totals.
func (c *Cleanup) DeleteTenant(ctx context.Context, slug string) error {
	if slug == DefaultTenant {
		return refuse(ErrInvalid, "the tenant %s cannot be deleted; suspend it, or delete its stacks", slug)
	}
	return c.router.updateUrgently(ctx, func(tx *store.Tx) error {
		if err := requireTenant(ctx, tx.Reader, slug); err != nil {
			return err
		}
		return tx.RemoveTenant(ctx, slug)
	})
}
