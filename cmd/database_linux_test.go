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
			s.checkSample(s.loadOldDatabase(name, url)...)
		})
	}
}

// loadOldDatabase fills the schema at url from a dump, and returns the flags that serve it.
func (s *site) loadOldDatabase(name, url string) []string {
	statements, err := os.ReadFile(filepath.Join(oldDatabases, name+".sql"))
	s.must(err)
	pgtest.Exec(s, url, string(statements))
	s.copyOldDataDir(name)
	s.must(os.Remove(s.dataFile("txco.db")))
	s.write("db.password", pgtest.Password)
	return []string{"--store", url, "--store-password-file", "db.password", "--secret-key-file", s.dataFile("secret.key")}
}
