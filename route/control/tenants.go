package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/table"
)

// Tenants creates tenants and sets their terms.
type Tenants struct{ state }

// Tenant is an owner of stacks, and the terms on which its events are admitted.
type Tenant = store.Tenant

var reasonPattern = regexp.MustCompile(`^[ -~]{0,128}$`)

// isRate reports whether n can limit a rate, which NaN and infinity cannot.
func isRate(n float64) bool { return n >= 0 && n <= math.MaxInt32 }

func checkTerms(t Tenant) error {
	switch {
	case t.Status != 0 && (t.Status < 400 || t.Status > 599):
		return refuse(ErrInvalid, "the status must be from 400 to 599, not %d", t.Status)
	case !reasonPattern.MatchString(t.Reason):
		return refuse(ErrInvalid, "the reason must be up to 128 printable ASCII characters, such as payment_required")
	case !isRate(t.Rate) || !isRate(t.ConnRate) || t.Burst < 0 || t.MaxConns < 0:
		return refuse(ErrInvalid, "a limit must be a positive number, or 0 for none")
	}
	return nil
}

// Create adds a tenant, with no limits.
func (s Tenants) Create(ctx context.Context, slug string) error {
	if err := table.CheckSlug(slug); err != nil {
		return invalid(err)
	}
	// An earlier tenant of this name may have left more keys than one transaction should delete.
	if err := s.store.PurgeKeys(ctx); err != nil {
		return err
	}
	if err := s.totals.Flush(ctx); err != nil { // so that all of that tenant's usage is set apart
		return err
	}
	return s.wipe(ctx, slug, s.store.Update, func(tx *store.Tx) error {
		if err := requireTenant(ctx, tx.Reader, slug); !errors.Is(err, ErrNotFound) {
			return cmp.Or(err, refuse(ErrConflict, "tenant %s exists already", slug))
		}
		// Writes that were under way when an earlier tenant of this name was deleted may have left keys.
		if err := tx.RemoveKeys(ctx, slug); err != nil {
			return err
		}
		if err := tx.RemoveTenant(ctx, slug); err != nil {
			return err
		}
		if err := tx.RetireUsage(ctx, slug); err != nil {
			return err
		}
		return tx.SaveTenant(ctx, Tenant{Slug: slug})
	})
}

// Update changes a tenant's terms, from its next event on, and returns them.
// Its slug cannot be changed.
func (s Tenants) Update(ctx context.Context, slug string, change func(*Tenant)) (t Tenant, _ error) {
	err := s.updateUrgently(ctx, func(tx *store.Tx) (err error) {
		t, err = findTenant(ctx, tx.Reader, slug)
		if err != nil {
			return err
		}
		change(&t)
		t.Slug = slug
		if err := checkTerms(t); err != nil {
			return err
		}
		return tx.SaveTenant(ctx, t)
	})
	return t, err
}

// Delete removes a tenant and all that it has, except for its usage totals.
func (s Tenants) Delete(ctx context.Context, slug string) error {
	if slug == route.DefaultTenant {
		return refuse(ErrInvalid, "the tenant %s cannot be deleted; suspend it, or delete its stacks", slug)
	}
	err := s.wipe(ctx, slug, s.store.UpdateUrgently, func(tx *store.Tx) error {
		if err := requireTenant(ctx, tx.Reader, slug); err != nil {
			return err
		}
		return tx.RemoveTenant(ctx, slug)
	})
	if err != nil {
		return err
	}
	if err := s.store.PurgeKeys(ctx); err != nil {
		return fmt.Errorf("the tenant is deleted, but some of its keys stay on disk until the next start: %w", err)
	}
	return nil
}

// wipe commits, through update, a change that removes all of a tenant's data. The journal then
// drops what it has of that tenant in memory.
func (s Tenants) wipe(ctx context.Context, slug string, update func(context.Context, func(*store.Tx) error) error, change func(*store.Tx) error) error {
	if err := s.journal.RemoveTenant(ctx, slug, func() error { return update(ctx, change) }); err != nil {
		return err
	}
	return s.serve(ctx, nil)
}

// List lists every tenant.
func (s Tenants) List(ctx context.Context) ([]Tenant, error) { return s.store.Tenants(ctx) }

// Require returns an ErrNotFound unless the store has the tenant.
func (s Tenants) Require(ctx context.Context, slug string) error {
	return requireTenant(ctx, s.store.Reader, slug)
}

// Terms returns the terms on which this node admits a tenant's events now, with
// Options.MaxConnsPerTenant where that applies. For no such tenant it is zero.
func (s Tenants) Terms(slug string) Tenant {
	if t := s.table.Load().Tenants.Get(slug); t != nil {
		return t.Tenant
	}
	return Tenant{}
}

// Lifetime returns a context that ends when a tenant is deleted, or nil if this node knows no such tenant.
func (s Tenants) Lifetime(slug string) context.Context {
	if t := s.table.Load().Tenants.Get(slug); t != nil {
		return t.Lifetime
	}
	return nil
}

// Hold returns a Hold on a tenant's memory, for a request that is made in its name.
func (s Tenants) Hold(slug string) *held.Hold { return s.table.Shares(slug).Memory.Hold() }

func findTenant(ctx context.Context, db store.Reader, slug string) (Tenant, error) {
	t, err := db.Tenant(ctx, slug)
	if errors.Is(err, store.ErrNotFound) {
		err = errNoTenant(slug)
	}
	return t, err
}

func errNoTenant(slug string) error {
	return refuse(ErrNotFound, "there is no tenant %.80q; txco tenant list shows those there are", slug)
}

func requireTenant(ctx context.Context, db store.Reader, slug string) error {
	_, err := findTenant(ctx, db, slug)
	return err
}
