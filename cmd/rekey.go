package cmd

import (
	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/daemon"
)

func newSecretsRekey(g *globals) *cobra.Command {
	var store storeFlags
	var o daemon.RekeyOptions
	c := &cobra.Command{
		Use:   "rekey",
		Short: "Encrypt the store's secrets under a new key",
		Long: `Encrypt every secret, and a fleet's certificates, under a new key: all or nothing.
Stop the daemon first, or every node of a fleet. If this is interrupted, run it again.

The data directory's own secret.key is replaced, and the old one is kept beside it.
A file that --secret-key-file names elsewhere is left as it is.`,
		Example: `  # The key in the data directory
  txco secrets rekey --new-key-file new.key

  # A fleet's
  txco secrets rekey --store postgres://txco@db.internal/txco --secret-key-file fleet.key --new-key-file new.key`,
		Args: operands,
	}
	f := c.Flags()
	f.StringVar(&o.NewKeyFile, "new-key-file", "", "`file` with the new key, 32 bytes as base64")
	f.StringVar(&o.KeyFile, "secret-key-file", "", "`file` with the current key (default secret.key in the data directory)")
	store.add(f, "`URL` of a fleet's database (default the store in the data directory)")
	asJSON := jsonFlag(c)
	c.RunE = func(c *cobra.Command, _ []string) (err error) {
		if o.NewKeyFile == "" {
			return usagef("missing --new-key-file; make one with `(umask 077; openssl rand -base64 32 > new.key)`")
		}
		o.DataDir = g.dataDir
		o.Postgres, err = store.postgres(f)
		if err != nil {
			return err
		}
		done, err := daemon.Rekey(c.Context(), o)
		if err != nil {
			return err
		}
		if err := printResult(c, *asJSON, done, "encrypted under the key in %s: secrets: %d, ACME files: %d", done.KeyFile, done.Secrets, done.CertificateFiles); err != nil {
			return err
		}
		if o.Postgres != nil || done.KeyFile == o.NewKeyFile {
			remark(c, "note: start %s with the new key as its --secret-key-file", choose(o.Postgres != nil, "each node", "the daemon"))
		}
		remark(c, "note: keep a copy of the new key; earlier backups need the old one, which is in %s", done.OldKeyFile)
		return nil
	}
	return c
}
