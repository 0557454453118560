package table

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/lang"
)

// startWait is how long Start waits for stored stacks to compile. After that, each connection
// waits for its own stack.
const startWait = time.Second

// Compiler is one tenant's right to compile, which one goroutine has at a time.
type Compiler struct {
	shares   *Shares
	handlers []string
}

// Compiler waits for the tenant's right to compile. The caller must Close it.
func (l *Live) Compiler(ctx context.Context, tenant string) (Compiler, error) {
	c := Compiler{l.Shares(tenant), l.options.Handlers}
	select {
	case c.shares.compiling <- struct{}{}:
		return c, nil
	case <-ctx.Done():
		return Compiler{}, ctx.Err()
	}
}

// Close gives up the right.
func (c Compiler) Close() { <-c.shares.compiling }

// Run calls compile, which must wait for nothing. The Options that it is given make it take turns
// at the processors, as the tenant's runs do, and stop it when ctx ends.
func (c Compiler) Run(ctx context.Context, compile func(txcl.Options)) {
	gate := c.shares.Turns
	gate.Enter()
	defer gate.Leave()
	counted := time.Now()
	compile(txcl.Options{Handlers: c.handlers, Pause: func() error {
		gate.Spend(time.Since(counted))
		if gate.Due() {
			gate.Leave()
			gate.Enter()
		}
		counted = time.Now()
		return ctx.Err()
	}})
	gate.Spend(time.Since(counted))
}

// load compiles a tenant's stored stacks and makes them active together, as they were pushed.
// Each tenant's are compiled by a goroutine of their own, so that a slow stack holds up no other tenant.
func (l *Live) load(tenant string, deployments []*store.Deployment) {
	c, err := l.Compiler(l.open, tenant)
	if err != nil {
		return
	}
	defer c.Close()
	loaded := map[*store.Deployment]*txcl.Stack{}
	c.Run(l.open, func(options txcl.Options) {
		for _, d := range deployments {
			if l.Load().awaits(d) {
				loaded[d] = l.compileStored(d, options)
			}
		}
	})
	if l.open.Err() != nil {
		return
	}
	l.Amend(func(t *Table) {
		for d, stack := range loaded {
			if t.awaits(d) {
				t.deploy(Target{d.Tenant, d.Name}, stack, d.Version)
			}
		}
	})
}

// awaits reports whether d is still to become active, and no later change has overtaken it.
func (t *Table) awaits(d *store.Deployment) bool { return t.loading.Get(Target{d.Tenant, d.Name}) == d }

// compileStored compiles a stack whatever it weighs, since a push has accepted it once. It returns
// nil for one that does not compile, which must not keep the others from being served.
func (l *Live) compileStored(d *store.Deployment, options txcl.Options) *txcl.Stack {
	options.Stored = true
	stacks, diagnostics := lang.Compile([]lang.Source{{Name: d.Name, Files: d.Files}}, options)
	if stacks[0] == nil && l.open.Err() == nil {
		l.options.Logger.Error("a stored stack does not compile and is not served",
			zap.String("tenant", d.Tenant), zap.String("stack", d.Name), zap.Error(&lang.RulesError{Diagnostics: diagnostics}))
	}
	return stacks[0]
}

func (l *Live) awaitLoaded(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	for t := l.Load(); t.loading.Len() > 0; t = l.Load() {
		select {
		case <-t.Replaced:
		case <-ctx.Done():
			return
		}
	}
}

// Pending reports whether a stack is being compiled, with no earlier version to serve meanwhile.
func (t *Table) Pending(target Target) bool {
	return t.loading.Get(target) != nil && t.Active.Get(target) == nil
}
