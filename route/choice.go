package route

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/processor"
)

const (
	// forwardInlet is where the listeners that can reach an agent lead.
	forwardInlet = "_forward"
	// exposeStackName is the stack, in logs and usage, of a relay to an agent that no rule chose.
	exposeStackName = "_sys/expose"
)

// exposeStack stands in for the rules of a hostname that an agent exposes. It relays by that
// hostname, which is one of the agent's names.
var exposeStack = sync.OnceValue(func() *txcl.Stack {
	rule := txcl.File{Path: "100/expose.txcl", Text: []byte(`WHEN @forward.phase == "open" EMIT @forward.res.via = @tcp.host`)}
	stack, _ := txcl.Compile(exposeStackName, []txcl.File{rule}, txcl.Options{Handlers: []string{"forward"}})
	return stack
})

// choice is a connection's route, and how it was chosen.
type choice struct {
	Target
	exposed bool   // whether exposeStack stands in for rules
	byHost  bool   // whether the client's hostname is verified for the route's tenant
	watched bool   // whether the route falls when the hostname's binding changes
	binding Target // the hostname's, when the route was chosen
}

// stackIn returns the route's rules as a table has them, or nil.
func (c choice) stackIn(t *table.Table) *txcl.Stack {
	if c.exposed {
		return exposeStack()
	}
	return t.Stack(c.Tenant, c.Stack)
}

// detect proposes a route: by verified hostname, else by listener, else none.
func detect(t *table.Table, c *Conn, host string) choice {
	if binding := t.Binding(host); binding != (Target{}) {
		inlet := Target{Tenant: binding.Tenant, Stack: binding.Stack + "/" + c.Inlet}
		if t.Serves(inlet) {
			return choice{Target: inlet, byHost: true, watched: true, binding: binding}
		}
		// Rules that have been deactivated may be the ones that kept clients out.
		if c.Inlet == forwardInlet && t.Exposes(host) && !t.Inactive.Get(inlet) {
			return choice{Target: Target{Tenant: binding.Tenant, Stack: exposeStackName}, byHost: true, watched: true, exposed: true, binding: binding}
		}
	}
	if target := t.Listeners[c.Listener]; t.Serves(target) {
		return choice{Target: target}
	}
	return choice{}
}

// undetected says what detect found missing, and which stack, if any, was meant. It
// names tenants, so it is not for the client.
func undetected(t *table.Table, c *Conn, host string) (intended Target, _ error) {
	binding, ingress := t.Binding(host), t.Listeners[c.Listener]
	switch {
	case binding != Target{} && binding.Stack == "":
		return Target{Tenant: binding.Tenant}, fmt.Errorf("%w: the hostname's wildcard leads to no stack, and no agent exposes the name on a ;handler=forward listener", ErrUnrouted)
	case binding != Target{}:
		inlet := Target{Tenant: binding.Tenant, Stack: binding.Stack + "/" + c.Inlet}
		return inlet, deadEnd(t, "hostname", inlet)
	case ingress != Target{}:
		return ingress, deadEnd(t, "listener", ingress)
	case host != "":
		return Target{}, fmt.Errorf("%w: the hostname is unknown or unverified; add or verify it with txco hostnames", ErrUnrouted)
	}
	return Target{}, fmt.Errorf("%w: the client gave no hostname; have it send one by TLS, or give --ingress-listeners %s=STACK", ErrUnrouted, c.Listener)
}

// deadEnd says why a stack that a hostname or a listener leads to takes no connection.
func deadEnd(t *table.Table, by string, target Target) error {
	why := "is not active; push or activate it"
	if t.Active.Get(target) != nil {
		why = "has only sinks; give it rules"
	}
	return fmt.Errorf("%w: the %s leads to %s of tenant %s, which %s", ErrUnrouted, by, target.Stack, target.Tenant, why)
}

// amended returns the route that the boot rules left.
func (c choice) amended(boot processor.Payload, binding Target) choice {
	if boot.Get("@tcp.res.action").String() == "close" {
		return choice{}
	}
	target := Target{Tenant: cmp.Or(boot.Get("@route.tenant").String(), DefaultTenant), Stack: boot.Get("@route.stack").String()}
	if target == c.Target {
		return c
	}
	return choice{Target: target, byHost: binding.Tenant == target.Tenant, watched: binding != Target{}, binding: binding}
}
