package route

import (
	"context"
	"math"
	"slices"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl"
)

// compiler is one tenant's right to compile. It takes turns, as the tenant's runs do.
type compiler struct {
	txcl.Options
	router *Router
	tenant string
	shares *shares
	turn   turn
}

// compiler waits until no other compile of the tenant's is under way. The caller must close it.
func (r *Router) compiler(ctx context.Context, tenant string) (*compiler, error) {
	c := &compiler{router: r, tenant: tenant, shares: r.sharesOf(tenant)}
	select {
	case c.shares.compiling <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.turn.gate = c.shares.turns
	c.Options = txcl.Options{Handlers: r.options.Handlers, Pause: func() error { return c.pause(ctx) }}
	return c, nil
}

func (c *compiler) close() { <-c.shares.compiling }

func (c *compiler) pause(ctx context.Context) error {
	if c.turn.due(envelope.Now()) {
		c.turn.take(false)
	}
	return ctx.Err()
}

// admit compiles stacks that are to be active, unless they weigh too much.
func (c *compiler) admit(ctx context.Context, sources []Source) ([]*txcl.Stack, []Diagnostic, error) {
	defer c.turn.leave()
	if err := c.weigh(sources); err != nil {
		c.router.options.Errors.Add(errlog.Report{Tenant: c.tenant, Kind: errlog.Compile, Cause: "rules were refused, because they weigh too much", Detail: err.Error()})
		return nil, nil, err
	}
	stacks, diagnostics := compileAll(sources, c.Options)
	switch {
	case ctx.Err() != nil:
		return nil, nil, ctx.Err()
	case slices.Contains(stacks, nil):
		return nil, nil, &RulesError{diagnostics}
	}
	return stacks, diagnostics, nil
}

// weigh refuses what is too much for one push, or would grow a tenant past its cap.
func (c *compiler) weigh(sources []Source) error {
	t, most := c.router.table.Load(), c.router.options.MaxRuleBytes
	perPush, room := max(most, DefaultMaxRuleBytes), int64(math.MaxInt64)
	if most > 0 {
		room = max(most-t.weights.Get(c.tenant), 0)
		for _, source := range sources {
			room += t.weight(Target{c.tenant, source.Name})
		}
	}
	left := perPush
	for _, source := range sources {
		counts := source.Name != txcl.BootStack
		limit := left
		if counts {
			limit = min(left, room)
		}
		weight, culprit := txcl.Weigh(source.files(), limit, c.Options)
		switch {
		case counts && weight > room:
			return refuse(ErrConflict, "with %s/%s, the tenant's active rules would weigh more than --max-rule-bytes-per-tenant of %d: "+
				"deactivate a stack first, or use fewer rules, or regexes with smaller classes and repeat counts", source.Name, culprit, most)
		case culprit != "":
			return &RulesError{[]Diagnostic{tooHeavy(source.Name, culprit, perPush)}}
		case counts:
			room -= weight
		}
		left -= weight
	}
	return nil
}
