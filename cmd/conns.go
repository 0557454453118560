package cmd

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/listener"
)

func newConns(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "conns",
		Short: "List the open connections, or kill one",
		Long:  "List the open connections, oldest first. An ID is the conn field of the log.",
		Example: `  txco conns
  txco conns --tenant acme --json
  txco conns --name 356307042441013
  txco conns --topic d7
  txco conns kill 5f0c1e2a9b3d4c01`,
	}
	asJSON := jsonFlag(c)
	topic := c.Flags().String("topic", "", "only the members of this `topic`")
	only := addFilterFlags(c)
	remoteListing(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		filter, err := only.parse()
		if err != nil {
			return err
		}
		conns, err := client.Only(filter).Conns(c.Context(), *topic)
		if err != nil {
			return err
		}
		none := choose(*topic == "", "no open connections", fmt.Sprintf("topic %q has no members on this node", *topic)) + describeFilter(filter)
		return printList(c, *asJSON, conns, none, "ID LISTENER CLIENT TENANT STACK HOST AGE IN OUT NAME", connRow)
	})
	c.Args = subcommand
	c.Flag("tenant").Usage = onlyTenantUsage
	c.AddCommand(newConnsKill(g))
	return c
}

func connRow(c listener.ConnInfo) []string {
	age := max(time.Since(c.Started), 0).Round(time.Second)
	return []string{c.ID, c.Listener, c.Client, c.Tenant, c.Stack, c.Host, age.String(), strconv.FormatInt(c.BytesIn, 10), strconv.FormatInt(c.BytesOut, 10), c.Name}
}

func newConnsKill(g *globals) *cobra.Command {
	c := remote(g, &cobra.Command{
		Use:   "kill ID",
		Short: "End one connection now",
		Example: `  # txco conns lists the IDs
  txco conns kill 5f0c1e2a9b3d4c01`,
	}, func(c *cobra.Command, client *admin.Client, args []string) error {
		if err := client.Kill(c.Context(), args[0]); err != nil {
			return err
		}
		say(c, "killed %s", args[0])
		return nil
	})
	c.Flag("tenant").Usage = onlyTenantUsage
	return c
}
