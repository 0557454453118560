package cmd

import (
	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/errview"
)

func newErrors(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "errors",
		Short: "Show what has gone wrong lately",
		Long: `Show what has gone wrong lately, the latest last: failed rules and ops, exhausted
budgets, input that was dropped or misread, and connections that ended badly.

The daemon keeps the last 100 different errors of each tenant, in memory, and
counts their repeats. With --name, --conn or --client, it counts only those of
the connections that match.`,
		Example: `  txco errors

  # One device's, on any of its connections
  txco errors --name 356307042441013

  # Only the ops that failed
  txco errors --json | jq '.[] | select(.kind == "op")'`,
	}
	asJSON := jsonFlag(c)
	only := addFilterFlags(c)
	remoteListing(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		filter, err := only.parse()
		if err != nil {
			return err
		}
		entries, err := client.Only(filter).Errors(c.Context())
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(c, entries)
		case len(entries) == 0:
			say(c, "no errors%s", describeFilter(filter))
		}
		for _, e := range entries {
			errview.Write(c.OutOrStdout(), e)
		}
		return nil
	})
	c.Flag("tenant").Usage = onlyTenantUsage
	return c
}
