package cmd

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
)

// drainPollEvery is how often drain --wait asks how many connections are left.
const drainPollEvery = 200 * time.Millisecond

func newDrain(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "drain",
		Short: "Turn new connections away, or take them again",
		Long: `Answer new connections with "503 draining", and fail /healthz. The daemon keeps
running, until --resume or a restart puts it back in service.

Open connections carry on. With --wait, the daemon closes them at even intervals,
so that their clients do not all reconnect at once. It goes on with that if this
command is interrupted; --resume stops it.`,
		Example: `  # Take the node out of rotation
  txco drain

  # Also empty it over five minutes, ahead of a restart
  txco drain --wait 5m

  # Put it back
  txco drain --resume`,
	}
	resume := c.Flags().Bool("resume", false, "take new connections again, and stop closing open ones")
	wait := c.Flags().Duration("wait", 0, "close the open connections over this time, and then return")
	asJSON := jsonFlag(c)
	return remoteNode(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		if c.Flags().Changed("wait") {
			if *resume {
				return usagef("--resume stops what --wait starts; give only one of them")
			}
			return emptyNode(c, client, *wait, *asJSON)
		}
		drain, err := client.Drain(c.Context(), *resume)
		if err != nil {
			return err
		}
		if drain.Draining {
			return printResult(c, *asJSON, drain, "draining, with %s open; `txco drain --resume` takes new ones again", plain.Count(drain.Conns, "connection"))
		}
		return printResult(c, *asJSON, drain, "taking new connections")
	})
}

// emptyNode has the daemon close its connections over period, and waits until it has none.
func emptyNode(c *cobra.Command, client *admin.Client, period time.Duration, asJSON bool) error {
	drain, err := client.CloseGradually(c.Context(), period)
	if err == nil && drain.Conns > 0 {
		remark(c, "closing %s over %v; `txco drain --resume` stops that", plain.Count(drain.Conns, "connection"), period)
	}
	for err == nil && drain.Closing && drain.Conns > 0 {
		time.Sleep(drainPollEvery)
		drain, err = client.DrainState(c.Context())
	}
	if err != nil {
		return err
	}
	if !drain.Draining || drain.Conns > 0 {
		err = fmt.Errorf("the drain was stopped, with %s open", plain.Count(drain.Conns, "connection"))
	}
	return printOutcome(c, asJSON, drain, err, "drained: no connection is open; `txco drain --resume` takes new ones again")
}

func newHealth(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "health",
		Short: "Exit with 1 unless the daemon is healthy",
		Long: `Ask the daemon what /healthz would answer. It needs no --metrics-addr.
A daemon that is draining, or does not answer, is not healthy.`,
		Example: `  # As a container's health check
  txco health`,
	}
	asJSON := jsonFlag(c)
	return remoteNode(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		health, err := client.Health(c.Context())
		if err != nil {
			return err
		}
		if !health.Healthy {
			err = fmt.Errorf("the daemon is not healthy: %s", strings.Join(health.Causes, "; "))
		}
		return printOutcome(c, *asJSON, health, err, "ok")
	})
}
