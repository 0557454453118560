package cmd

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route"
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
		if status.Tenant != "" {
			say(c, "tenant %s", status.Tenant)
		} else {
			say(c, "txco %s, version %s, pid %d, up since %s", choose(status.Throwaway, "dev", "serve"), status.Version, status.PID, localTime(status.Started))
		}
		if status.Draining {
			say(c, "draining: new connections are turned away")
		}
		say(c, "")
		if err := printTable(c, "LISTENER ADDRESS HANDLER TRANSPORT CONNS INGRESS", status.Listeners, listenerRow); err != nil {
			return err
		}
		say(c, "")
		if len(status.Stacks) == 0 {
			say(c, "no stacks; deploy one with `txco push STACK`")
			return nil
		}
		return printTable(c, "TENANT STACK STATE VERSION RULES UPDATED", status.Stacks, stackRow)
	})
}

func listenerRow(l admin.Listener) []string {
	transport := choose(l.Proxy, "proxy", choose(l.TLS, "tls", "plain"))
	ingress := choose(l.Route.Stack == "", "", l.Route.Tenant+":"+l.Route.Stack)
	return []string{l.Name, l.Addr, l.Handler, transport, strconv.Itoa(l.Conns), ingress}
}

func stackRow(s route.Stack) []string {
	return []string{s.Tenant, s.Name, choose(s.Active, "active", "inactive"), strconv.Itoa(s.Version), strconv.Itoa(s.Rules), localTime(s.Updated)}
}
