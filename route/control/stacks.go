package control

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/lang"
)

// Stacks deploys rules, and keeps their versions.
type Stacks struct {
	state
	maxWeight int64 // of each tenant's active stacks; 0 is no cap
	errors    *errlog.Log
	keepSinks bool // see KeepingSinks
}

// Stack is a stack that has been pushed.
type Stack = store.Stack

// Version is one entry in a stack's history.
type Version = store.Version

// stored returns the Target under which a stack is stored.
func stored(tenant, stack string) route.Target {
	return route.Target{Tenant: table.Owner(tenant, stack), Stack: stack}
}

// Activate opens a stack to connections at the given version, or with version 0
// at its current one.
func (s Stacks) Activate(ctx context.Context, t route.Target, version int) (Stack, error) {
	owned := stored(t.Tenant, t.Stack)
	c, err := s.table.Compiler(ctx, owned.Tenant)
	if err != nil {
		return Stack{}, err
	}
	defer c.Close()
	source, err := s.Pull(ctx, t, version)
	if err != nil {
		return Stack{}, err
	}
	stacks, _, err := s.compile(ctx, c, owned.Tenant, []lang.Source{source})
	if err != nil {
		return Stack{}, err
	}
	var stack Stack
	activate := func(tx *store.Tx) (err error) {
		stack, err = setActive(ctx, tx, t, true, version)
		if err != nil {
			return err
		}
		return s.declareSinks(ctx, tx, owned, stacks[0].Sinks)
	}
	err = onceCaughtUp(ctx, func() error { return s.update(ctx, map[route.Target]*txcl.Stack{owned: stacks[0]}, activate) })
	return stack, err
}

// Deactivate closes a stack to new connections. Open ones close at their next event.
func (s Stacks) Deactivate(ctx context.Context, t route.Target) (stack Stack, err error) {
	err = s.updateUrgently(ctx, func(tx *store.Tx) (err error) {
		stack, err = setActive(ctx, tx, t, false, 0)
		return err
	})
	return stack, err
}

func setActive(ctx context.Context, tx *store.Tx, t route.Target, active bool, number int) (Stack, error) {
	stack, err := findStack(ctx, tx.Reader, t)
	if err != nil {
		return stack, err
	}
	if number != 0 {
		version, err := findVersion(ctx, tx.Reader, stack, number)
		if err != nil {
			return stack, err
		}
		stack.Version, stack.Rules, stack.Sinks = version.Number, version.Rules, version.Sinks
	}
	stack.Active, stack.Updated = active, time.Now().UTC().Truncate(time.Millisecond) // as it is stored
	return stack, tx.SaveStack(ctx, stack)
}

// stacksOf returns one stack, or with no Stack all the tenant's.
func stacksOf(ctx context.Context, db store.Reader, t route.Target) ([]Stack, error) {
	if t.Stack != "" {
		stack, err := findStack(ctx, db, t)
		return []Stack{stack}, err
	}
	if err := requireTenant(ctx, db, t.Tenant); err != nil {
		return nil, err
	}
	return db.Stacks(ctx, t.Tenant)
}

func findStack(ctx context.Context, db store.Reader, t route.Target) (Stack, error) {
	stack, err := db.Stack(ctx, table.Owner(t.Tenant, t.Stack), t.Stack)
	if errors.Is(err, store.ErrNotFound) {
		err = refuse(ErrNotFound, "tenant %.80q has no stack %.140q; txco status shows what has been pushed", t.Tenant, t.Stack)
	}
	return stack, err
}

func findVersion(ctx context.Context, db store.Reader, stack Stack, number int) (Version, error) {
	v, err := db.Version(ctx, stack.Tenant, stack.Name, number)
	if errors.Is(err, store.ErrNotFound) {
		err = refuse(ErrNotFound, "stack %s has no version %d; txco versions %[1]s shows those it has", stack.Name, number)
	}
	return v, err
}

// List returns a tenant's stacks, or with no tenant everyone's and the boot stack.
func (s Stacks) List(ctx context.Context, tenant string) ([]Stack, error) {
	return listOf(ctx, s.store, tenant, s.store.Stacks)
}

// Versions returns a stack's history, oldest first.
func (s Stacks) Versions(ctx context.Context, t route.Target) ([]Version, error) {
	stack, err := findStack(ctx, s.store.Reader, t)
	if err != nil {
		return nil, err
	}
	versions, err := s.store.Versions(ctx, stack.Tenant, stack.Name)
	for i := range versions {
		versions[i].Current = versions[i].Number == stack.Version
	}
	return versions, err
}

// Pull returns a stack's files as they were pushed: those of the given version,
// or with version 0 of its current one.
func (s Stacks) Pull(ctx context.Context, t route.Target, version int) (lang.Source, error) {
	stack, err := findStack(ctx, s.store.Reader, t)
	if err != nil {
		return lang.Source{}, err
	}
	v, err := findVersion(ctx, s.store.Reader, stack, cmp.Or(version, stack.Version))
	if err != nil {
		return lang.Source{}, err
	}
	files, err := s.store.Files(ctx, stack.Tenant, stack.Name, v.Number)
	return lang.Source{Name: stack.Name, Files: files}, err
}

// Delete removes a stack, its versions, its sinks and its own secrets. Its kv, streams and hostnames stay.
func (s Stacks) Delete(ctx context.Context, t route.Target) error {
	remove := func(tx *store.Tx) error {
		stack, err := findStack(ctx, tx.Reader, t)
		if err != nil {
			return err
		}
		if err := s.declareSinks(ctx, tx, stored(t.Tenant, t.Stack), nil); err != nil {
			return err
		}
		return tx.RemoveStack(ctx, stack.Tenant, stack.Name)
	}
	return onceCaughtUp(ctx, func() error { return s.updateUrgently(ctx, remove) })
}

// Prune deletes the versions of a stack, or with no Stack of all the tenant's, except for
// the current one and the newest keep. It returns how many it deleted.
func (s Stacks) Prune(ctx context.Context, t route.Target, keep int) (deleted int, _ error) {
	if keep < 1 {
		return 0, refuse(ErrInvalid, "keep 1 version or more, so that no number is used twice")
	}
	err := s.updateUrgently(ctx, func(tx *store.Tx) error {
		stacks, err := stacksOf(ctx, tx.Reader, t)
		if err != nil {
			return err
		}
		deleted = 0 // on a full disk, this is the second try
		for _, stack := range stacks {
			n, err := tx.PruneVersions(ctx, stack, keep)
			if err != nil {
				return err
			}
			deleted += n
		}
		return nil
	})
	return deleted, err
}
