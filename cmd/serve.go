package cmd

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/endpoint"
	"github.com/txco/txco/cmd/internal/ingress"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/cmd/internal/reload"
	"github.com/txco/txco/cmd/internal/upstreamflag"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/tlsmgr"
)

// serveFlags are nodeFlags and the flags that only serve has.
type serveFlags struct {
	nodeFlags
	addrs, routes []string
	upstreams     []string
	certs         certFlags
	store         storeFlags
	check         bool
}

func newServe(g *globals) *cobra.Command {
	var s serveFlags
	c := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon",
		Long: `Run the daemon in the foreground, logging to stderr.

A connection is routed by its verified hostname, else by its listener's ingress
route; with neither it is closed. SIGTERM or SIGINT drains the open connections,
and a second signal cuts that short. SIGHUP reopens the usage log and reads again
the files that flags name.

An address is HOST:PORT, or systemd:NAME for a socket that systemd passes.`,
		Example: `  # Send port 5050 to one stack
  txco serve --ingress-listeners default=shop/_tcp

  # Deploy the workspace in /srv/shop first
  txco serve --rules /srv/shop --ingress-listeners default=shop/_tcp

  # Two named ports, routed by a file
  txco serve --tcp-listen-addrs 'raw=:5050,iot=:5051;idle=10m' --ingress-config ingress.yaml

  # Route by hostname, with a certificate from Let's Encrypt for each verified one
  txco serve --tcp-listen-addrs ':443;tls' --acme-email ops@example.com

  # Route by the hostname that a TLS edge reports
  txco serve --tcp-listen-addrs 'edge=:16697;proxy=172.16.0.0/12'

  # Replace the running daemon, with any binary and flags, and drop no connection
  txco serve --takeover --tcp-listen-addrs ':5050,more=:5051'

  # Be one node of a fleet
  txco serve --store postgres://txco@db.internal/txco --store-password-file db.password --secret-key-file fleet.key`,
		Args: operands,
		RunE: func(c *cobra.Command, _ []string) error { return s.serve(c, g.dataDir) },
	}
	f, o := c.Flags(), &s.node
	f.SortFlags = false
	f.StringArrayVar(&s.addrs, "tcp-listen-addrs", []string{":5050"}, "`listeners`, each [NAME=]ADDR[;OPTION]...; repeatable")
	f.StringArrayVar(&s.routes, "ingress-listeners", nil, "`routes`, each LISTENER=[TENANT:]STACK; repeatable, and wins over the file")
	f.StringVar(&o.Files.Ingress, "ingress-config", "", "YAML `file` of routes, under ingress.tcp.listeners")
	f.StringVar(&o.Files.Rules, "rules", "", "`directory` that holds OPS, which is deployed at the start and each reload")
	f.StringArrayVar(&s.upstreams, "ahp-upstreams", nil, "AHP `hosts` for @forward.res.via, each NAME=URL;token-file=F;tenants=A|B[;ca-file=F][;allow-plain-http][;token-in-url]; repeatable")
	f.BoolVar(&o.Takeover, "takeover", false, "replace the daemon on this data directory, and keep its connections")
	f.BoolVar(&s.check, "check", false, "check the flags and their files, and exit")

	s.store.add(f, "`URL` of a fleet's PostgreSQL database, as postgres://USER@HOST/NAME (default SQLite, in the data directory)")

	s.certs.add(f)
	f.StringVar(&o.ACME.Email, "acme-email", "", "order certificates for verified hostnames under this `address`, agreeing to the CA's terms")
	f.StringVar(&o.ACME.CA, "acme-ca", "", "`URL` of the CA's ACME directory (default Let's Encrypt)")
	f.StringVar(&o.ACME.CARootFile, "acme-ca-root-file", "", "PEM `file` of the roots to trust that URL by")
	parsedVar(f, &o.ACME.HTTPAddr, endpoint.ParseAddr, "acme-http-addr", "", "`address` for HTTP-01 challenges, which port 80 must lead to")
	f.IntVar(&o.CertsPerDomain, "acme-certs-per-domain", tlsmgr.DefaultCertsPerDomain, "the CA's weekly limit for a registered domain; 0 is none")
	parsedVar(f, &o.Route.Resolver, daemon.ParseResolver, "dns-resolver", "", "DNS `server` that verifies hostnames, as IP[:PORT] (default the system's)")
	f.BoolVar(&o.Route.AutoVerifyLocal, "dev-auto-verify-local-hostnames", true, "verify localhost, *.localhost and *.local.thanks.computer when added")

	parsedVar(f, &o.Admin.Address, endpoint.Parse, "admin-addr", "", "`address` for remote control, as ADDR[;tls|;self-signed]")
	f.StringVar(&o.Files.AdminToken, "admin-token-file", "", "`file` with the operator's token for it (default $"+daemon.AdminTokenEnv+")")
	f.BoolVar(&o.Admin.AllowPlainHTTP, "admin-allow-plain-http", false, "let --admin-addr go without TLS beyond loopback")
	addMetricsFlag(f, &o.MetricsAddr)

	s.add(f, nodeDefaults{idleTimeout: 5 * time.Second, secretKey: "secret.key in the data directory, minted if missing"})
	return c
}

func (s *serveFlags) serve(c *cobra.Command, dataDir string) error {
	s.node.Reloads = reload.Catch()
	if reporter != nil {
		s.node.Takeover, s.node.Reporter = true, reporter
		if err := refuseSpentFiles(c.Flags()); err != nil {
			return err
		}
	}
	byFlag, err := ingress.ParseFlag(s.routes)
	if err != nil {
		return usagef("--ingress-listeners: %w", err)
	}
	s.node.Files.IngressOverrides = byFlag
	if err := s.settleServe(c.Flags()); err != nil {
		return err
	}
	if s.check {
		if err := daemon.CheckUsageLog(s.logs.Usage); err != nil {
			return err
		}
		s.logs.Usage = logging.UsageOff // or the file would be made
	}
	return s.run(func(stop, abort context.Context, o daemon.Options) (err error) {
		o.Route.Listeners, err = ingress.Load(o.Files.Ingress, byFlag, o.Logs.Logger)
		if err != nil {
			return fmt.Errorf("--ingress-config: %w", err)
		}
		if !s.check {
			return daemon.Run(stop, abort, dataDir, o)
		}
		err = daemon.Check(dataDir, o)
		if err == nil {
			_, err = io.WriteString(c.OutOrStdout(), "the configuration is valid\n")
		}
		return err
	})
}

// settleServe checks serve's own flags and completes the node's options from them.
func (s *serveFlags) settleServe(f *pflag.FlagSet) (err error) {
	o := &s.node
	o.Listen.Specs, err = listener.ParseSpecs(s.addrs)
	if err != nil {
		return usagef("--tcp-listen-addrs: %w", err)
	}
	o.Upstreams, err = upstreamflag.Parse(entries(s.upstreams))
	if err != nil {
		return usagef("--ahp-upstreams: %w", err)
	}
	o.Route.Postgres, err = s.store.postgres(f)
	if err != nil {
		return err
	}
	o.CertFiles, err = s.certs.pairs(f)
	if err != nil {
		return err
	}
	switch {
	case len(o.Listen.Specs) == 0:
		return usagef("--tcp-listen-addrs names no listener; give one, such as :5050")
	case o.ACME.Email == "" && o.ACME != daemon.ACMEOptions{}:
		return usagef("--acme-ca, --acme-ca-root-file and --acme-http-addr need --acme-email, which turns ACME on")
	case o.Admin.Addr == "":
		return nil
	case o.Files.AdminToken == "" && os.Getenv(daemon.AdminTokenEnv) == "":
		return usagef("--admin-addr needs the operator's token; give --admin-token-file, or set %s", daemon.AdminTokenEnv)
	}
	o.Admin.Token, err = daemon.ReadAdminToken(o.Files.AdminToken)
	return err
}

func addMetricsFlag(f *pflag.FlagSet, addr *string) {
	parsedVar(f, addr, endpoint.ParseAddr, "metrics-addr", "", "`address` for /metrics, /healthz and /livez, which need no token")
}

// certFlags name the files of certificates, for serve and ahp serve.
type certFlags struct{ certs, keys []string }

func (c *certFlags) add(f *pflag.FlagSet) {
	f.StringArrayVar(&c.certs, "tls-cert", nil, "PEM `file` of a certificate chain for ;tls, reloaded when it changes; repeatable")
	f.StringArrayVar(&c.keys, "tls-key", nil, "PEM `file` of its key; one for each --tls-cert, in order")
}

func (c *certFlags) pairs(f *pflag.FlagSet) (pairs []tlsmgr.Pair, err error) {
	certs, keys := files(f.Lookup("tls-cert"), c.certs), files(f.Lookup("tls-key"), c.keys)
	if len(certs) != len(keys) {
		return nil, usagef("there are %d --tls-cert and %d --tls-key; give one key for each certificate, in the same order", len(certs), len(keys))
	}
	for i := range certs {
		pairs = append(pairs, tlsmgr.Pair{CertFile: certs[i], KeyFile: keys[i]})
	}
	return pairs, nil
}

// files returns the files of a repeatable flag. Only its twin holds several in
// one value: a path that was typed may have a space or a comma in it.
func files(f *pflag.Flag, values []string) []string {
	if len(values) == 1 && values[0] == os.Getenv(twin(f)) {
		return entries(values)
	}
	return values
}
