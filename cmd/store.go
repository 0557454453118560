package cmd

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/keyfile"
	"github.com/txco/txco/route/control"
)

const storePasswordEnv = "TXCO_STORE_PASSWORD"

// storeFlags name a fleet's database, for serve and import.
type storeFlags struct{ url, passwordFile string }

func (s *storeFlags) add(f *pflag.FlagSet, usage string) {
	f.StringVar(&s.url, "store", "", usage)
	f.StringVar(&s.passwordFile, "store-password-file", "", "`file` with its password (default $"+storePasswordEnv+", $PGPASSWORD or ~/.pgpass)")
}

var urlWithPassword = regexp.MustCompile(`://[^/?@]*:[^@]*@|[?&](ssl)?password=`)

// postgres returns nil if no database is named.
func (s *storeFlags) postgres(f *pflag.FlagSet) (*control.Postgres, error) {
	switch {
	case s.url == "" && f.Changed("store"): // An unset shell variable must not take a node out of its fleet.
		return nil, usagef("--store is empty; give it a URL, or leave the flag out")
	case s.url == "" && s.passwordFile != "":
		return nil, usagef("--store-password-file needs --store, which names the database")
	case s.url == "":
		return nil, nil
	case urlWithPassword.MatchString(s.url) && s.url != os.Getenv(twin(f.Lookup("store"))):
		return nil, usagef("--store has a password in it, which any user of this machine can see; give it by --store-password-file or %s", storePasswordEnv)
	}
	p := &control.Postgres{URL: s.url, Password: func() (string, error) { return os.Getenv(storePasswordEnv), nil }}
	if s.passwordFile != "" {
		p.Password = s.readPassword
		if info, err := os.Stat(s.passwordFile); err != nil || !info.Mode().IsRegular() { // a pipe can be read only once
			p.Password = sync.OnceValues(s.readPassword)
		}
		if _, err := p.Password(); err != nil {
			return nil, err
		}
	}
	if err := p.Validate(); err != nil {
		return nil, usagef("--store: %w", err)
	}
	return p, nil
}

func (s *storeFlags) readPassword() (string, error) {
	text, err := keyfile.Read(s.passwordFile)
	if err != nil {
		return "", fmt.Errorf("--store-password-file: %w", err)
	}
	password := strings.TrimRight(string(text), "\r\n")
	if password == "" {
		return "", fmt.Errorf("--store-password-file: %s is empty; put the password in it", s.passwordFile)
	}
	return password, nil
}

func newImport(g *globals) *cobra.Command {
	var store storeFlags
	var keyFile string
	c := &cobra.Command{
		Use:   "import",
		Short: "Copy a data directory into an empty PostgreSQL database, for a fleet",
		Long: `Copy everything in the data directory's store, and its ACME account and
certificates, into a PostgreSQL database that has not been used. It copies all
or nothing, and the directory can still be served afterwards.

Stop the daemon first. Its secrets key becomes the fleet's.`,
		Example: `  txco import --data-dir /var/lib/txco --store postgres://txco@db.internal/txco --store-password-file db.password`,
		Args:    operands,
		RunE: func(c *cobra.Command, _ []string) error {
			to, err := store.postgres(c.Flags())
			if err != nil {
				return err
			} else if to == nil {
				return usagef("name the database to copy into, with --store")
			}
			n, err := daemon.Import(c.Context(), g.dataDir, keyFile, *to)
			if err != nil {
				return err
			}
			say(c, "copied tenants: %d, tokens: %d, stacks: %d, versions: %d, hostnames: %d, kv keys: %d, secrets: %d, streams: %d, sinks: %d, ACME files: %d",
				n.Tenants, n.Tokens, n.Stacks, n.Versions, n.Hostnames, n.Entries, n.Secrets, n.Streams, n.Sinks, n.CertificateFiles)
			remark(c, "note: start each node with this --store, and with this secrets key as its --secret-key-file")
			return nil
		},
	}
	store.add(c.Flags(), "`URL` of the database, as postgres://USER@HOST/NAME")
	c.Flags().StringVar(&keyFile, "secret-key-file", "", "`file` with the key that encrypts secrets (default secret.key in the data directory)")
	return c
}
