package route

import (
	"strings"

	"github.com/txco/txco/route/internal/cowmap"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
)

// Target names one tenant's stack.
type Target struct {
	Tenant string `json:"tenant"`
	Stack  string `json:"stack"`
}

// bootTarget is where the boot stack is kept: with no tenant, so that no jump
// leads into it or out of it.
var bootTarget = Target{Stack: txcl.BootStack}

// Validate returns why a connection could never be routed to t, or nil.
func (t Target) Validate() error {
	if t.Stack == txcl.BootStack {
		return refuse(ErrInvalid, "%s takes part in routing and cannot be routed to", txcl.BootStack)
	}
	if err := txcl.CheckStackName(t.Stack); err != nil {
		return refuse(ErrInvalid, "%v", err)
	}
	return checkSlug(t.Tenant)
}

// owned returns t as it is stored.
func (t Target) owned() Target {
	if t.Stack == txcl.BootStack {
		return bootTarget
	}
	return t
}

// table is the routing state at one position. It never changes once published.
type table struct {
	serial   int64 // counts this Router's tables; a revision can fall when the store is restored
	position store.Position
	replaced chan struct{}                   // closed once a newer table is published
	stacks   cowmap.Map[Target, *txcl.Stack] // the active ones
	inactive cowmap.Map[Target, bool]        // the stacks that exist and are not served
	hosts    cowmap.Map[string, Target]      // the verified ones, each to the parent of its inlets
	exposed  cowmap.Map[string, string]      // the hostnames of this node's agents, each to its tenant
	tenants  cowmap.Map[string, *tenant]
	weights  cowmap.Map[string, int64]             // of each tenant's active stacks
	loading  cowmap.Map[Target, *store.Deployment] // what is to be active once it is compiled
}

func (t *table) fork(position store.Position) *table {
	return &table{t.serial + 1, position, make(chan struct{}), t.stacks.Fork(), t.inactive.Fork(), t.hosts.Fork(), t.exposed.Fork(), t.tenants.Fork(), t.weights.Fork(), t.loading.Fork()}
}

// Stack returns an active stack, or nil.
func (t *table) Stack(tenant, name string) *txcl.Stack { return t.stacks.Get(Target{tenant, name}) }

// serves reports whether a stack is active, or soon will be.
func (t *table) serves(target Target) bool {
	return t.stacks.Get(target) != nil || t.loading.Get(target) != nil
}

// weight returns the size of an active stack, or 0.
func (t *table) weight(target Target) int64 {
	if stack := t.stacks.Get(target); stack != nil {
		return stack.Bytes
	}
	return 0
}

// deploy makes a stack active, or with nil inactive.
func (t *table) deploy(target Target, stack *txcl.Stack) {
	t.loading.Delete(target)
	others := t.weights.Get(target.Tenant) - t.weight(target)
	if stack == nil {
		t.stacks.Delete(target)
		t.inactive.Set(target, true)
	} else {
		t.inactive.Delete(target)
		t.stacks.Set(target, stack)
	}
	t.weights.Set(target.Tenant, others+t.weight(target))
}

// binding returns where a verified hostname leads: its own binding, or else a wildcard's.
func (t *table) binding(host string) Target {
	label, parent, _ := strings.Cut(host, ".")
	if label == "" || label == "*" {
		return Target{}
	}
	if exact := t.hosts.Get(host); exact != (Target{}) {
		return exact
	}
	return t.hosts.Get(wildcard + parent)
}

// exposes reports whether an agent of the hostname's present owner serves it.
func (t *table) exposes(host string) bool {
	tenant := t.exposed.Get(host)
	return tenant != "" && tenant == t.binding(host).Tenant
}

func (t *table) bind(h store.Hostname) {
	switch {
	case h.Verified:
		t.hosts.Set(h.Name, Target{h.Tenant, h.Stack})
	case t.hosts.Get(h.Name).Tenant == h.Tenant:
		t.hosts.Delete(h.Name)
	}
}
