package cmd

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
)

func newDelete(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "delete STACK",
		Short: "Delete a stack and its versions",
		Long: `Delete a stack, its versions and its own secrets, for good. Its connections close at
their next event. Its kv, hostnames and nested stacks stay.`,
		Example: `  txco delete shop/_tcp

  # In a script
  txco delete shop/_tcp --yes`,
	}
	confirm := confirmation(c)
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		stack := stackArg(args[0])
		versions, err := client.Versions(c.Context(), stack)
		if err == nil {
			err = confirm(stack, "the stack "+stack+" and its "+plain.Count(len(versions), "version"))
		}
		if err == nil {
			err = client.DeleteStack(c.Context(), stack)
		}
		if err == nil {
			say(c, "deleted %s", stack)
		}
		return err
	})
}

func newTenantDelete(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "delete SLUG",
		Short: "Delete a tenant and all that it has",
		Long: `Delete a tenant with its stacks, hostnames, kv, secrets and tokens, for good. Its
connections close at their next event. Its usage totals stay, for the last bill.`,
		Example: "  txco tenant delete acme",
	}
	confirm := confirmation(c)
	return onTenant(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		if args[0] == "" {
			return usagef("the slug is empty")
		}
		err := confirm(args[0], "the tenant "+args[0]+" with its stacks, hostnames, kv, secrets and tokens")
		if err == nil {
			err = client.DeleteTenant(c.Context())
		}
		if err == nil {
			say(c, "deleted %s", args[0])
		}
		return err
	})
}

// confirmation adds --yes, and returns a function that otherwise has the user type a name.
func confirmation(c *cobra.Command) func(name, what string) error {
	yes := c.Flags().Bool("yes", false, "do not ask for confirmation")
	return func(name, what string) error {
		switch {
		case *yes:
			return nil
		case !term.IsTerminal(int(os.Stdin.Fd())):
			return fmt.Errorf("this would delete %s\nnothing was deleted; confirm with --yes", what)
		}
		remark(c, "this deletes %s; type %s to confirm:", what, name)
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a refusal
		if strings.TrimSpace(answer) != name {
			return errors.New("nothing was deleted")
		}
		return nil
	}
}
