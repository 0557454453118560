package cmd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/traceview"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

func newTrace(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "trace [STACK]",
		Short: "Show each run as it happens",
		Long: `Show each run of a daemon as it happens: which rules fired, why the others did
not, what each wrote, and the fuel. STACK also takes in the stacks nested in it.

A trace shows clients' data, except for what rules name in redact and omit. It
never holds up a connection: runs that it cannot keep up with are only counted.`,
		Example: `  # Watch shop and shop/_tcp until Ctrl-C
  txco trace shop

  # Follow one device, through its reconnects
  txco trace --name 356307042441013

  # Record it until Ctrl-C, as a test that txco test plays
  txco trace --name 356307042441013 --txtest > OPS/gps/_tcp/trouble.txtest

  # Only the runs that went wrong
  txco trace --json | jq 'select(.status != "ok")'`,
	}
	asJSON := c.Flags().Bool("json", false, "print one line of JSON for each run")
	asTranscript := c.Flags().Bool("txtest", false, "record a transcript for txco test, until Ctrl-C")
	c.MarkFlagsMutuallyExclusive("json", "txtest")
	only := addFilterFlags(c)
	return remoteListing(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		filter, err := only.parse()
		if err != nil {
			return err
		}
		var stack string
		if len(args) > 0 {
			stack = stackArg(args[0])
		}
		status, err := client.Status(c.Context())
		if err != nil {
			return err
		}
		if stack != "" && !slices.ContainsFunc(status.Stacks, func(s control.Stack) bool { return strings.HasPrefix(s.Name+"/", stack+"/") }) {
			remark(c, "note: no stack %s is deployed yet; `txco status` lists those that are", stack)
		}

		ctx, stop := untilInterrupted(c)
		defer stop()
		attached := func() {
			remark(c, "tracing %s%s; Ctrl-C stops", choose(stack == "", "every stack", stack), describeFilter(filter))
		}
		if *asTranscript {
			defer context.AfterFunc(ctx, stop)() // so that a second Ctrl-C ends it at once
			return recordTranscript(ctx, c, client.Only(filter), stack, attached)
		}
		defer exitIfStuck(ctx, time.Second)()
		show := func(t route.Trace) error {
			if *asJSON {
				if t.Missed > 0 {
					remark(c, "note: missed %s", plain.Count(int(t.Missed), "run"))
				}
				return printJSONLine(c, t)
			}
			traceview.Write(c.OutOrStdout(), t)
			return nil
		}
		options := admin.TraceOptions{Stack: stack}
		err = acrossUpgrades(ctx, c, client, func() error { return client.Only(filter).Trace(ctx, options, attached, show) })
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			fmt.Fprintln(c.ErrOrStderr(), choose(status.Throwaway, "txco dev has stopped, or is restarting its listeners", "the daemon has stopped"))
		}
		return err
	})
}

// acrossUpgrades calls trace, and calls it again each time that it ends because another process has
// taken the daemon's place.
func acrossUpgrades(ctx context.Context, c *cobra.Command, client *admin.Client, trace func() error) error {
	status, err := client.Status(ctx)
	if err != nil {
		return err
	}
	for {
		if err := trace(); err != nil || status.Throwaway {
			return err
		}
		former := status.PID
		status, err = client.Status(ctx)
		if replaced := err == nil && status.PID != former; !replaced {
			return nil
		}
		remark(c, "note: a new daemon has taken over; runs during the change are not shown")
	}
}
