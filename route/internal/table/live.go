package table

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/turns"
	"github.com/txco/txco/route/internal/txcl"
)

const (
	// refreshTimeout bounds one reading of the store's changes.
	refreshTimeout = time.Minute
	// checkEvery is how often a fleet's node asks for changes that it may not have heard of.
	checkEvery = 500 * time.Millisecond
)

// Options are what a Live works with.
type Options struct {
	Store  *store.Store
	Logger *zap.Logger
	// Handlers names the protocol handlers, whose verdicts rules may write.
	Handlers []string
	// MaxConns caps each tenant that has no cap of its own. Zero is no cap.
	MaxConns int

	// Each tenant's Shares are made from these. Start supplies the Fleet of Topics.
	Memory    *held.Pool
	Scheduler *turns.Scheduler
	Topics    topics.Options

	// OnTenant, if not nil, is called as a tenant is loaded or changed. OnCreate is called as one comes after
	// Start, and OnDelete as one is deleted.
	OnTenant, OnCreate, OnDelete func(slug string)
}

// Live holds a node's current Table, and keeps it up with the store. It is safe for concurrent use.
type Live struct {
	options  Options
	operator *Shares // for the boot stack

	current   atomic.Pointer[Table]
	refreshed atomic.Pointer[time.Time] // when current was last known to match the store
	mu        sync.Mutex                // held while the next Table is built

	open    context.Context // ends at Close
	close   context.CancelFunc
	workers sync.WaitGroup // the goroutines that compile stored stacks, and the one that follows a fleet
}

// New returns a Live whose Table is empty until Start. The caller must Close it.
func New(options Options) *Live {
	l := &Live{options: options}
	l.operator = l.newShares("")
	l.open, l.close = context.WithCancel(context.Background())
	l.current.Store(new(Table).fork())
	return l
}

// Start loads the store, and from then on follows the changes that other nodes make to it.
// Tenants' topics reach those nodes through fleet, which may be nil.
func (l *Live) Start(ctx context.Context, fleet *topics.Fleet) error {
	l.options.Topics.Fleet = fleet
	if err := l.Refresh(ctx, nil); err != nil {
		return err
	}
	l.awaitLoaded(ctx)
	if l.options.Store.Shared() {
		l.workers.Go(l.follow)
	}
	return nil
}

// Close stops following and compiling. The last Table can still be read.
func (l *Live) Close() {
	l.close()
	l.workers.Wait()
}

// Load returns the current Table.
func (l *Live) Load() *Table { return l.current.Load() }

// Amend publishes a Table with a change that does not come from the store.
func (l *Live) Amend(change func(*Table)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := l.Load().fork()
	change(next)
	l.publishLocked(next)
}

func (l *Live) publishLocked(next *Table) { close(l.current.Swap(next).Replaced) }

// Refresh publishes a Table with whatever the store has that the current one lacks. Compiled
// has stacks that the caller has just stored, and they are served when Refresh returns. Any other
// new stack is compiled in the background, while its earlier version serves.
func (l *Live) Refresh(ctx context.Context, compiled map[Target]*txcl.Stack) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	old, asked := l.Load(), time.Now()
	changes, err := l.options.Store.Changes(ctx, old.Position)
	if err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	if changes.Position != old.Position || len(compiled) > 0 {
		next, uncompiled := l.apply(old, changes, compiled)
		l.publishLocked(next)
		for tenant, deployments := range uncompiled {
			l.workers.Go(func() { l.load(tenant, deployments) })
		}
	}
	l.refreshed.Store(&asked)
	return nil
}

// apply returns the Table that follows old, and by tenant the stacks that have yet to be compiled for it.
func (l *Live) apply(old *Table, changes store.Changes, compiled map[Target]*txcl.Stack) (*Table, map[string][]*store.Deployment) {
	next := old.fork()
	reusable := next // where a tenant's Shares and a compiled stack are looked for
	if changes.Whole {
		next, reusable = (&Table{Serial: old.Serial, Exposed: old.Exposed, Listeners: old.Listeners}).fork(), old
	}
	next.Position = changes.Position
	for _, gone := range changes.Removals {
		l.remove(next, gone)
	}
	for _, t := range changes.Tenants {
		known := reusable.Tenants.Get(t.Slug)
		if known == nil && old.Position != (store.Position{}) {
			l.options.OnCreate(t.Slug)
		}
		next.Tenants.Set(t.Slug, l.newTenant(t, known))
		if l.options.OnTenant != nil {
			l.options.OnTenant(t.Slug)
		}
	}
	if changes.Whole { // which lists no removals
		for slug := range old.Tenants.Keys() {
			if next.Tenants.Get(slug) == nil {
				l.endTenant(old.Tenants.Get(slug))
			}
		}
	}
	for _, h := range changes.Hostnames {
		next.bind(h)
	}
	uncompiled := map[string][]*store.Deployment{}
	for _, d := range changes.Stacks {
		target := Target{d.Tenant, d.Name}
		switch stack := cmp.Or(compiled[target], reusable.Active.Get(target)); {
		case !d.Active:
			next.deploy(target, nil, 0)
		case stack != nil && stack.Digest == d.Digest:
			next.deploy(target, stack, d.Version)
		case target == Boot: // compiled at once, since no connection may be routed without it
			next.deploy(target, l.compileStored(&d, txcl.Options{Handlers: l.options.Handlers}), d.Version)
		default:
			next.deploy(target, stack, reusable.Version(d.Tenant, d.Name))
			next.loading.Set(target, &d)
			uncompiled[d.Tenant] = append(uncompiled[d.Tenant], &d)
		}
	}
	// An earlier Refresh may have read the caller's change, and left its stacks to the background.
	for target, stack := range compiled {
		if d := next.loading.Get(target); d != nil && d.Digest == stack.Digest {
			next.deploy(target, stack, d.Version)
		}
	}
	return next, uncompiled
}

func (l *Live) remove(t *Table, gone store.Removal) {
	switch gone.Kind {
	case store.RemovedStack:
		t.deploy(Target{gone.Tenant, gone.Name}, nil, 0)
		t.Inactive.Delete(Target{gone.Tenant, gone.Name})
	case store.RemovedHostname:
		t.bind(store.Hostname{Name: gone.Name, Tenant: gone.Tenant})
	case store.RemovedTenant:
		if tenant := t.Tenants.Get(gone.Tenant); tenant != nil {
			l.endTenant(tenant)
		}
		t.Tenants.Delete(gone.Tenant)
	}
}

func (l *Live) endTenant(t *Tenant) {
	t.end()
	l.options.OnDelete(t.Slug)
}

// follow refreshes the Table whenever another node may have changed the store, until Close.
func (l *Live) follow() {
	for stale := false; ; {
		select {
		case <-l.open.Done():
			return
		case <-l.options.Store.Announcements():
		case <-time.After(checkEvery):
		}
		behind := l.Staleness()
		err := l.Refresh(l.open, nil)
		switch {
		case err != nil && !stale && l.open.Err() == nil:
			l.options.Logger.Warn("store lost", zap.Error(err))
		case err == nil && stale:
			l.options.Logger.Info("store regained", zap.Stringer("stale_for", behind.Round(time.Millisecond)))
		}
		stale = err != nil
	}
}

// Staleness returns the time since the Table was known to match a fleet's store. With no fleet it is 0.
func (l *Live) Staleness() time.Duration {
	if !l.options.Store.Shared() {
		return 0
	}
	return time.Since(*l.refreshed.Load())
}
