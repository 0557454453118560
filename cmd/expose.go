package cmd

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/cmd/internal/agent"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/tunnel"
)

type exposeFlags struct {
	remoteFlags
	agent   agent.Options
	targets []string
	logs    logging.Options
}

func newExpose() *cobra.Command {
	var e exposeFlags
	c := &cobra.Command{
		Use:   "expose [[HOST:]PORT]",
		Short: "Let a daemon's clients reach a port behind NAT",
		Long: `Connect to a daemon's --admin-addr as an agent, and carry its relays to one port,
or to what --allow admits. This machine listens on nothing.

The agent connects again by itself, and HTTPS_PROXY applies. It exits with 1 when a
newer agent takes its name, its token is revoked or its tenant is suspended.`,
		Example: `  # One port, under a hostname that the tenant has verified
  txco expose 3000 --hostname me.dev.example.com --target https://door:7443 --token-file token

  # A network, for rules that set @forward.res.via = "site7"
  txco expose --name site7 --allow '10.0.0.0/24:502' --target https://door:7443 --token-file token`,
		Args: operands,
		RunE: e.expose,
	}
	f, o := c.Flags(), &e.agent
	f.SortFlags = false
	f.StringVar(&o.Hostname, "hostname", "", "verified `hostname` whose connections on ;handler=forward listeners come here")
	f.StringVar(&o.Name, "name", "", "`name` by which the tenant's rules reach this agent (default the hostname)")
	f.StringArrayVar(&o.Allow, "allow", nil, "`destinations` that rules may choose from, in place of PORT, each HOST[:PORT[-PORT]] or a network; repeatable")
	f.StringArrayVar(&e.targets, "target", nil, "`URLs` of each node's --admin-addr; repeatable")
	e.addCredentials(f)
	e.withTenant(c)
	f.DurationVar(&o.Limits.Keepalive, "keepalive", channel.DefaultLimits().Keepalive, "silence after which a node is taken for dead")
	addLogFlags(f, &e.logs, "warn")
	return c
}

func (e *exposeFlags) expose(c *cobra.Command, args []string) error {
	o, err := e.settle(args)
	if err != nil {
		return err
	}
	logs, err := logging.Open(e.logs)
	if err != nil {
		return err
	}
	defer logs.Close()
	out := logging.NewQueue(c.OutOrStdout(), func(dropped uint64) []byte {
		return fmt.Appendf(nil, "%d lines were dropped: stdout did not take them\n", dropped)
	})
	defer out.Close()
	o.Logger, o.Say = logs.Logger, func(line string) { fmt.Fprintln(out, plain.Line(line)) }
	a, err := agent.New(o)
	if err != nil {
		return usageError{err}
	}
	stop, _, release := watchSignals()
	defer release()
	return a.Run(stop)
}

func (e *exposeFlags) settle(args []string) (o agent.Options, err error) {
	o = e.agent
	o.Tenant, o.Version, o.Credentials = e.tenant, version(), e.credentials
	o.AllowPlainHTTP = e.allowPlainHTTP
	switch {
	case len(args) == 0 && len(entries(o.Allow)) == 0:
		return o, usagef("missing PORT; give the one to expose, such as 3000, or destinations with --allow")
	case len(args) > 0 && len(o.Allow) > 0:
		return o, usagef("give PORT or --allow, not both")
	case o.Name == "" && o.Hostname == "":
		return o, usagef("the agent has no name; give --hostname, --name or both")
	case len(entries(e.targets)) == 0:
		return o, usagef("missing --target; give the URL of the daemon's --admin-addr, such as https://door:7443")
	}
	if len(args) > 0 {
		o.To, err = tunnel.ParseDestination(choose(strings.Contains(args[0], ":"), args[0], "localhost:"+args[0]))
		if err != nil {
			return o, usageError{fmt.Errorf("%q is not [HOST:]PORT: %w", args[0], err)}
		}
	}
	for _, text := range entries(e.targets) {
		target, err := parseAdminURL(text, e.allowPlainHTTP)
		if err != nil {
			return o, usagef("--target: %w", err)
		}
		o.Targets = append(o.Targets, target)
	}
	_, _, err = e.credentials()
	return o, err
}
