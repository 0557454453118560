package cmd

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/control"
)

func newActivate(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:        "activate STACK",
		Short:      "Put a stack back in service, or roll it back",
		SuggestFor: []string{"rollback"},
		Example: `  # Undo a deactivation
  txco activate shop/_tcp

  # Roll back; txco versions lists the numbers
  txco activate shop/_tcp --to 3`,
	}
	to := c.Flags().Int("to", 0, "`version` to make live (default the current one)")
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		if *to == 0 && c.Flags().Changed("to") {
			return usagef("--to: versions start at 1; `txco versions` lists them")
		}
		stack, err := client.Activate(c.Context(), stackArg(args[0]), *to)
		if err != nil {
			return err
		}
		sayTerms(c, stack.Terms)
		say(c, "%s: version %d is active (%s)", stack.Name, stack.Version, plain.Contents(stack.Rules, stack.Sinks))
		return nil
	})
}

func newDeactivate(g *globals) *cobra.Command {
	return remote(g, &cobra.Command{
		Use:   "deactivate STACK",
		Short: "Take a stack out of service",
		Long: `Take a stack out of service. New connections to it are closed at once, and open
ones at their next event. Its versions are kept.`,
		Example: `  # Close the door; txco activate opens it again
  txco deactivate shop/_tcp`,
	}, func(c *cobra.Command, client *admin.Client, args []string) error {
		stack, err := client.Deactivate(c.Context(), stackArg(args[0]))
		if err != nil {
			return err
		}
		say(c, "%s is inactive; `txco activate` brings version %d back", stack.Name, stack.Version)
		return nil
	})
}

func newVersions(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "versions [STACK]",
		Short: "List the versions of a stack, or delete old ones",
		Example: `  # Find a version to roll back to
  txco versions shop/_tcp

  # Delete all but the last five of every stack
  txco versions --prune --keep 5`,
	}
	asJSON := jsonFlag(c)
	prune := c.Flags().Bool("prune", false, "delete old versions of STACK, or of every stack, except the current one")
	keep := c.Flags().Int("keep", 1, "how many of the newest `versions` --prune leaves")
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		switch {
		case *prune:
			return pruneVersions(c, client, args, *keep, *asJSON)
		case c.Flags().Changed("keep"):
			return usagef("--keep goes with --prune")
		case len(args) == 0:
			return usagef("missing STACK")
		}
		versions, err := client.Versions(c.Context(), stackArg(args[0]))
		if err != nil {
			return err
		}
		return printList(c, *asJSON, versions, "no versions", "VERSION RULES SINKS CREATED DIGEST CURRENT", func(v control.Version) []string {
			return []string{strconv.Itoa(v.Number), strconv.Itoa(v.Rules), strconv.Itoa(v.Sinks), localTime(v.Created), v.Digest[:min(len(v.Digest), 12)], choose(v.Current, "yes", "")}
		})
	})
}

func pruneVersions(c *cobra.Command, client *admin.Client, args []string, keep int, asJSON bool) error {
	stack := stackArg(strings.Join(args, ""))
	switch {
	case keep == 0:
		return usagef("--keep: give 1 or more, so that no version's number is used twice")
	case len(args) > 0 && stack == "": // an unset shell variable must not prune them all
		return usagef("STACK is empty; give one, or leave it out to prune every stack")
	}
	pruned, err := client.Prune(c.Context(), stack, keep)
	if err != nil {
		return err
	}
	return printResult(c, asJSON, pruned, "deleted %s", plain.Count(pruned.Deleted, "version"))
}
