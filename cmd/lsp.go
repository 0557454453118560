package cmd

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/lsp"
)

func newLSP() *cobra.Command {
	c := &cobra.Command{
		Use:   "lsp",
		Short: "Serve txcl to an editor, as a language server",
		Long: `Speak the Language Server Protocol on stdin and stdout. An editor starts this command, and gets
lint's errors and warnings as you type, quick fixes, completion, hover, definitions, formatting and colours.
It needs no daemon, and writes no file.`,
		Example: `  # The command to give your editor for *.txcl
  txco lsp`,
		Args: operands,
		RunE: func(c *cobra.Command, _ []string) error {
			return lsp.Serve(c.Context(), io.NopCloser(c.InOrStdin()), c.OutOrStdout(), daemon.Handlers())
		},
	}
	c.Flags().Bool("stdio", true, "changes nothing; some editors pass it to every language server")
	return c
}
