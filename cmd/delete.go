package cmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/control"
)

func newDelete(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "delete STACK",
		Short: "Delete a stack and its versions",
		Long: `Delete a stack, its versions, its sinks and its own secrets, for good. Its connections
close at their next event. Its kv, streams, hostnames and nested stacks stay.

It is refused while one of its sinks has records to deliver.`,
		Example: `  txco delete shop/_tcp

  # In a script
  txco delete shop/_tcp --yes`,
	}
	confirm := confirmation(c, "delete", "deleted")
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		stack := stackArg(args[0])
		what, err := describeStack(c.Context(), client, stack)
		if err == nil {
			err = confirm(stack, what)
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

// describeStack names what goes with a stack.
func describeStack(ctx context.Context, client *admin.Client, stack string) (string, error) {
	versions, err := client.Versions(ctx, stack)
	if err != nil {
		return "", err
	}
	sinks, err := client.Sinks(ctx)
	sinks = slices.DeleteFunc(sinks, func(s control.Sink) bool { return s.Stack != stack })
	what := "the stack " + stack
	if len(sinks) > 0 {
		what += ", its " + plain.Count(len(sinks), "sink")
	}
	return what + " and its " + plain.Count(len(versions), "version"), err
}

func newTenantDelete(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "delete SLUG",
		Short: "Delete a tenant and all that it has",
		Long: `Delete a tenant with its stacks, hostnames, kv, streams, sinks, secrets and tokens,
for good. Records that its sinks have yet to deliver go too. Its connections close at
their next event. Its usage totals stay, for the last bill.`,
		Example: "  txco tenant delete acme",
	}
	confirm := confirmation(c, "delete", "deleted")
	return onTenant(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		if args[0] == "" {
			return usagef("the slug is empty")
		}
		err := confirm(args[0], "the tenant "+args[0]+" with its stacks, hostnames, kv, secrets, tokens, sinks and streams, delivered or not")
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
// Its messages say what is at stake with a verb, in two forms.
func confirmation(c *cobra.Command, verb, done string) func(name, what string) error {
	yes := c.Flags().Bool("yes", false, "do not ask for confirmation")
	return func(name, what string) error {
		switch {
		case *yes:
			return nil
		case !term.IsTerminal(int(os.Stdin.Fd())):
			return fmt.Errorf("this would %s %s\nnothing was %s; confirm with --yes", verb, what, done)
		}
		remark(c, "this will %s %s; type %s to confirm:", verb, what, name)
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a refusal
		if strings.TrimSpace(answer) != name {
			return errors.New("nothing was " + done)
		}
		return nil
	}
}
