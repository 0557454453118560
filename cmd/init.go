package cmd

import (
	"fmt"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/scaffold"
)

func newInit() *cobra.Command {
	return &cobra.Command{
		Use:   "init STACK [DIR]",
		Short: "Start a stack, with working rules and a test",
		Long: `Write a working inlet and a transcript for it in DIR/OPS. Both shop and shop/_tcp
give shop/_tcp; shop/_echo gives an echo inlet. Nothing is overwritten.`,
		Example: `  # Write ./OPS/shop/_tcp, then try it and test it
  txco init shop
  txco run shop
  txco test`,
		Args: operands,
		RunE: func(c *cobra.Command, args []string) error {
			inlet, err := scaffold.Inlet(stackArg(args[0]))
			if err != nil {
				return usageError{err}
			}
			files, err := scaffold.Write(dirArg(args[1:]), inlet)
			if err != nil {
				return err
			}
			for _, file := range files {
				say(c, "wrote %s", file)
			}
			var dir string
			if len(args) > 1 {
				dir = " " + plain.Line(shellWord(args[1]))
			}
			w := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 3, ' ', 0)
			fmt.Fprintf(w, `
Next:

  txco run %[1]s%[2]s	# type ping; add --trace to see the rules at work
  txco test%[2]s	# play the transcript
  txco dev%[2]s	# serve on loopback, reloading on every save
  txco push %[1]s%[2]s	# deploy to a running txco serve
`, inlet, dir)
			return w.Flush()
		},
	}
}

var safeInShell = regexp.MustCompile(`^[\w./:-]+$`)

// shellWord quotes text, if it must be, for a command that is shown to be pasted.
func shellWord(text string) string {
	return choose(safeInShell.MatchString(text), text, "'"+strings.ReplaceAll(text, "'", `'\''`)+"'")
}
