package cmd

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/cmd/internal/tunnel"
)

const ahpClientHelp = `

The host is at URL, ws:// or wss://, or is started by --exec. The token is that of
--token-file, else TXCO_AHP_TOKEN, else, for a loopback URL, ahp.token in the data
directory. Files are read again whenever the host is lost or refuses the client.
HTTPS_PROXY applies to wss://, and HTTP_PROXY to ws://.`

func newAHPForward(g *globals) *cobra.Command {
	var (
		client       ahpClientFlags
		local, socks []string
	)
	c := &cobra.Command{
		Use:   "forward [URL]",
		Short: "Open local ports that lead through a host",
		Long: `Open local ports, on loopback unless BIND is given, and carry their connections
through a host. If the host is lost they are reset, and forward connects again.` + ahpClientHelp,
		Example: `  # The host's port 3000 as this machine's, and a SOCKS5 proxy on port 1080
  txco ahp forward wss://box.example:8765 --token-file token -L 3000:localhost:3000 -D 1080

  # Into a container that publishes no port
  txco ahp forward --exec 'docker exec -i box txco ahp serve --stdio' -L 3000:localhost:3000`,
		Args: operands,
		RunE: func(c *cobra.Command, args []string) error {
			fixed, err := parsePorts("-L", local, tunnel.ParseLocal)
			if err != nil {
				return err
			}
			proxies, err := parsePorts("-D", socks, tunnel.ParseSOCKS)
			if err != nil {
				return err
			}
			if len(fixed)+len(proxies) == 0 {
				return usagef("nothing to forward; give -L 3000:localhost:3000, say, or -D 1080")
			}
			return client.run(c, g, args, func(ctx context.Context, o tunnel.RemoteOptions) error {
				return tunnel.Forward(ctx, o, append(fixed, proxies...))
			})
		},
	}
	f := c.Flags()
	f.StringArrayVarP(&local, "local", "L", nil, "`forwards`, each [BIND:]PORT:HOST:HOSTPORT as in ssh; repeatable")
	f.StringArrayVarP(&socks, "socks", "D", nil, "SOCKS5 `ports`, each [BIND:]PORT; repeatable")
	client.add(f, "info")
	return c
}

func parsePorts(flag string, values []string, parse func(string) (tunnel.Port, error)) (ports []tunnel.Port, err error) {
	for _, text := range entries(values) {
		port, err := parse(text)
		if err != nil {
			return nil, usagef("%s %q: %w", flag, text, err)
		}
		ports = append(ports, port)
	}
	return ports, nil
}

func newAHPDial(g *globals) *cobra.Command {
	var client ahpClientFlags
	c := &cobra.Command{
		Use:   "dial [URL] HOST:PORT",
		Short: "Join stdin and stdout to a destination behind a host",
		Long: `Join stdin and stdout to HOST:PORT, as the host sees it. Each direction
ends by itself; dial exits with 0 when both have, and with 1 on a reset.` + ahpClientHelp,
		Example: `  # ssh to a machine that only the host can reach
  ssh -o ProxyCommand='txco ahp dial wss://box.example:8765 --token-file token %h:%p' db.internal

  # One request
  printf 'PING\r\n' | txco ahp dial ws://127.0.0.1:8765 localhost:6379`,
		Args: func(c *cobra.Command, args []string) error {
			if len(args) == 1 {
				return nil // it is the URL that may be left out
			}
			return operands(c, args)
		},
		RunE: func(c *cobra.Command, args []string) error {
			last := len(args) - 1
			if _, err := tunnel.ParseURL(args[last]); err == nil {
				return usagef("missing HOST:PORT after the URL; usage: %s", c.UseLine())
			}
			destination, err := tunnel.ParseDestination(args[last])
			if err != nil {
				return usagef("destination %q: %w", args[last], err)
			}
			return client.run(c, g, args[:last], func(ctx context.Context, o tunnel.RemoteOptions) error {
				return tunnel.Dial(ctx, o, destination)
			})
		},
	}
	client.add(c.Flags(), "error")
	return c
}

// ahpClientFlags are the flags that forward and dial share.
type ahpClientFlags struct {
	shared ahpFlags
	remote tunnel.RemoteOptions
}

func (a *ahpClientFlags) add(f *pflag.FlagSet, logLevel string) {
	f.StringVar(&a.remote.TokenFile, "token-file", "", "`file` with the host's token")
	f.StringVar(&a.remote.CAFile, "ca-file", "", "PEM `file` of the certificates to trust (default the system's)")
	f.BoolVar(&a.remote.AllowPlainHTTP, "allow-plain-http", false, "let URL be ws:// beyond loopback, exposing the token and data")
	f.BoolVar(&a.remote.TokenInURL, "token-in-url", false, "also send the token in the URL, where proxies may log it")
	f.StringVar(&a.remote.Exec, "exec", "", "shell `command` that is a host on stdin and stdout, in place of URL")
	a.shared.add(f, logLevel)
}

// run calls do with the way to the host. The URL, if there is one, is all of args.
func (a *ahpClientFlags) run(c *cobra.Command, g *globals, args []string, do func(context.Context, tunnel.RemoteOptions) error) (err error) {
	o := a.remote
	o.DataDir, o.Limits, o.Version = g.dataDir, a.shared.limits, version()
	switch {
	case len(args) > 0:
		o.URL, err = tunnel.ParseURL(args[0])
		if err != nil {
			return usageError{err}
		}
		err = checkHostURL(c, o)
	case o.Exec != "":
		err = refuseTyped(c, "--exec", "token-file", "ca-file", "allow-plain-http", "token-in-url")
	default:
		err = usagef("missing URL; give the host's, such as ws://127.0.0.1:8765, or a command with --exec")
	}
	if err != nil {
		return err
	}
	return a.shared.run(c, func(ctx context.Context, logs *logging.Logs) error {
		o.Logger = logs.Logger
		return do(ctx, o)
	})
}

// checkHostURL refuses a URL that does not suit the flags.
func checkHostURL(c *cobra.Command, o tunnel.RemoteOptions) error {
	if err := refuseTyped(c, "a host at a URL; give one or the other", "exec"); err != nil {
		return err
	}
	if err := channel.CheckEncrypted(o.URL); err != nil && !o.AllowPlainHTTP {
		return usagef("%w; use wss://, or give --allow-plain-http", err)
	}
	if o.URL.Scheme == "ws" {
		return refuseTyped(c, "ws://, which is not encrypted; use wss://", "ca-file")
	}
	return nil
}
