package control

import (
	"context"
	"regexp"
	"strings"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/table"
)

// Agents says on what terms txco expose may connect to this node, and routes the hostnames that
// it serves. It implements upstream.Registry.
type Agents struct{ state }

var agentName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,252}$`)

// ParseName returns an agent's name in lower case, and in ASCII if it is an international hostname.
func (Agents) ParseName(name string) (string, error) {
	if ascii, err := parseHostname(name); err == nil {
		return ascii, nil
	}
	lower := strings.ToLower(strings.TrimSuffix(name, "."))
	if !agentName.MatchString(lower) {
		return "", refuse(ErrInvalid, "%.80q is not an agent's name: use up to 253 letters, digits, _, - and dots", name)
	}
	return lower, nil
}

// CheckHostname returns a hostname as clients will send it, if the tenant may expose it.
func (a Agents) CheckHostname(tenant, hostname string) (string, error) {
	name, err := parseHostname(hostname)
	if err != nil {
		return "", err
	}
	if a.table.Load().Binding(name).Tenant != tenant {
		return "", refuse(ErrInvalid, "%s is not verified for tenant %s; add and verify it, or the wildcard above it, with txco hostnames", name, tenant)
	}
	return name, nil
}

// Expose records that a tenant's agent serves a hostname. While that tenant owns the
// name, and has no rules for it, the handler "forward" is sent to the agent.
func (a Agents) Expose(tenant, hostname string) {
	a.table.Amend(func(t *table.Table) { t.Exposed.Set(hostname, tenant) })
}

// Withdraw undoes Expose, unless another tenant has exposed the hostname since.
func (a Agents) Withdraw(tenant, hostname string) {
	a.table.Amend(func(t *table.Table) {
		if t.Exposed.Get(hostname) == tenant {
			t.Exposed.Delete(hostname)
		}
	})
}

// Standing returns a tenant's Lifetime, and whether it is suspended.
func (a Agents) Standing(tenant string) (lifetime context.Context, suspended bool) {
	return Tenants(a).Lifetime(tenant), Tenants(a).Terms(tenant).Suspended
}

// Hold returns a Hold on a tenant's memory, for one of its agents.
func (a Agents) Hold(tenant string) *held.Hold { return Tenants(a).Hold(tenant) }

// Revision returns a number that changes, within a second, whenever the store does.
func (a Agents) Revision() int64 { return a.table.Load().Position.Revision }

// TokenIDs returns the ids of all the tokens that have not been revoked.
func (a Agents) TokenIDs(ctx context.Context) (map[string]bool, error) {
	tokens, err := a.store.Tokens(ctx, "")
	ids := map[string]bool{}
	for _, token := range tokens {
		ids[token.ID] = true
	}
	return ids, err
}
