package route

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/txco/txco/route/internal/oracle/internal/store"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
)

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

func stackOf(s store.Stack) Stack {
	return Stack{s.Tenant, s.Name, s.Version, s.Active, s.Rules, time.UnixMilli(s.Updated).UTC()}
}

// Version is one entry in a stack's history.
type Version struct {
	Number  int       `json:"number"`
	Digest  string    `json:"digest"`
	Rules   int       `json:"rules"`
	Created time.Time `json:"created"`
	Current bool      `json:"current"`
}

// PushResult is what a push did.
type PushResult struct {
	Stacks   []Pushed     `json:"stacks"`
	Warnings []Diagnostic `json:"warnings,omitempty"`
}

// Pushed is one stack of a push.
type Pushed struct {
	Stack   string `json:"stack"`
	Version int    `json:"version"`
	Rules   int    `json:"rules"`
	// Changed reports whether the push made a new version.
	Changed bool `json:"changed"`
}

// Limits on one push.
const (
	maxPushFiles      = 100000
	maxPushBytes      = 32 << 20
	maxPushRegexSteps = 2000000
)

func checkSize(sources []Source) error {
	files, size := 0, 0
	for _, source := range sources {
		files += max(len(source.Files), 1)
		for _, f := range source.Files {
			size += len(f.Path) + len(f.Text)
		}
	}
	switch {
	case files > maxPushFiles:
		return refuse(ErrInvalid, "a push may have %d files, and this has %d: push the stacks one by one", maxPushFiles, files)
	case size > maxPushBytes:
		return refuse(ErrInvalid, "a push may be %d MiB, and this is %d bytes: push the stacks one by one", maxPushBytes>>20, size)
	}
	return nil
}

// Push deploys stacks and leaves them active, all or none. The boot stack
// belongs to no tenant, whichever is given. Mistakes in rules give a *RulesError.
func (r *Router) Push(ctx context.Context, tenant string, sources []Source) (PushResult, error) {
	if err := checkSize(sources); err != nil {
		return PushResult{}, err
	}
	stacks, diagnostics := compileAll(sources, r.options.Handlers)
	if slices.Contains(stacks, nil) {
		return PushResult{}, &RulesError{diagnostics}
	}
	compiled := map[Target]*txcl.Stack{}
	for _, stack := range stacks {
		if stack.Rules == 0 {
			return PushResult{}, refuse(ErrInvalid, "stack %s has no rules: add a file such as OPS/%[1]s/100/hello.txcl, or deactivate it", stack.Name)
		}
		compiled[Target{tenant, stack.Name}.owned()] = stack
	}
	weights := map[Target]int64{}
	for target, stack := range compiled {
		weights[target] = stack.Bytes
	}
	if err := r.checkRoom(tenant, weights); err != nil {
		return PushResult{}, err
	}
	result := PushResult{Stacks: make([]Pushed, len(stacks)), Warnings: diagnostics}
	err := r.update(ctx, compiled, func(tx *store.Tx) (err error) {
		err = requireTenant(ctx, tx.Reader, tenant)
		for i := 0; i < len(stacks) && err == nil; i++ {
			result.Stacks[i], err = push(ctx, tx, Target{tenant, stacks[i].Name}.owned(), stacks[i], sources[i].Files)
		}
		return err
	})
	if err != nil {
		return PushResult{}, err
	}
	return result, nil
}

// checkRoom refuses to grow a tenant past its cap by making stacks of these sizes
// active. Requests that race may each pass.
func (r *Router) checkRoom(tenant string, weights map[Target]int64) error {
	t, growth := r.table.Load(), int64(0)
	for target, weight := range weights {
		if target.Tenant == tenant {
			growth += weight - t.weight(target)
		}
	}
	if most, total := r.options.MaxRuleBytes, t.weights.Get(tenant)+growth; most > 0 && growth > 0 && total > most {
		return refuse(ErrConflict, "the tenant's active rules would come to %d bytes, over --max-rule-bytes-per-tenant of %d: deactivate a stack first", total, most)
	}
	return nil
}

func push(ctx context.Context, tx *store.Tx, t Target, stack *txcl.Stack, files []File) (Pushed, error) {
	current, err := tx.Stack(ctx, t.Tenant, t.Stack)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return Pushed{}, err
	}
	pushed := Pushed{Stack: t.Stack, Version: current.Version, Rules: stack.Rules}
	now := time.Now().UnixMilli()
	if current.Digest == stack.Digest && current.Active {
		return pushed, nil
	}
	if current.Digest != stack.Digest {
		// After a rollback, the latest version may have this content still.
		version, err := tx.LatestVersion(ctx, t.Tenant, t.Stack)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return Pushed{}, err
		}
		if pushed.Changed = version.Digest != stack.Digest; pushed.Changed {
			version = store.Version{Number: version.Number + 1, Digest: stack.Digest, Rules: stack.Rules, Created: now}
			if err := tx.AddVersion(ctx, t.Tenant, t.Stack, version, mapped(files, func(f File) store.File { return store.File(f) })); err != nil {
				return Pushed{}, err
			}
		}
		pushed.Version = version.Number
	}
	return pushed, tx.SaveStack(ctx, store.Stack{Tenant: t.Tenant, Name: t.Stack, Version: pushed.Version, Active: true, Updated: now})
}

// Activate opens a stack to connections at the given version, or with version 0
// at its current one.
func (r *Router) Activate(ctx context.Context, t Target, version int) (Stack, error) {
	source, err := r.Pull(ctx, t, version)
	if err == nil {
		err = r.checkRoom(t.Tenant, map[Target]int64{t.owned(): txcl.Weigh(source.files())})
	}
	if err != nil {
		return Stack{}, err
	}
	return r.setActive(ctx, t, true, version)
}

// Deactivate closes a stack to new connections. Open ones close at their next event.
func (r *Router) Deactivate(ctx context.Context, t Target) (Stack, error) {
	return r.setActive(ctx, t, false, 0)
}

func (r *Router) setActive(ctx context.Context, t Target, active bool, number int) (Stack, error) {
	var s store.Stack
	err := r.update(ctx, nil, func(tx *store.Tx) (err error) {
		if s, err = findStack(ctx, tx.Reader, t); err != nil {
			return err
		}
		if number != 0 {
			version, err := findVersion(ctx, tx.Reader, s, number)
			if err != nil {
				return err
			}
			s.Version, s.Rules = version.Number, version.Rules
		}
		s.Active, s.Updated = active, time.Now().UnixMilli()
		return tx.SaveStack(ctx, s)
	})
	if err != nil {
		return Stack{}, err
	}
	return stackOf(s), nil
}

func findStack(ctx context.Context, db store.Reader, t Target) (store.Stack, error) {
	s, err := db.Stack(ctx, t.owned().Tenant, t.Stack)
	if errors.Is(err, store.ErrNotFound) {
		err = refuse(ErrNotFound, "tenant %.80q has no stack %.140q; txco status shows what has been pushed", t.Tenant, t.Stack)
	}
	return s, err
}

func findVersion(ctx context.Context, db store.Reader, s store.Stack, number int) (store.Version, error) {
	v, err := db.Version(ctx, s.Tenant, s.Name, number)
	if errors.Is(err, store.ErrNotFound) {
		err = refuse(ErrNotFound, "stack %s has no version %d; txco versions %[1]s shows those it has", s.Name, number)
	}
	return v, err
}

// Stacks returns a tenant's stacks, or with no tenant everyone's and the boot stack.
func (r *Router) Stacks(ctx context.Context, tenant string) ([]Stack, error) {
	return listOf(ctx, r, tenant, r.store.Stacks, stackOf)
}

// Versions returns a stack's history, oldest first.
func (r *Router) Versions(ctx context.Context, t Target) ([]Version, error) {
	s, err := findStack(ctx, r.store.Reader, t)
	if err != nil {
		return nil, err
	}
	versions, err := r.store.Versions(ctx, s.Tenant, s.Name)
	return mapped(versions, func(v store.Version) Version {
		return Version{v.Number, v.Digest, v.Rules, time.UnixMilli(v.Created).UTC(), v.Number == s.Version}
	}), err
}

// Pull returns a stack's files as they were pushed: those of the given version,
// or with version 0 of its current one.
func (r *Router) Pull(ctx context.Context, t Target, version int) (Source, error) {
	s, err := findStack(ctx, r.store.Reader, t)
	if err != nil {
		return Source{}, err
	}
	v, err := findVersion(ctx, r.store.Reader, s, cmp.Or(version, s.Version))
	if err != nil {
		return Source{}, err
	}
	files, err := r.store.Files(ctx, s.Tenant, s.Name, v.Number)
	return sourceOf(s.Name, files), err
}

func sourceOf(name string, files store.Files) Source {
	return Source{name, mapped(files, func(f store.File) File { return File(f) })}
}
