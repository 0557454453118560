package cmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/console"
	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/dev"
	"github.com/txco/txco/cmd/internal/logging"
)

func newDev(g *globals) *cobra.Command {
	var (
		n nodeFlags
		o dev.Options
	)
	c := &cobra.Command{
		Use:   "dev [DIR]",
		Short: "Serve a workspace on loopback, reloading on every save",
		Long: `Serve the stacks in DIR/OPS on loopback, and apply them again on every save.

A save with errors prints them and leaves the previous rules live. kv, secrets and
streams last until dev exits, and nothing that txco serve keeps is touched. Sinks
deliver for real. They and HTTP ops may also reach loopback.`,
		Example: `  # Serve ./OPS, then connect with: nc 127.0.0.1 5050
  txco dev

  # Choose among several inlets, on another port
  txco dev ~/rules --stack shop/_tcp --addr 6000`,
		Args: operands,
		RunE: func(c *cobra.Command, args []string) error {
			o.Dir, o.DataDir, o.Stack, o.Out = dirArg(args), g.dataDir, stackArg(o.Stack), c.OutOrStdout()
			return n.run(func(stop, abort context.Context, node daemon.Options) error {
				o.Node = node
				return dev.Run(stop, abort, o)
			})
		},
	}
	f := c.Flags()
	f.SortFlags = false
	f.StringVar(&o.Stack, "stack", "", "`stack` that the plain port leads to (default the only _tcp inlet)")
	_ = c.RegisterFlagCompletionFunc("stack", completeLocalStack) // fails only for a flag that has one
	parsedVar(f, &o.Addr, dev.ParseAddr, "addr", "127.0.0.1:5050", "`address` of the plain port; port 0 picks a free one")
	parsedVar(f, &o.TLSAddr, dev.ParseAddr, "tls-addr", "127.0.0.1:6697", "`address` of the TLS port, routed by STACK.localhost")
	parsedVar(f, &o.EchoAddr, dev.ParseAddr, "echo-addr", "127.0.0.1:7007", "`address` of the TLS port for _echo inlets")
	parsedVar(f, &o.ConsoleAddr, dev.ParseAddr, "console-addr", console.DefaultAddr, "`address` of the console; a free port if the default is taken")
	n.add(f, nodeDefaults{idleTimeout: time.Hour, usageLog: logging.UsageOff, loopback: true, secretKey: "a new key in memory"})
	return c
}
