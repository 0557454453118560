package control

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/lang"
)

// PushResult is what a push did.
type PushResult struct {
	Stacks   []Pushed          `json:"stacks"`
	Warnings []lang.Diagnostic `json:"warnings,omitempty"`
}

// Pushed is one stack of a push.
type Pushed struct {
	Stack   string `json:"stack"`
	Version int    `json:"version"`
	Rules   int    `json:"rules"`
	Sinks   int    `json:"sinks,omitempty"`
	// Appends has the stream of each rule that appends, or "" where a run computes the name.
	Appends []string `json:"-"`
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

func checkSize(sources []lang.Source) error {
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
// belongs to no tenant, whichever is given. Mistakes in rules give a *lang.RulesError.
func (s Stacks) Push(ctx context.Context, tenant string, sources []lang.Source) (PushResult, error) {
	if err := checkSize(sources); err != nil {
		return PushResult{}, err
	}
	c, err := s.table.Compiler(ctx, tenant)
	if err != nil {
		return PushResult{}, err
	}
	defer c.Close()
	stacks, diagnostics, err := s.compile(ctx, c, tenant, sources)
	if err != nil {
		return PushResult{}, err
	}
	compiled := map[route.Target]*txcl.Stack{}
	for _, stack := range stacks {
		if stack.Rules == 0 && len(stack.Sinks) == 0 {
			return PushResult{}, refuse(ErrInvalid, "stack %s has no rules: add a file such as OPS/%[1]s/100/hello.txcl, or deactivate it", stack.Name)
		}
		compiled[stored(tenant, stack.Name)] = stack
	}
	result := PushResult{Stacks: make([]Pushed, len(stacks)), Warnings: diagnostics}
	deploy := func(tx *store.Tx) (err error) {
		if err := requireTenant(ctx, tx.Reader, tenant); err != nil {
			return err
		}
		for i, stack := range stacks {
			t := stored(tenant, stack.Name)
			result.Stacks[i], err = push(ctx, tx, t, stack, sources[i].Files)
			if err != nil {
				return err
			}
			if err := s.declareSinks(ctx, tx, t, stack.Sinks); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(result.Stacks, func(p Pushed) bool { return p.Changed && p.Stack != txcl.BootStack }) {
			return s.checkVersions(ctx, tx, tenant)
		}
		return nil
	}
	err = onceCaughtUp(ctx, func() error { return s.update(ctx, compiled, deploy) })
	return result, err
}

// versionsPerCap is how many times its cap on active rules a tenant's versions may take.
const versionsPerCap = 8

// checkVersions refuses a push that has left the tenant's stored versions larger than their cap.
func (s Stacks) checkVersions(ctx context.Context, tx *store.Tx, tenant string) error {
	most := versionsPerCap * min(s.maxWeight, math.MaxInt64/versionsPerCap)
	if most == 0 {
		return nil
	}
	bytes, err := tx.VersionBytes(ctx, tenant)
	if err != nil || bytes <= most {
		return err
	}
	err = refuse(ErrConflict, "the tenant's versions would take more than %d bytes, %d times --max-rule-bytes-per-tenant: "+
		"delete old ones with `txco versions --prune`, or a stack with `txco delete`", most, versionsPerCap)
	s.errors.Add(errlog.Report{Tenant: tenant, Kind: errlog.Disk, Cause: "a push was refused: " + err.Error()})
	return err
}

// push stores a stack as active, with a new version unless the current or the latest one has its content.
func push(ctx context.Context, tx *store.Tx, t route.Target, stack *txcl.Stack, files []lang.File) (Pushed, error) {
	current, err := tx.Stack(ctx, t.Tenant, t.Stack)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return Pushed{}, err
	}
	pushed := Pushed{Stack: t.Stack, Version: current.Version, Rules: stack.Rules, Sinks: len(stack.Sinks), Appends: stack.Appends}
	now := time.Now()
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
			version = Version{Number: version.Number + 1, Digest: stack.Digest, Rules: stack.Rules, Sinks: len(stack.Sinks), Created: now}
			if err := tx.AddVersion(ctx, t.Tenant, t.Stack, version, files); err != nil {
				return Pushed{}, err
			}
		}
		pushed.Version = version.Number
	}
	return pushed, tx.SaveStack(ctx, Stack{Tenant: t.Tenant, Name: t.Stack, Version: pushed.Version, Active: true, Updated: now})
}

// compile compiles stacks that are to be active, unless they weigh too much.
func (s Stacks) compile(ctx context.Context, c table.Compiler, tenant string, sources []lang.Source) (stacks []*txcl.Stack, diagnostics []lang.Diagnostic, err error) {
	c.Run(ctx, func(options txcl.Options) {
		err = s.weigh(tenant, sources, options)
		if err == nil {
			stacks, diagnostics = lang.Compile(sources, options)
		}
	})
	switch {
	case err != nil:
		s.errors.Add(errlog.Report{Tenant: tenant, Kind: errlog.Compile, Cause: "rules were refused, because they weigh too much", Detail: err.Error()})
	case ctx.Err() != nil:
		err = ctx.Err()
	case slices.Contains(stacks, nil):
		err = &lang.RulesError{Diagnostics: diagnostics}
	}
	return stacks, diagnostics, err
}

// weigh refuses what is too much for one push, or would grow a tenant past its cap.
func (s Stacks) weigh(tenant string, sources []lang.Source, options txcl.Options) error {
	t, most := s.table.Load(), s.maxWeight
	perPush := max(most, lang.MaxWeight)
	room := int64(math.MaxInt64) // under the tenant's cap, once the stacks that are replaced have gone
	if most > 0 {
		room = max(most-t.Weights.Get(tenant), 0)
		for _, source := range sources {
			room += t.Weight(route.Target{Tenant: tenant, Stack: source.Name})
		}
	}
	left := perPush
	for _, source := range sources {
		capped := source.Name != txcl.BootStack // which belongs to no tenant
		limit := left
		if capped {
			limit = min(left, room)
		}
		weight, culprit := txcl.Weigh(source.Files, limit, options)
		switch {
		case capped && weight > room:
			return refuse(ErrConflict, "with %s/%s, the tenant's active rules would weigh more than --max-rule-bytes-per-tenant of %d: "+
				"deactivate a stack first, or use fewer rules, or regexes with smaller classes and repeat counts", source.Name, culprit, most)
		case culprit != "":
			return lang.TooHeavy(source.Name, culprit, perPush)
		case capped:
			room -= weight
		}
		left -= weight
	}
	return nil
}
