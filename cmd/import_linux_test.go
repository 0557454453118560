package cmd

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txco/txco/scripts/pgtest"
)

func TestBackupAndImportSeeWritesThatAreOnlyInTheJournal(t *testing.T) {
	s := newSite(t)
	s.copyOldDataDir("schema-5")
	p := s.launchWithFaults("unfolded", serveShop()...)
	p.awaitReady()
	for _, write := range []string{"set count 42", "set count 43", "delete größe", "set added 1 --ttl 1h", "set brief 2", "delete brief"} {
		s.run(strings.Fields("kv " + write + " --namespace shop/_tcp --tenant acme")...)
	}
	s.run("kv", "set", "added", "3", "--namespace", "shop/_tcp", "--tenant", "zeta")
	acknowledged := s.takeInventory()
	var listed []string
	for _, entry := range acknowledged.Entries["acme"] {
		listed = append(listed, entry.Key+"="+string(entry.Value))
	}
	if got := strings.Join(listed, " "); got != "added=1 century=true count=43" {
		t.Fatalf("listed %s", got)
	}
	backup := t.TempDir()
	s.run("backup", filepath.Join(backup, "txco.db"))
	p.stop(os.Kill)
	s.must(os.Link(s.dataFile("secret.key"), filepath.Join(backup, "secret.key")))

	for name, dir := range map[string]string{"the backup": backup, "the killed node's directory": s.dataDir} {
		copyOf := func(t *testing.T) *site {
			c := newSite(t)
			c.must(os.Mkdir(c.dataDir, 0o700))
			files, err := filepath.Glob(filepath.Join(dir, "txco.db*"))
			c.must(err)
			for _, file := range append(files, filepath.Join(dir, "secret.key")) {
				content, err := os.ReadFile(file)
				c.must(err)
				c.must(os.WriteFile(c.dataFile(filepath.Base(file)), content, 0o600))
			}
			return c
		}
		t.Run(name+" is not folded", func(t *testing.T) {
			if n := copyOf(t).numberInSQLite(`SELECT value FROM kv WHERE tenant = 'acme' AND name = CAST('count' AS BLOB)`); n != 41 {
				t.Errorf("the count's row has %d", n)
			}
		})
		t.Run(name+" is served", func(t *testing.T) { copyOf(t).expectInventory(acknowledged) })
		t.Run(name+" is imported", func(t *testing.T) {
			c, url := copyOf(t), pgtest.For(t).NewSchema(t)
			c.write("db.password", pgtest.Password)
			flags := []string{"--store", url, "--store-password-file", "db.password"}
			c.run(append([]string{"import"}, flags...)...)
			if wrong := c.numberInPostgres(url, countWrongSizes); wrong != 0 {
				t.Errorf("the quota miscounts %d tenants", wrong)
			}
			c.expectInventory(acknowledged, flags...)
			c.expectInventory(acknowledged) // the directory can still be served
		})
	}
}

// countWrongSizes counts the tenants whose recorded size is not that of their rows.
const countWrongSizes = `SELECT COUNT(*) FROM kv_sizes s WHERE bytes <> (
	SELECT COALESCE(SUM(octet_length(namespace) + octet_length(name) + octet_length(value) + 32), 0) FROM kv WHERE tenant = s.tenant)`

// expectInventory serves the store for a moment, with these further flags.
func (s *site) expectInventory(want inventory, flags ...string) {
	s.Helper()
	p := s.start(serveShop(flags...)...)
	if got := s.takeInventory().encode(s); !bytes.Equal(got, want.encode(s)) {
		s.Errorf("the daemon holds\n%s\nwant\n%s", got, want.encode(s))
	}
	p.stop(sigterm)
}
