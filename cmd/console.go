package cmd

import (
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/console"
	"github.com/txco/txco/cmd/internal/dev"
)

func newConsole(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "console",
		Short: "Serve a page of connections, traffic, streams and errors",
		Long: `Serve the console on loopback, and print its URL. The URL holds a key that is new
at each start: whoever has it can see clients' data, send to them and close them.

The operator sees every tenant, unless --tenant names one.`,
		Example: `  # For the daemon on this machine
  txco console

  # For a remote daemon, as one of its tenants
  txco console --target https://txco.example.com:7443 --token-file acme.token`,
	}
	var addr netip.AddrPort
	parsedVar(c.Flags(), &addr, dev.ParseAddr, "addr", console.DefaultAddr, "loopback `address` of the page; a free port if the default is taken")
	asJSON := c.Flags().Bool("json", false, "print the URL as one line of JSON")
	return remote(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		ctx, stop := untilInterrupted(c)
		defer stop()
		if _, err := client.Status(ctx); err != nil {
			return err
		}
		page, err := console.Listen(addr, client)
		if err != nil {
			return fmt.Errorf("%w\nstop what holds the port, or choose another with --addr", err)
		}
		if *asJSON {
			_ = printJSONLine(c, struct { // a closed stdout stops nobody from using the page
				URL string `json:"url"`
			}{page.URL()})
		} else {
			fmt.Fprintln(c.OutOrStdout(), page.URL())
		}
		remark(c, "open that in a browser; Ctrl-C stops")
		return page.Serve(ctx)
	})
}
