package cmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txco/txco/scripts/pgtest"
)

// oldDatabases holds dumps of what each release imported into PostgreSQL from its own
// folder of oldDataDirs, which has the key, the tokens and the inventory.
const oldDatabases = "testdata/databases"

func TestOldDatabasesOpen(t *testing.T) {
	t.Parallel()
	db := pgtest.For(t)
	dumps, err := os.ReadDir(oldDatabases)
	if err != nil || len(dumps) == 0 {
		t.Fatalf("nothing in %s: %v", oldDatabases, err)
	}
	for _, dump := range dumps {
		name := strings.TrimSuffix(dump.Name(), ".sql")
		t.Run(name, func(t *testing.T) {
			s, url := newSite(t), db.NewSchema(t)
			statements, err := os.ReadFile(filepath.Join(oldDatabases, dump.Name()))
			s.must(err)
			pgtest.Exec(t, url, string(statements))
			s.must(os.CopyFS(s.dataDir, os.DirFS(filepath.Join(oldDataDirs, name))))
			s.must(os.Remove(filepath.Join(s.dataDir, "txco.db")))
			s.write("db.password", pgtest.Password)
			s.checkSample("--store", url, "--store-password-file", "db.password", "--secret-key-file", filepath.Join(s.dataDir, "secret.key"))
		})
	}
}
