package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/cmd/internal/endpoint"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/cmd/internal/reload"
	"github.com/txco/txco/cmd/internal/tunnel"
)

func newAHPServe(g *globals) *cobra.Command {
	var (
		a              ahpFlags
		o              tunnel.ServeOptions
		certs          certFlags
		stdio          bool
		heldBytes      int
		allow, origins []string
	)
	c := &cobra.Command{
		Use:   "serve",
		Short: "Run a host, which connects to destinations for its clients",
		Long: `Run an AHP host in the foreground, logging to stderr.

A client must show a token: any line of --token-file, else TXCO_AHP_TOKEN, else one
minted into ahp.token in the data directory. It reaches only what --allow lists.

SIGHUP reads the tokens and certificates again, and disconnects only the clients
whose token is gone.`,
		Example: `  # Let clients on this machine reach its loopback ports
  txco ahp serve

  # Let clients anywhere reach a database, over TLS
  txco ahp serve --listen ':8765;tls' --tls-cert cert.pem --tls-key key.pem \
    --token-file token --allow db.internal:5432

  # Serve whoever started this process, with no port and no token
  txco ahp serve --stdio`,
		Args: operands,
		RunE: func(c *cobra.Command, _ []string) (err error) {
			o.CertFiles, err = certs.pairs(c.Flags())
			if err != nil {
				return err
			}
			o.DataDir = g.dataDir
			o.Host = channel.HostOptions{Allow: entries(allow), AllowOrigins: entries(origins), Limits: a.limits, Version: version()}
			if err := checkAHPServe(c, o, stdio); err != nil {
				return err
			}
			o.Memory, err = heldPool(heldBytes)
			if err != nil {
				return err
			}
			o.Reloads = reload.Catch() // with --stdio there is no file to read again
			return a.run(c, func(ctx context.Context, logs *logging.Logs) error {
				o.Host.Logger, o.DroppedLogLines = logs.Logger, logs.Dropped
				if stdio {
					return tunnel.ServeStdio(ctx, o.Host)
				}
				return tunnel.Serve(ctx, o)
			})
		},
	}
	f := c.Flags()
	parsedVar(f, &o.Listen, endpoint.Parse, "listen", "127.0.0.1:8765", "`address` to listen on, as HOST:PORT or systemd:NAME, then [;tls|;self-signed]")
	f.BoolVar(&stdio, "stdio", false, "serve one client on stdin and stdout instead")
	certs.add(f)
	f.BoolVar(&o.AllowPlainHTTP, "allow-plain-http", false, "let --listen go without TLS beyond loopback")
	f.StringVar(&o.TokenFile, "token-file", "", "`file` of clients' tokens, one on each line")
	f.StringArrayVar(&allow, "allow", []string{"localhost"}, "`destinations`, each a name, address or network, then [:PORT[-PORT]]; repeatable")
	f.StringArrayVar(&origins, "allow-origin", nil, "`origins` whose web pages may connect, such as https://ide.example; repeatable")
	f.DurationVar(&a.limits.SubscribeTimeout, "subscribe-timeout", channel.DefaultLimits().SubscribeTimeout, "time for a client to start using a new connection")
	addHeldFlag(f, &heldBytes)
	addMetricsFlag(f, &o.MetricsAddr)
	a.add(f, "info")
	return c
}

// checkAHPServe refuses flags that would leave the host other than they say.
func checkAHPServe(c *cobra.Command, o tunnel.ServeOptions, stdio bool) error {
	if len(o.Host.Allow) == 0 {
		return usagef("--allow names no destination; give one, such as localhost:3000")
	}
	if stdio {
		return refuseTyped(c, "--stdio", "listen", "tls-cert", "tls-key", "allow-plain-http", "token-file", "allow-origin", "metrics-addr", "max-held-bytes")
	}
	for _, origin := range o.Host.AllowOrigins {
		if err := tunnel.CheckOrigin(origin); err != nil {
			return usagef("--allow-origin: %w", err)
		}
	}
	switch fromFiles := o.Listen.TLS && !o.Listen.SelfSigned; {
	case fromFiles && len(o.CertFiles) == 0:
		return usagef("--listen has ;tls but no certificate to serve; give --tls-cert and --tls-key, or use ;self-signed")
	case !fromFiles && len(o.CertFiles) > 0:
		return usagef("--tls-cert and --tls-key are served only with ;tls; write --listen '%s;tls'", o.Listen.Addr)
	}
	return nil
}
