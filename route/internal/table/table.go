// Package table owns a node's copy of the routing state: the compiled stacks, the hostnames,
// and each tenant's terms and shares of the node. A Table is that state at one moment, and
// Live replaces it as the store changes.
package table

import (
	"fmt"
	"net"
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

// Boot is the boot stack. It has no tenant, so that no jump leads into it or out of it.
var Boot = Target{Stack: txcl.BootStack}

// Owner returns the tenant under which a stack's versions, kv and secrets are stored: the
// given one, or none for the boot stack.
func Owner(tenant, stack string) string {
	if stack == txcl.BootStack {
		return ""
	}
	return tenant
}

// Validate returns why a connection could never be routed to t, or nil.
func (t Target) Validate() error {
	if t.Stack == txcl.BootStack {
		return fmt.Errorf("%s takes part in routing and cannot be routed to", txcl.BootStack)
	}
	if err := txcl.CheckStackName(t.Stack); err != nil {
		return err
	}
	return CheckSlug(t.Tenant)
}

// Table is the routing state at one moment. It never changes once it is published, and the
// next Table shares with it all that is unchanged.
type Table struct {
	// Serial rises with each Table of a node. The store's revision does not: a restore lowers it.
	Serial   int64
	Position store.Position
	Replaced chan struct{} // closed once a newer Table is published

	// From the store.
	Tenants  cowmap.Map[string, *Tenant]
	Hosts    cowmap.Map[string, Target]            // each verified hostname, to the parent of its inlets
	Active   cowmap.Map[Target, *txcl.Stack]       // the stacks that are served
	versions cowmap.Map[Target, int]               // the number of each Active stack's version
	Inactive cowmap.Map[Target, bool]              // the stacks that exist and are not served
	Weights  cowmap.Map[string, int64]             // each tenant, to the weight of its active stacks
	loading  cowmap.Map[Target, *store.Deployment] // the versions that become active once they are compiled

	// This node's own.
	Exposed   cowmap.Map[string, string] // each hostname that an agent serves, to the agent's tenant
	Listeners map[string]Target          // by listener name, where connections go that no hostname routes
}

// fork returns a copy of t to change and publish.
func (t *Table) fork() *Table {
	return &Table{
		Serial: t.Serial + 1, Position: t.Position, Replaced: make(chan struct{}),
		Tenants: t.Tenants.Fork(), Hosts: t.Hosts.Fork(), Active: t.Active.Fork(), Inactive: t.Inactive.Fork(),
		Weights: t.Weights.Fork(), versions: t.versions.Fork(), loading: t.loading.Fork(), Exposed: t.Exposed.Fork(), Listeners: t.Listeners,
	}
}

// Stack returns an active stack that has rules, or nil. One that has only sinks takes no connection and no jump.
func (t *Table) Stack(tenant, name string) *txcl.Stack {
	if stack := t.Active.Get(Target{tenant, name}); stack != nil && stack.Rules > 0 {
		return stack
	}
	return nil
}

// Version returns the number of an active stack's version, or 0.
func (t *Table) Version(tenant, name string) int { return t.versions.Get(Target{tenant, name}) }

// Serves reports whether a stack is active and has rules, or may once it is compiled.
func (t *Table) Serves(target Target) bool {
	return t.Stack(target.Tenant, target.Stack) != nil || t.loading.Get(target) != nil
}

// Weight returns the weight of an active stack, or 0.
func (t *Table) Weight(target Target) int64 {
	if stack := t.Active.Get(target); stack != nil {
		return stack.Bytes
	}
	return 0
}

// deploy makes a version of a stack active, or with nil inactive.
func (t *Table) deploy(target Target, stack *txcl.Stack, version int) {
	t.loading.Delete(target)
	others := t.Weights.Get(target.Tenant) - t.Weight(target)
	if stack == nil {
		t.Active.Delete(target)
		t.versions.Delete(target)
		t.Inactive.Set(target, true)
	} else {
		t.Inactive.Delete(target)
		t.Active.Set(target, stack)
		t.versions.Set(target, version)
	}
	t.Weights.Set(target.Tenant, others+t.Weight(target))
}

// Wildcard begins a hostname that covers every name directly under the rest.
const Wildcard = "*."

// CanonicalHost returns an SNI in lower case, less any port and last dot.
func CanonicalHost(sni string) string {
	if strings.Contains(sni, ":") {
		if host, _, err := net.SplitHostPort(sni); err == nil {
			sni = host
		}
	}
	return strings.ToLower(strings.TrimSuffix(sni, "."))
}

// Binding returns where a verified hostname leads, by its own entry or else by a wildcard's.
func (t *Table) Binding(host string) Target {
	label, parent, _ := strings.Cut(host, ".")
	if label == "" || label == "*" {
		return Target{}
	}
	if exact := t.Hosts.Get(host); exact != (Target{}) {
		return exact
	}
	return t.Hosts.Get(Wildcard + parent)
}

// Exposes reports whether an agent of the hostname's present owner serves it.
func (t *Table) Exposes(host string) bool {
	tenant := t.Exposed.Get(host)
	return tenant != "" && tenant == t.Binding(host).Tenant
}

// bind records a tenant's claim on a hostname. Only a verified one routes.
func (t *Table) bind(h store.Hostname) {
	switch {
	case h.Verified:
		t.Hosts.Set(h.Name, Target{h.Tenant, h.Stack})
	case t.Hosts.Get(h.Name).Tenant == h.Tenant:
		t.Hosts.Delete(h.Name)
	}
}
