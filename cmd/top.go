package cmd

import (
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/txco/txco/cmd/internal/activity"
	"github.com/txco/txco/cmd/internal/admin"
)

const minTopInterval = 100 * time.Millisecond

func newTop(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "top",
		Short: "Show who is busiest, and what is behind or failing",
		Long: `Show a node's rates by tenant, stack and connection, the busiest first, with the
sinks' backlogs and the latest errors. A connection appears under its name, or else
its ID.

In a terminal it goes on until q or Ctrl-C; space pauses it, and m and b sort by
messages and bytes. Otherwise it prints one sample, with ten rows of each table.`,
		Example: `  txco top

  # Relays have bytes and no messages
  txco top --sort bytes

  # The noisiest device over ten seconds
  txco top --interval 10s --json | jq '.conns[0]'`,
	}
	asJSON := c.Flags().Bool("json", false, "print one sample as JSON, with every row")
	interval := c.Flags().Duration("interval", 2*time.Second, "how long each sample takes")
	orders := []string{string(activity.ByMessages), string(activity.ByBytes)}
	order := c.Flags().String("sort", orders[0], "the `rate` to sort by: messages or bytes")
	_ = c.RegisterFlagCompletionFunc("sort", completeWords(orders)) // fails only for a flag that has one
	remoteListing(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		if !slices.Contains(orders, *order) {
			return usagef("--sort is %q; choose messages or bytes", *order)
		}
		if *interval < minTopInterval {
			return usagef("--interval is %v; give %v or more", *interval, minTopInterval)
		}
		sampler := &activity.Sampler{Client: client, Interval: *interval}
		if err := sampler.Start(c.Context()); err != nil {
			return err
		}
		if !*asJSON && isScreen() {
			ctx, stop := untilInterrupted(c)
			defer stop()
			return activity.Show(ctx, sampler, activity.Order(*order), os.Stdin, os.Stdout)
		}
		sample, err := sampler.Next(c.Context())
		if err != nil {
			return err
		}
		sample.Sort(activity.Order(*order))
		if *asJSON {
			return printJSON(c, sample)
		}
		return sample.Write(c.OutOrStdout())
	})
	c.Flag("tenant").Usage = onlyTenantUsage
	return c
}

// isScreen reports whether the command has a keyboard, and a terminal that it can redraw.
func isScreen() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb"
}
