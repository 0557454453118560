package cmd

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/ingress"
	"github.com/txco/txco/listener"
)

func newServe(g *globals) *cobra.Command {
	var (
		n           nodeFlags
		addrs       []string
		routes      []string
		ingressFile string
	)
	c := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon",
		Long: `Run the daemon in the foreground, logging to stderr.

A connection is routed by its verified hostname, else by its listener's ingress
route; with neither it is closed. SIGTERM or SIGINT drains the open connections,
and a second signal cuts that short.`,
		Example: `  # Send port 5050 to one stack
  txco serve --ingress-listeners default=shop/_tcp

  # Two named ports, routed by a file
  txco serve --tcp-listen-addrs 'raw=:5050,iot=:5051;idle=10m' --ingress-config ingress.yaml

  # Route by the hostname that a TLS edge reports
  txco serve --tcp-listen-addrs 'edge=:16697;proxy=172.16.0.0/12'`,
		Args: operands,
		RunE: func(*cobra.Command, []string) (err error) {
			if n.node.Listen.Specs, err = listener.ParseSpecs(addrs); err != nil {
				return usagef("--tcp-listen-addrs: %w", err)
			}
			if len(n.node.Listen.Specs) == 0 {
				return usagef("--tcp-listen-addrs names no listener; give one, such as :5050")
			}
			byFlag, err := ingress.ParseFlag(routes)
			if err != nil {
				return usagef("--ingress-listeners: %w", err)
			}
			return n.run(func(stop, abort context.Context, o daemon.Options) (err error) {
				if o.Route.Listeners, err = ingress.Load(ingressFile, byFlag, o.Logs.Logger); err != nil {
					return fmt.Errorf("--ingress-config: %w", err)
				}
				return daemon.Run(stop, abort, g.dataDir, o)
			})
		},
	}
	f := c.Flags()
	f.SortFlags = false
	f.StringArrayVar(&addrs, "tcp-listen-addrs", []string{":5050"}, "`listeners`, each [NAME=]ADDR[;OPTION]...; repeatable")
	f.StringArrayVar(&routes, "ingress-listeners", nil, "`routes`, each LISTENER=[TENANT:]STACK; repeatable, and wins over the file")
	f.StringVar(&ingressFile, "ingress-config", "", "YAML `file` of routes, under ingress.tcp.listeners")
	f.BoolVar(&n.node.Route.AutoVerifyLocal, "dev-auto-verify-local-hostnames", true, "verify localhost, *.localhost and *.local.thanks.computer when added")
	n.add(f, nodeDefaults{idleTimeout: 5 * time.Second, secretKey: "secret.key in the data directory, minted if missing"})
	return c
}
