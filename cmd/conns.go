package cmd

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/listener"
)

const connsTenantUsage = "only this tenant's connections, by `slug` (default that of a tenant's token, else everyone's)"

func newConns(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "conns",
		Short: "List the open connections, or kill one",
		Long:  "List the open connections, oldest first. An ID is the conn field of the log.",
		Example: `  txco conns
  txco conns --tenant acme --json
  txco conns --topic d7
  txco conns kill 5f0c1e2a9b3d4c01`,
	}
	asJSON := jsonFlag(c)
	topic := c.Flags().String("topic", "", "only the members of the topic of this `name`")
	remoteListing(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		conns, err := client.Conns(c.Context(), *topic)
		if err != nil {
			return err
		}
		none := choose(*topic == "", "no open connections", fmt.Sprintf("topic %q has no members on this node", *topic))
		return printList(c, *asJSON, conns, none, "ID LISTENER CLIENT TENANT STACK HOST AGE IN OUT", connRow)
	})
	c.Args = subcommand
	c.Flag("tenant").Usage = connsTenantUsage
	c.AddCommand(newConnsKill(g))
	return c
}

func connRow(c listener.ConnInfo) []string {
	age := max(time.Since(c.Started), 0).Round(time.Second)
	return []string{c.ID, c.Listener, c.Client, c.Tenant, c.Stack, c.Host, age.String(), strconv.FormatInt(c.BytesIn, 10), strconv.FormatInt(c.BytesOut, 10)}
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
	c.Flag("tenant").Usage = connsTenantUsage
	return c
}

func newDrain(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "drain",
		Short: "Turn new connections away, or take them again",
		Long: `Answer new connections with "503 draining", and fail /healthz. Open connections
carry on, and the daemon keeps running. A restart ends it too.`,
		Example: `  # Take the node out of rotation, and watch it empty
  txco drain
  txco conns

  # Put it back
  txco drain --resume`,
	}
	resume := c.Flags().Bool("resume", false, "take new connections again")
	return remoteNode(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		drain, err := client.Drain(c.Context(), *resume)
		if err != nil {
			return err
		}
		if drain.Draining {
			say(c, "draining, with %s open; `txco drain --resume` takes new ones again", plain.Count(drain.Conns, "connection"))
		} else {
			say(c, "taking new connections")
		}
		return nil
	})
}
