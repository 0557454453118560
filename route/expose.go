package route

import (
	"regexp"
	"strings"
	"sync"

	"github.com/txco/txco/route/errlog"

	"github.com/txco/txco/route/internal/txcl"
)

const (
	// forwardInlet is where the listeners that can reach an agent lead.
	forwardInlet = "_forward"
	// exposeStackName is the stack, in logs and usage, of a relay to an agent that no rule chose.
	exposeStackName = "_sys/expose"
)

// exposeStack stands in for the rules of a hostname that an agent exposes. An agent answers to its hostname too.
var exposeStack = sync.OnceValue(func() *txcl.Stack {
	rule := txcl.File{Path: "100/expose.txcl", Text: []byte(`WHEN @forward.phase == "open" EMIT @forward.res.via = @tcp.host`)}
	stack, _ := txcl.Compile(exposeStackName, []txcl.File{rule}, txcl.Options{Handlers: []string{"forward"}})
	return stack
})

var agentName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,252}$`)

// ParseAgentName returns the name of an agent in lower case, or why it is none. An
// international hostname is given in ASCII.
func ParseAgentName(name string) (string, error) {
	if ascii, err := parseHostname(name); err == nil {
		return ascii, nil
	}
	lower := strings.ToLower(strings.TrimSuffix(name, "."))
	if !agentName.MatchString(lower) {
		return "", refuse(ErrInvalid, "%.80q is not an agent's name: use up to 253 letters, digits, _, - and dots", name)
	}
	return lower, nil
}

// Exposures are the hostnames that agents serve on a Router's node. It is safe for concurrent use.
type Exposures struct{ router *Router }

// NewExposures returns the Exposures of r.
func NewExposures(r *Router) *Exposures { return &Exposures{r} }

// Check returns a hostname as clients will send it, if the tenant may expose it.
func (e *Exposures) Check(tenant, hostname string) (string, error) {
	name, err := parseHostname(hostname)
	if err != nil {
		return "", err
	}
	if e.router.table.Load().binding(name).Tenant != tenant {
		return "", refuse(ErrInvalid, "%s is not verified for tenant %s; add and verify it, or the wildcard above it, with txco hostnames", name, tenant)
	}
	return name, nil
}

// Set records that a tenant's agent serves a hostname from Check. While that tenant owns the
// name, and has no rules for it, the handler "forward" is sent to the agent.
func (e *Exposures) Set(hostname, tenant string) {
	e.router.amend(func(t *table) { t.exposed.Set(hostname, tenant) })
}

// Clear undoes Set, unless another tenant has called that since.
func (e *Exposures) Clear(hostname, tenant string) {
	e.router.amend(func(t *table) {
		if t.exposed.Get(hostname) == tenant {
			t.exposed.Delete(hostname)
		}
	})
}

// Owner returns a hostname's tenant, and whether that made the name up under a wildcard. A
// wildcard's owner can make up any number of names, and each needs a certificate.
func (e *Exposures) Owner(hostname string) (tenant string, madeUp bool) {
	t := e.router.table.Load()
	return t.binding(hostname).Tenant, t.hosts.Get(hostname) == Target{}
}

// ReportOrderWait tells a tenant why the certificate for a hostname is not being ordered yet.
func (e *Exposures) ReportOrderWait(tenant, hostname, cause string) {
	e.router.options.Errors.Add(errlog.Report{Tenant: tenant, Kind: errlog.Unreachable, Cause: "a certificate must wait, because " + cause, Detail: hostname})
}

// stackOf returns the rules of a route, or nil.
func (t *table) stackOf(route choice) *txcl.Stack {
	if route.exposed {
		return exposeStack()
	}
	return t.stacks.Get(route.Target)
}
