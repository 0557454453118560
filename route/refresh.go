package route

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
)

// refreshTimeout bounds one reading of the store's changes.
const refreshTimeout = time.Minute

// update commits a change and makes it live. Compiled holds the stacks that it activates.
func (r *Router) update(ctx context.Context, compiled map[Target]*txcl.Stack, change func(*store.Tx) error) error {
	return r.follows(ctx, compiled, r.store.Update(ctx, change))
}

// updateUrgently is update for a change that must be possible on a full disk.
func (r *Router) updateUrgently(ctx context.Context, change func(*store.Tx) error) error {
	return r.follows(ctx, nil, r.store.UpdateUrgently(ctx, change))
}

// follows makes a change live, unless its commit has failed.
func (r *Router) follows(ctx context.Context, compiled map[Target]*txcl.Stack, commit error) error {
	if commit != nil {
		return commit
	}
	// What is committed must go live even if the caller has left.
	if err := r.refresh(context.WithoutCancel(ctx), compiled); err != nil {
		r.logger.Warn("a stored change is not live yet", zap.Error(err))
		return refuse(ErrUnavailable, "the change is stored, but this node could not read it back: it goes live once the store can be read")
	}
	r.publish(compiled) // if another refresh came first, and left them to a loader
	return nil
}

// refresh swaps in a table with whatever the store has that this one lacks.
func (r *Router) refresh(ctx context.Context, compiled map[Target]*txcl.Stack) error {
	r.refreshMu.Lock()
	defer r.refreshMu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	old, asked := r.table.Load(), time.Now()
	changes, err := r.store.Changes(ctx, old.position)
	if err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	if changes.Position != old.position {
		next, uncompiled := r.apply(old, changes, compiled)
		r.table.Store(next)
		close(old.replaced)
		r.load(uncompiled)
	}
	r.current.Store(&asked)
	return nil
}

// apply returns the next table, and by tenant the stacks that it is still loading. Until
// then their earlier versions serve.
func (r *Router) apply(old *table, changes store.Changes, compiled map[Target]*txcl.Stack) (*table, map[string][]*store.Deployment) {
	base := old
	if changes.Whole {
		base = &table{serial: old.serial, exposed: old.exposed}
	}
	next := base.fork(changes.Position)
	for _, removal := range changes.Removals {
		r.remove(next, removal)
	}
	for _, t := range changes.Tenants {
		before := next.tenants.Get(t.Slug)
		if changes.Whole {
			before = old.tenants.Get(t.Slug)
		}
		next.tenants.Set(t.Slug, r.newTenant(Tenant(t), before))
		if r.options.OnTenant != nil {
			r.options.OnTenant(t.Slug)
		}
	}
	for _, h := range changes.Hostnames {
		next.bind(h)
	}
	uncompiled := map[string][]*store.Deployment{}
	for _, d := range changes.Stacks {
		target := Target{d.Tenant, d.Name}
		stack := cmp.Or(compiled[target], next.stacks.Get(target))
		if changes.Whole {
			stack = cmp.Or(stack, old.stacks.Get(target))
		}
		switch {
		case !d.Active:
			next.deploy(target, nil)
		case stack != nil && stack.Digest == d.Digest:
			next.deploy(target, stack)
		case target == bootTarget: // which no connection may pass by
			next.deploy(target, r.compileStored(&d, txcl.Options{Handlers: r.options.Handlers}))
		default:
			next.deploy(target, stack)
			next.loading.Set(target, &d)
			uncompiled[d.Tenant] = append(uncompiled[d.Tenant], &d)
		}
	}
	return next, uncompiled
}

func (r *Router) remove(t *table, gone store.Removal) {
	switch gone.Kind {
	case store.RemovedStack:
		t.deploy(Target{gone.Tenant, gone.Name}, nil)
		t.inactive.Delete(Target{gone.Tenant, gone.Name})
	case store.RemovedHostname:
		t.bind(store.Hostname{Name: gone.Name, Tenant: gone.Tenant})
	case store.RemovedTenant:
		t.tenants.Delete(gone.Tenant)
		r.options.Errors.Forget(gone.Tenant)
		r.ops.Redial()
	}
}
