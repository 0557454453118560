package cmd

import (
	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/control"
)

func newSecrets(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "secrets",
		Short: "Keep the credentials that ops and sinks use",
		Long: `A secret is stored encrypted and never shown. A rule puts one in a request
WITH secrets.headers.Authorization.secret = "API_KEY".`,
		Example: `  txco secrets set API_KEY
  txco secrets list`,
	}
	return holding(c, newSecretsSet(g), newSecretsList(g), newSecretsRemove(g), newSecretsRekey(g))
}

// onSecret is remote for a command that works on one secret.
func onSecret(g *globals, c *cobra.Command, run func(c *cobra.Command, client *admin.Client, name, stack string) error) *cobra.Command {
	given := c.Flags().String("stack", "", "the one `stack` that the secret is for, such as shop/_tcp (default all the tenant's)")
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		stack := stackArg(*given)
		// An unset shell variable must not hand a secret to every stack.
		if stack == "" && c.Flags().Changed("stack") {
			return usagef("--stack is empty; name a stack, or leave the flag out")
		}
		return run(c, client, args[0], stack)
	})
}

func newSecretsSet(g *globals) *cobra.Command {
	c := onSecret(g, &cobra.Command{
		Use:   "set NAME",
		Short: "Set a secret from stdin",
		Long: `Set or replace a secret. On a terminal this asks for one line, without echo.
Otherwise the value is all of stdin, less one last newline.`,
		Example: `  # Type it
  txco secrets set API_KEY

  # From a file, for one stack alone
  txco secrets set API_KEY --stack shop/_tcp < api.key`,
	}, func(c *cobra.Command, client *admin.Client, name, stack string) error {
		value, err := readHidden("Value of " + plain.Line(name) + ": ")
		if err != nil {
			return err
		}
		if err := client.SetSecret(c.Context(), name, stack, value); err != nil {
			return err
		}
		say(c, "set %s for %s", name, choose(stack == "", "every stack", stack))
		return nil
	})
	c.Args = func(c *cobra.Command, args []string) error {
		if len(args) > 1 { // operands would print it
			return usagef("the value comes from stdin, never from an argument; usage: %s", c.UseLine())
		}
		return operands(c, args)
	}
	return c
}

func newSecretsList(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "list",
		Short: "List secrets, without their values",
		Example: `  txco secrets list
  txco secrets list --all-tenants --json`,
	}
	const none = "no secrets; add one with `txco secrets set NAME`"
	return remoteTable(g, c, (*admin.Client).Secrets, none, "NAME TENANT STACK UPDATED", func(s control.Secret) []string {
		return []string{s.Name, s.Tenant, s.Stack, localTime(s.Updated)}
	})
}

func newSecretsRemove(g *globals) *cobra.Command {
	return onSecret(g, &cobra.Command{
		Use:     "remove NAME",
		Short:   "Remove a secret",
		Example: "  txco secrets remove API_KEY --stack shop/_tcp",
	}, func(c *cobra.Command, client *admin.Client, name, stack string) error {
		if err := client.RemoveSecret(c.Context(), name, stack); err != nil {
			return err
		}
		say(c, "removed %s%s", name, choose(stack == "", "", " of "+stack))
		return nil
	})
}
