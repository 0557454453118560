package route

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
)

// bootWait is how long Open waits for stored stacks to compile. After that, a connection
// waits for its own.
const bootWait = time.Second

// loaders are the goroutines that compile stored stacks, at the boot and after another
// node's change, so that a slow one holds up no other tenant.
type loaders struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (l *loaders) start() { l.ctx, l.cancel = context.WithCancel(context.Background()) }

func (l *loaders) stop() {
	l.cancel()
	l.running.Wait()
}

func (r *Router) load(uncompiled map[string][]*store.Deployment) {
	for tenant, deployments := range uncompiled {
		r.loaders.running.Go(func() { r.loadTenant(r.loaders.ctx, tenant, deployments) })
	}
}

// loadTenant makes stacks active together, as they were pushed.
func (r *Router) loadTenant(ctx context.Context, tenant string, deployments []*store.Deployment) {
	c, err := r.compiler(ctx, tenant)
	if err != nil {
		return
	}
	defer c.close()
	loaded := map[*store.Deployment]*txcl.Stack{}
	for _, d := range deployments {
		if r.table.Load().loading.Get(Target{d.Tenant, d.Name}) == d {
			loaded[d] = r.compileStored(d, c.Options)
		}
	}
	c.turn.leave()
	if ctx.Err() == nil {
		r.amend(func(t *table) {
			for d, stack := range loaded {
				if target := (Target{d.Tenant, d.Name}); t.loading.Get(target) == d {
					t.deploy(target, stack)
				}
			}
		})
	}
}

// publish makes stacks active that are being loaded.
func (r *Router) publish(compiled map[Target]*txcl.Stack) {
	if len(compiled) == 0 {
		return
	}
	r.amend(func(t *table) {
		for target, stack := range compiled {
			if d := t.loading.Get(target); d != nil && d.Digest == stack.Digest {
				t.deploy(target, stack)
			}
		}
	})
}

// amend swaps in a table that differs only in what the store does not hold.
func (r *Router) amend(change func(*table)) {
	r.refreshMu.Lock()
	defer r.refreshMu.Unlock()
	old := r.table.Load()
	next := old.fork(old.position)
	change(next)
	r.table.Store(next)
	close(old.replaced)
}

// compileStored holds a stack to no weight, since it has been accepted once. It returns nil
// for one that does not compile, which must not keep the others from being served.
func (r *Router) compileStored(d *store.Deployment, options txcl.Options) *txcl.Stack {
	options.Stored = true
	stack, diagnostics := sourceOf(d.Name, d.Files).compile(options)
	if stack == nil && r.loaders.ctx.Err() == nil {
		r.logger.Error("a stored stack does not compile and is not served",
			zap.String("tenant", d.Tenant), zap.String("stack", d.Name), zap.Error(&RulesError{diagnostics}))
	}
	return stack
}

func (r *Router) awaitBoot(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, bootWait)
	defer cancel()
	for t := r.table.Load(); t.loading.Len() > 0; t = r.table.Load() {
		select {
		case <-t.replaced:
		case <-ctx.Done():
			return
		}
	}
}

// awaitStack returns a table in which a stack is no longer being loaded for the first time,
// unless that takes longer than a timeout that is not zero.
func (r *Router) awaitStack(ctx context.Context, t *table, target Target, timeout time.Duration) (*table, error) {
	var expired <-chan time.Time
	for ; t.loading.Get(target) != nil && t.stacks.Get(target) == nil; t = r.table.Load() {
		if expired == nil && timeout > 0 {
			expired = time.After(timeout)
		}
		select {
		case <-t.replaced:
		case <-expired:
			return nil, fmt.Errorf("%w: the stack is still being compiled", ErrTimeout)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return t, nil
}
