package cmd

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"unicode"

	"github.com/txco/txco/channel/hostname"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/keyfile"
	"github.com/txco/txco/cmd/internal/tunnel"
)

// remoteTokenEnv names the variable that may hold the token itself.
const remoteTokenEnv = "TXCO_TOKEN"

// onlyTenantUsage describes the --tenant of a command that covers every tenant without it.
const onlyTenantUsage = "only the tenant with this `slug` (default that of a tenant's token, else all)"

// remoteFlags say which daemon a command talks to, and for which tenant.
type remoteFlags struct {
	*globals
	tenant     string
	allTenants bool

	target, tokenFile, caFile string
	allowPlainHTTP            bool
}

// remoteRun is the body of a command that needs a daemon.
type remoteRun func(c *cobra.Command, client *admin.Client, args []string) error

// remote completes c as a command that runs against a daemon, for one tenant.
func remote(g *globals, c *cobra.Command, run remoteRun) *cobra.Command {
	return (&remoteFlags{globals: g}).withTenant(c).bind(c, run)
}

// remoteListing is remote for a command that can also list every tenant's things.
func remoteListing(g *globals, c *cobra.Command, run remoteRun) *cobra.Command {
	r := &remoteFlags{globals: g}
	c.Flags().BoolVar(&r.allTenants, "all-tenants", false, "cover every tenant")
	return r.withTenant(c).bind(c, run)
}

// remoteTable is remoteListing for a command that only prints what fetch returns, as printList does.
func remoteTable[T any](g *globals, c *cobra.Command, fetch func(*admin.Client, context.Context) ([]T, error), none, header string, row func(T) []string) *cobra.Command {
	asJSON := jsonFlag(c)
	return remoteListing(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		items, err := fetch(client, c.Context())
		if err != nil {
			return err
		}
		return printList(c, *asJSON, items, none, header, row)
	})
}

// remoteNode is remote for a command that has no use for --tenant.
func remoteNode(g *globals, c *cobra.Command, run remoteRun) *cobra.Command {
	return (&remoteFlags{globals: g}).bind(c, run)
}

func (r *remoteFlags) withTenant(c *cobra.Command) *remoteFlags {
	c.Flags().StringVar(&r.tenant, "tenant", "", "the tenant's `slug` (default that of a tenant's token, else \"default\")")
	return r
}

func (r *remoteFlags) bind(c *cobra.Command, run remoteRun) *cobra.Command {
	f := c.Flags()
	f.StringVar(&r.target, "target", "", "`URL` of a daemon's --admin-addr (default the daemon on --data-dir)")
	r.addCredentials(f)
	c.Args = operands
	r.completeFromDaemon(c)
	c.RunE = func(c *cobra.Command, args []string) error {
		// An unset shell variable must not send a push to another tenant or daemon.
		for _, name := range []string{"tenant", "target", "token-file", "ca-file"} {
			if f.Changed(name) && f.Lookup(name).Value.String() == "" {
				return usagef("--%s is empty; give it a value, or leave the flag out", name)
			}
		}
		if f := f.Lookup("tenant"); f != nil && !f.Changed && !r.allTenants {
			if _, set := os.LookupEnv(twin(f)); set {
				return usagef("%s is empty; give it a value, or unset it", twin(f))
			}
		}
		o, err := r.options()
		if err != nil {
			return err
		}
		o.OnThrowaway = func() { remark(c, "note: this went to `txco dev`, which keeps nothing when it exits") }
		return run(c, admin.NewClient(o), args)
	}
	return c
}

func (r *remoteFlags) addCredentials(f *pflag.FlagSet) {
	f.StringVar(&r.tokenFile, "token-file", "", "`file` with the token for --target (default $"+remoteTokenEnv+")")
	f.StringVar(&r.caFile, "ca-file", "", "PEM `file` of certificates to trust for --target (default the system's)")
	f.BoolVar(&r.allowPlainHTTP, "allow-plain-http", false, "let --target be http:// beyond loopback, exposing the token")
}

func (r *remoteFlags) options() (o admin.ClientOptions, err error) {
	o = admin.ClientOptions{DataDir: r.dataDir, Tenant: choose(r.allTenants, admin.AllTenants, r.tenant)}
	if r.target == "" {
		// The socket would take a token's holder for the operator.
		if r.tokenFile != "" {
			return o, usagef("--token-file is for a remote daemon; name that with --target")
		}
		if os.Getenv(remoteTokenEnv) != "" {
			return o, usagef("%s is for a remote daemon; name that with --target, or unset it", remoteTokenEnv)
		}
		return o, nil
	}
	o.Target, err = parseAdminURL(r.target, r.allowPlainHTTP)
	if err != nil {
		return o, usagef("--target: %w", err)
	}
	o.Token, o.Roots, err = r.credentials()
	return o, err
}

// credentials reads the token, and the roots to trust or nil for the system's.
func (r *remoteFlags) credentials() (token string, roots *x509.CertPool, err error) {
	token, err = r.token()
	if err != nil || r.caFile == "" {
		return token, nil, err
	}
	roots, err = tunnel.ReadRoots(r.caFile)
	if err != nil {
		return "", nil, fmt.Errorf("--ca-file: %w", err)
	}
	return token, roots, nil
}

// parseAdminURL reads --target. Its errors do not repeat text, which may hold a password.
func parseAdminURL(text string, allowPlain bool) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" {
		return nil, errors.New("give a URL such as https://txco.example.com:7443")
	}
	if u.User != nil || strings.ContainsAny(text, "?#") {
		return nil, errors.New("the URL may have no user, query or fragment; the token comes from --token-file or " + remoteTokenEnv)
	}
	if u.Scheme == "http" && !hostname.IsLoopback(u.Hostname()) && !allowPlain {
		return nil, fmt.Errorf("http:// would send the token to %s unencrypted; use https://, or give --allow-plain-http", u.Hostname())
	}
	return u, nil
}

func (r *remoteFlags) token() (string, error) {
	token, source := os.Getenv(remoteTokenEnv), remoteTokenEnv
	if r.tokenFile != "" {
		text, err := keyfile.Read(r.tokenFile)
		if err != nil {
			return "", fmt.Errorf("--token-file: %w", err)
		}
		token, source = string(text), r.tokenFile
	} else if token == "" {
		return "", usagef("--target needs a token; give --token-file, or set %s", remoteTokenEnv)
	}
	token = strings.TrimSpace(token)
	if token == "" || len(token) > 4<<10 || strings.ContainsFunc(token, unicode.IsControl) {
		return "", fmt.Errorf("%s must hold the token and nothing else: one line, of 4 KiB at most", source)
	}
	return token, nil
}
