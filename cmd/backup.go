package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/draft"
)

func newBackup(g *globals) *cobra.Command {
	return remoteNode(g, &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a consistent copy of the running daemon's store",
		Long: `Save every tenant's stacks, hostnames, kv, tokens and encrypted secrets in FILE,
a SQLite database with mode 0600. FILE is replaced only by a whole backup.

The key of the secrets is not in it, nor are certificates that are kept as files.
To restore, put FILE in a new data directory as txco.db, and the key beside it
as secret.key.`,
		Example: `  txco backup /var/backups/txco.db

  # From another machine
  txco backup txco.db --target https://txco.example.com:7443 --token-file admin.token`,
	}, func(c *cobra.Command, client *admin.Client, args []string) error {
		file := args[0]
		if err := checkBackupFile(file); err != nil {
			return err
		}
		ctx, stop := untilInterrupted(c)
		defer stop()
		size, err := saveBackup(ctx, client, file)
		if err != nil {
			return err
		}
		say(c, "wrote %s (%d bytes)", file, size)
		remark(c, "note: the secrets key (secret.key, or --secret-key-file) and certificate files are not in it; keep copies of them too")
		return nil
	})
}

// checkBackupFile refuses what a backup must not be renamed over.
func checkBackupFile(file string) error {
	if file == "-" {
		return usagef("a backup goes to a file, not to stdout; name one")
	}
	if info, err := os.Lstat(file); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is a directory, a link or a device; name a regular file", file)
	}
	_, err := os.Stat(filepath.Join(filepath.Dir(file), "txco.lock"))
	if err == nil && slices.Contains([]string{"txco.db", "txco.db-wal", "txco.db-shm", "txco.lock", "secret.key"}, filepath.Base(file)) {
		return fmt.Errorf("%s is a daemon's own file; put the backup outside its data directory", file)
	}
	return nil
}

// saveBackup replaces file with a whole backup, or else leaves it as it was.
func saveBackup(ctx context.Context, client *admin.Client, file string) (int64, error) {
	f, err := draft.Create(file, 0o600)
	if err != nil {
		return 0, fmt.Errorf("cannot write in %s: %w; name a file in a folder that exists and can be written", filepath.Dir(file), errors.Unwrap(err))
	}
	defer f.Discard()
	size, err := client.Backup(ctx, f)
	err = errors.Join(err, f.Sync())
	if err == nil {
		err = f.Commit(os.Rename)
	}
	if err != nil {
		return 0, fmt.Errorf("%w\n%s was not written", err, file)
	}
	_ = f.SyncDir() // not every file system can
	return size, nil
}
