package route

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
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
	// Bytes is the size of its files as they are stored.
	Bytes int64 `json:"-"`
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
	// Activated reports whether it changed the rules in service, as it may with no new version:
	// after a rollback, or for a stack that was inactive.
	Activated bool `json:"activated"`
}

// Limits on one push.
const (
	maxPushFiles = 100000
	maxPushBytes = 32 << 20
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
	c, err := r.compiler(ctx, tenant)
	if err != nil {
		return PushResult{}, err
	}
	defer c.close()
	stacks, diagnostics, err := c.admit(ctx, sources)
	if err != nil {
		return PushResult{}, err
	}
	compiled := map[Target]*txcl.Stack{}
	for _, stack := range stacks {
		if stack.Rules == 0 {
			return PushResult{}, refuse(ErrInvalid, "stack %s has no rules: add a file such as OPS/%[1]s/100/hello.txcl, or deactivate it", stack.Name)
		}
		compiled[Target{tenant, stack.Name}.owned()] = stack
	}
	result := PushResult{Stacks: make([]Pushed, len(stacks)), Warnings: diagnostics}
	err = r.update(ctx, compiled, func(tx *store.Tx) (err error) {
		err = requireTenant(ctx, tx.Reader, tenant)
		for i := 0; i < len(stacks) && err == nil; i++ {
			result.Stacks[i], err = push(ctx, tx, Target{tenant, stacks[i].Name}.owned(), stacks[i], sources[i].Files)
		}
		if err == nil && slices.ContainsFunc(result.Stacks, func(p Pushed) bool { return p.Changed && p.Stack != txcl.BootStack }) {
			err = r.checkVersions(ctx, tx, tenant)
		}
		return err
	})
	if err != nil {
		return PushResult{}, err
	}
	return result, nil
}

// versionsPerCap is how many times its cap on active rules a tenant's versions may take.
const versionsPerCap = 8

func (r *Router) checkVersions(ctx context.Context, tx *store.Tx, tenant string) error {
	most := versionsPerCap * min(r.options.MaxRuleBytes, math.MaxInt64/versionsPerCap)
	if most == 0 {
		return nil
	}
	bytes, err := tx.VersionBytes(ctx, tenant)
	if err != nil || bytes <= most {
		return err
	}
	err = refuse(ErrConflict, "the tenant's versions would take more than %d bytes, %d times --max-rule-bytes-per-tenant: "+
		"delete old ones with `txco versions --prune`, or a stack with `txco delete`", most, versionsPerCap)
	r.options.Errors.Add(errlog.Report{Tenant: tenant, Kind: errlog.Disk, Cause: "a push was refused: " + err.Error()})
	return err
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
	pushed.Activated = true
	if current.Digest != stack.Digest {
		// After a rollback, the latest version may have this content still.
		version, err := tx.LatestVersion(ctx, t.Tenant, t.Stack)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return Pushed{}, err
		}
		pushed.Changed = version.Digest != stack.Digest
		if pushed.Changed {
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
	c, err := r.compiler(ctx, t.owned().Tenant)
	if err != nil {
		return Stack{}, err
	}
	defer c.close()
	source, err := r.Pull(ctx, t, version)
	if err != nil {
		return Stack{}, err
	}
	stacks, _, err := c.admit(ctx, []Source{source})
	if err != nil {
		return Stack{}, err
	}
	var s store.Stack
	err = r.update(ctx, map[Target]*txcl.Stack{t.owned(): stacks[0]}, func(tx *store.Tx) (err error) {
		s, err = setActive(ctx, tx, t, true, version)
		return err
	})
	if err != nil {
		return Stack{}, err
	}
	return stackOf(s), nil
}

// Deactivate closes a stack to new connections. Open ones close at their next event.
func (r *Router) Deactivate(ctx context.Context, t Target) (Stack, error) {
	var s store.Stack
	err := r.updateUrgently(ctx, func(tx *store.Tx) (err error) {
		s, err = setActive(ctx, tx, t, false, 0)
		return err
	})
	if err != nil {
		return Stack{}, err
	}
	return stackOf(s), nil
}

func setActive(ctx context.Context, tx *store.Tx, t Target, active bool, number int) (store.Stack, error) {
	s, err := findStack(ctx, tx.Reader, t)
	if err != nil {
		return s, err
	}
	if number != 0 {
		version, err := findVersion(ctx, tx.Reader, s, number)
		if err != nil {
			return s, err
		}
		s.Version, s.Rules = version.Number, version.Rules
	}
	s.Active, s.Updated = active, time.Now().UnixMilli()
	return s, tx.SaveStack(ctx, s)
}

// stacksOf returns one stack, or with no Stack all the tenant's.
func stacksOf(ctx context.Context, db store.Reader, t Target) ([]store.Stack, error) {
	if t.Stack != "" {
		s, err := findStack(ctx, db, t)
		return []store.Stack{s}, err
	}
	if err := requireTenant(ctx, db, t.Tenant); err != nil {
		return nil, err
	}
	return db.Stacks(ctx, t.Tenant)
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
		return Version{v.Number, v.Digest, v.Rules, time.UnixMilli(v.Created).UTC(), v.Number == s.Version, v.Bytes}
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
