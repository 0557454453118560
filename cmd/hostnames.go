package cmd

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route/control"
)

func newHostnames(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "hostnames",
		Short: "Bind hostnames to stacks",
		Long: `A TLS connection whose server name is a verified hostname enters the inlet of
that hostname's stack: shop/_tcp for the stack shop.`,
		Example: `  txco hostnames add shop.localhost --stack shop
  txco hostnames list`,
	}
	return holding(c, newHostnamesAdd(g), newHostnamesVerify(g), newHostnamesList(g), newHostnamesRemove(g))
}

func newHostnamesAdd(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "add HOST",
		Short: "Bind a hostname to a stack, or move it to another",
		Example: `  # A local name is verified at once
  txco hostnames add shop.localhost --stack shop

  # For any other, this prints the TXT record to create
  txco hostnames add shop.example.com --stack shop

  # Or vouch for it, as the operator
  txco hostnames add shop.example.com --stack shop --verified

  # Every name directly under it, for txco expose
  txco hostnames add '*.dev.example.com'`,
	}
	stack := c.Flags().String("stack", "", "`stack` whose inlets the name leads to: shop, not shop/_tcp (required, except for a wildcard)")
	asJSON := jsonFlag(c)
	verified := c.Flags().Bool("verified", false, "vouch, as the operator, that the tenant owns the name")
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		if *stack == "" && !strings.HasPrefix(args[0], "*.") {
			return usagef("missing --stack: name the stack that the hostname leads to, such as --stack shop")
		}
		h, err := client.AddHostname(c.Context(), args[0], stackArg(*stack), *verified)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(c, h)
		}
		sayHostname(c, h)
		return nil
	})
}

func sayHostname(c *cobra.Command, h control.Hostname) {
	leadsTo := cmp.Or(h.Stack, "the agents that expose its names")
	if h.Verified {
		say(c, "%s is verified and leads to %s", h.Name, leadsTo)
		return
	}
	name, text := control.VerificationRecord(h)
	say(c, "%s is bound to %s, but routes nothing while it is unverified. Create this DNS record:", h.Name, leadsTo)
	say(c, "")
	say(c, "  %s. TXT %q", name, text)
	say(c, "")
	say(c, "Then run `txco hostnames verify %s%s`.", choose(strings.HasPrefix(h.Name, "*"), "'"+h.Name+"'", h.Name), choose(c.Flags().Changed("tenant"), " --tenant "+h.Tenant, ""))
	say(c, "Or the operator can vouch for the name, by adding it with --verified.")
}

func newHostnamesVerify(g *globals) *cobra.Command {
	return remote(g, &cobra.Command{
		Use:   "verify HOST",
		Short: "Check a hostname's TXT record, and start routing it",
		Long: `Have the daemon look up the TXT record that txco hostnames add printed. If DNS
holds something else, this says what.`,
		Example: `  txco hostnames add shop.example.com --stack shop
  txco hostnames verify shop.example.com`,
	}, func(c *cobra.Command, client *admin.Client, args []string) error {
		h, err := client.VerifyHostname(c.Context(), args[0])
		if err == nil {
			sayHostname(c, h)
		}
		return err
	})
}

func newHostnamesList(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "list",
		Short: "List hostnames",
		Example: `  txco hostnames list
  txco hostnames list --all-tenants --json`,
	}
	const none = "no hostnames; bind one with `txco hostnames add HOST --stack STACK`"
	return remoteTable(g, c, (*admin.Client).Hostnames, none, "HOSTNAME TENANT STACK STATE", func(h control.Hostname) []string {
		return []string{h.Name, h.Tenant, h.Stack, choose(h.Verified, "verified", "unverified")}
	})
}

func newHostnamesRemove(g *globals) *cobra.Command {
	return remote(g, &cobra.Command{
		Use:     "remove HOST",
		Short:   "Unbind a hostname; its connections close at their next event",
		Example: "  txco hostnames remove shop.localhost",
	}, func(c *cobra.Command, client *admin.Client, args []string) error {
		if err := client.RemoveHostname(c.Context(), args[0]); err != nil {
			return err
		}
		say(c, "removed %s", args[0])
		return nil
	})
}
