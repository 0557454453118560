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
}

// Stack is a stack that has been pushed.
type Stack struct {
	// Tenant is empty for the boot stack.
	Tenant  string    `json:"tenant"`
	Name    string    `json:"name"`
	Version int       `json:"version"`
	Active  bool      `json:"active"`
	Rules   int       `json:"rules"`
	Updated time.Time `json:"updated"`
}

func stackOf(row store.Stack) Stack {
	return Stack{row.Tenant, row.Name, row.Version, row.Active, row.Rules, time.UnixMilli(row.Updated).UTC()}
}

// stored returns the Target under which a stack is stored.
func stored(tenant, stack string) route.Target {
	return route.Target{Tenant: table.Owner(tenant, stack), Stack: stack}
}

// Version is one entry in a stack's history.
type Version struct {
	Number  int       `json:"number"`
	Digest  string    `json:"digest"`
	Rules   int       `json:"rules"`
	Created time.Time `json:"created"`
	Current bool      `json:"current"`
	// Bytes is the size of its files as they are stored.
	Bytes int64 `json:"-"`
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
	var row store.Stack
	err = s.update(ctx, map[route.Target]*txcl.Stack{owned: stacks[0]}, func(tx *store.Tx) (err error) {
		row, err = setActive(ctx, tx, t, true, version)
		return err
	})
	return stackOf(row), err
}

// Deactivate closes a stack to new connections. Open ones close at their next event.
func (s Stacks) Deactivate(ctx context.Context, t route.Target) (Stack, error) {
	var row store.Stack
	err := s.updateUrgently(ctx, func(tx *store.Tx) (err error) {
		row, err = setActive(ctx, tx, t, false, 0)
		return err
	})
	return stackOf(row), err
}

func setActive(ctx context.Context, tx *store.Tx, t route.Target, active bool, number int) (store.Stack, error) {
	row, err := findStack(ctx, tx.Reader, t)
	if err != nil {
		return row, err
	}
	if number != 0 {
		version, err := findVersion(ctx, tx.Reader, row, number)
		if err != nil {
			return row, err
		}
		row.Version, row.Rules = version.Number, version.Rules
	}
	row.Active, row.Updated = active, time.Now().UnixMilli()
	return row, tx.SaveStack(ctx, row)
}

// stacksOf returns one stack, or with no Stack all the tenant's.
func stacksOf(ctx context.Context, db store.Reader, t route.Target) ([]store.Stack, error) {
	if t.Stack != "" {
		row, err := findStack(ctx, db, t)
		return []store.Stack{row}, err
	}
	if err := requireTenant(ctx, db, t.Tenant); err != nil {
		return nil, err
	}
	return db.Stacks(ctx, t.Tenant)
}

func findStack(ctx context.Context, db store.Reader, t route.Target) (store.Stack, error) {
	row, err := db.Stack(ctx, table.Owner(t.Tenant, t.Stack), t.Stack)
	if errors.Is(err, store.ErrNotFound) {
		err = refuse(ErrNotFound, "tenant %.80q has no stack %.140q; txco status shows what has been pushed", t.Tenant, t.Stack)
	}
	return row, err
}

func findVersion(ctx context.Context, db store.Reader, row store.Stack, number int) (store.Version, error) {
	v, err := db.Version(ctx, row.Tenant, row.Name, number)
	if errors.Is(err, store.ErrNotFound) {
		err = refuse(ErrNotFound, "stack %s has no version %d; txco versions %[1]s shows those it has", row.Name, number)
	}
	return v, err
}

// List returns a tenant's stacks, or with no tenant everyone's and the boot stack.
func (s Stacks) List(ctx context.Context, tenant string) ([]Stack, error) {
	stacks, err := listOf(ctx, s.store, tenant, s.store.Stacks)
	return mapped(stacks, stackOf), err
}

// Versions returns a stack's history, oldest first.
func (s Stacks) Versions(ctx context.Context, t route.Target) ([]Version, error) {
	row, err := findStack(ctx, s.store.Reader, t)
	if err != nil {
		return nil, err
	}
	versions, err := s.store.Versions(ctx, row.Tenant, row.Name)
	return mapped(versions, func(v store.Version) Version {
		return Version{v.Number, v.Digest, v.Rules, time.UnixMilli(v.Created).UTC(), v.Number == row.Version, v.Bytes}
	}), err
}

// Pull returns a stack's files as they were pushed: those of the given version,
// or with version 0 of its current one.
func (s Stacks) Pull(ctx context.Context, t route.Target, version int) (lang.Source, error) {
	row, err := findStack(ctx, s.store.Reader, t)
	if err != nil {
		return lang.Source{}, err
	}
	v, err := findVersion(ctx, s.store.Reader, row, cmp.Or(version, row.Version))
	if err != nil {
		return lang.Source{}, err
	}
	files, err := s.store.Files(ctx, row.Tenant, row.Name, v.Number)
	return lang.Source{Name: row.Name, Files: files}, err
}

// Delete removes a stack, its versions and its own secrets. Its kv and hostnames stay.
func (s Stacks) Delete(ctx context.Context, t route.Target) error {
	return s.updateUrgently(ctx, func(tx *store.Tx) error {
		row, err := findStack(ctx, tx.Reader, t)
		if err != nil {
			return err
		}
		return tx.RemoveStack(ctx, row.Tenant, row.Name)
	})
}

// Prune deletes the versions of a stack, or with no Stack of all the tenant's, except for
// the current one and the newest keep. It returns how many it deleted.
func (s Stacks) Prune(ctx context.Context, t route.Target, keep int) (deleted int, _ error) {
	if keep < 1 {
		return 0, refuse(ErrInvalid, "keep 1 version or more, so that no number is used twice")
	}
	err := s.updateUrgently(ctx, func(tx *store.Tx) error {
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
