package cmd

import (
	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/workspace"
)

func newPull(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "pull STACK [DIR]",
		Short: "Write a deployed stack's rules back to disk",
		Long: `Write a stack's rules to DIR/OPS/STACK, byte for byte as they were pushed.

If other rules are there, nothing is written without --force. Nested stacks and
files that are not rules are left alone.`,
		Example: `  # See what is deployed, away from your own edits
  txco pull shop/_tcp /tmp/live

  # Put ./OPS/shop/_tcp back as it was at version 3
  txco pull shop/_tcp --version 3 --force`,
	}
	number := c.Flags().Int("version", 0, "`number` of the version (default the current one)")
	force := c.Flags().Bool("force", false, "replace or remove the rules that differ")
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		if *number < 1 && c.Flags().Changed("version") {
			return usagef("--version: versions start at 1; `txco versions` lists them")
		}
		source, err := client.Pull(c.Context(), stackArg(args[0]), *number)
		if err != nil {
			return err
		}
		saved, err := workspace.Save(dirArg(args[1:]), source, *force)
		if err != nil {
			return err
		}
		say(c, "%s holds %s (%d written, %d removed)", saved.Folder, plain.Count(len(source.Files), "file"), saved.Written, saved.Removed)
		return nil
	})
}
