package route

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/oracle/internal/store"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
)

// refreshTimeout bounds one reading of the store's changes.
const refreshTimeout = time.Minute

// update commits a change and makes it live. Compiled holds stacks that the
// caller has compiled already.
func (r *Router) update(ctx context.Context, compiled map[Target]*txcl.Stack, change func(*store.Tx) error) error {
	if err := r.store.Update(ctx, change); err != nil {
		return err
	}
	// What is committed must go live even if the caller has left.
	if err := r.refresh(context.WithoutCancel(ctx), compiled); err != nil {
		r.logger.Warn("a stored change is not live yet", zap.Error(err))
		return refuse(ErrUnavailable, "the change is stored, but this node could not read it back: it goes live once the store can be read")
	}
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
		r.table.Store(r.apply(old, changes, compiled))
		close(old.replaced)
	}
	r.current.Store(&asked)
	return nil
}

func (r *Router) apply(old *table, changes store.Changes, compiled map[Target]*txcl.Stack) *table {
	base := old
	if changes.Whole {
		base = &table{serial: old.serial}
	}
	next := base.fork(changes.Position)
	for _, t := range changes.Tenants {
		next.tenants.Set(t.Slug, newTenant(Tenant(t), old.tenants.Get(t.Slug)))
	}
	for _, h := range changes.Hostnames {
		next.bind(h)
	}
	for _, d := range changes.Stacks {
		target := Target{d.Tenant, d.Name}
		next.deploy(target, r.load(d, cmp.Or(compiled[target], old.stacks.Get(target))))
	}
	return next
}

// load returns the stack to serve for a deployment, or nil for none. It spares
// compiling if compiled has the same rules.
func (r *Router) load(d store.Deployment, compiled *txcl.Stack) *txcl.Stack {
	if !d.Active {
		return nil
	}
	if compiled != nil && compiled.Digest == d.Digest {
		return compiled
	}
	stack, diagnostics := sourceOf(d.Name, d.Files).compile(r.options.Handlers)
	if stack == nil {
		// One stack must not keep the others from being served.
		r.logger.Error("a stored stack does not compile and is not served",
			zap.String("tenant", d.Tenant), zap.String("stack", d.Name), zap.Error(&RulesError{diagnostics}))
	}
	return stack
}
