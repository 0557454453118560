package cmd

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/listener/upstream"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

func newStatus(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "status",
		Short: "Show what is listening and what is deployed",
		Example: `  # The listeners, and the default tenant's stacks
  txco status

  # Everything, for a script
  txco status --all-tenants --json`,
	}
	asJSON := jsonFlag(c)
	return remoteListing(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		status, err := client.Status(c.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(c, status)
		}
		if status.Tenant == "" {
			say(c, "txco %s, version %s, pid %d, up since %s", choose(status.Throwaway, "dev", "serve"), status.Version, status.PID, localTime(status.Started))
		}
		for _, t := range status.Terms {
			if t.Slug == status.Tenant || t.Suspended || len(limitsOf(t)) > 0 {
				sayTerms(c, t)
			}
		}
		if status.StoreFault != "" {
			say(c, "%s", status.StoreFault)
		}
		for _, earlier := range status.Predecessors {
			say(c, "pid %d (%s) still carries connections from before an upgrade, and ends with the last", earlier.PID, earlier.Version)
		}
		if status.Draining {
			say(c, "draining: new connections are turned away")
		}
		if status.Errors > 0 {
			say(c, "%s; see `txco errors`", plain.Count(status.Errors, "recent error"))
		}
		for _, s := range status.FailingSinks {
			say(c, "sink %s of %s:%s is failing, with %s pending: %s", s.Name, s.Tenant, s.Stack, countRecords(s.Pending), shortAnswer(s.Error))
		}
		say(c, "")
		if err := printTable(c, "LISTENER ADDRESS HANDLER TRANSPORT CONNS INGRESS", status.Listeners, listenerRow); err != nil {
			return err
		}
		if err := printRemotes(c, status); err != nil {
			return err
		}
		defer noteDeadEnds(c, status)
		say(c, "")
		const none = "no stacks; deploy one with `txco push STACK`"
		return printList(c, false, status.Stacks, none, "TENANT STACK STATE VERSION RULES SINKS UPDATED", stackRow)
	})
}

// printRemotes shows the upstreams and agents, if there are any.
func printRemotes(c *cobra.Command, status admin.Status) error {
	if len(status.Upstreams) > 0 {
		say(c, "")
		err := printTable(c, "UPSTREAM STATE", status.Upstreams, func(h upstream.HostInfo) []string { return []string{h.Name, choose(h.Up, "up", "down")} })
		if err != nil {
			return err
		}
	}
	if len(status.Agents) == 0 {
		return nil
	}
	say(c, "")
	return printTable(c, "AGENT TENANT STATE SINCE HOSTNAME TO CLIENT CONNS", status.Agents, func(a upstream.AgentInfo) []string {
		return []string{a.Name, a.Tenant, choose(a.Up, "up", "down"), localTime(a.Since), a.Hostname, a.To, a.Client, strconv.Itoa(a.Conns)}
	})
}

// noteDeadEnds names the listeners whose connections find no stack. It judges only
// by the stacks that status lists, and not at all if boot rules may route.
func noteDeadEnds(c *cobra.Command, status admin.Status) {
	stacks := map[route.Target]control.Stack{}
	for _, s := range status.Stacks {
		if s.Active && s.Tenant == "" {
			return
		}
		stacks[route.Target{Tenant: s.Tenant, Stack: s.Name}] = s
	}
	flag := func(name string) string { return c.Flag(name).Value.String() }
	tenant := cmp.Or(status.Tenant, flag("tenant"), route.DefaultTenant)
	for _, l := range status.Listeners {
		// A forward listener may be reading the hostname of TLS that it passes through.
		byHostname := l.TLS || l.Proxy || l.Handler == "forward"
		switch {
		case l.Route.Stack == "" && !byHostname && status.Tenant == "" && !status.Throwaway:
			remark(c, "note: listener %s has no route; start the daemon with --ingress-listeners %[1]s=STACK", l.Name)
		case l.Route.Stack != "" && !stacks[l.Route].Active && (l.Route.Tenant == tenant || flag("all-tenants") == "true"):
			remark(c, "note: listener %s leads to %s, which is not active; push or activate it, or correct the route", l.Name, l.Route.Stack)
		case stacks[l.Route].Active && stacks[l.Route].Rules == 0:
			remark(c, "note: listener %s leads to %s, which has only sinks; give it rules, or correct the route", l.Name, l.Route.Stack)
		}
	}
}

func listenerRow(l admin.Listener) []string {
	transport := choose(l.Proxy, "proxy", choose(l.TLS, "tls", "plain"))
	ingress := choose(l.Route.Stack == "", "", l.Route.Tenant+":"+l.Route.Stack)
	return []string{l.Name, l.Addr, l.Handler, transport, strconv.Itoa(l.Conns), ingress}
}

func stackRow(s control.Stack) []string {
	return []string{s.Tenant, s.Name, choose(s.Active, "active", "inactive"), strconv.Itoa(s.Version), strconv.Itoa(s.Rules), strconv.Itoa(s.Sinks), localTime(s.Updated)}
}
