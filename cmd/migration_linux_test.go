package cmd

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/txco/txco/scripts/pgtest"
)

// Each migration here is interrupted in the step to schema 6. From schema 4, a whole step comes before that.
var interruptedSchemas = map[string]int{"schema-4": 4, "schema-5": 5}

const (
	selectSchemaVersion = `SELECT MAX(version) FROM migrations`
	// The step to schema 6 creates another table before it comes to this one.
	addObstacle    = `CREATE TABLE kv_growth (x INTEGER)`
	removeObstacle = `DROP TABLE kv_growth`
)

// stallMigration stalls the end of the step for ever, in a data directory named "stalled". First it
// overwrites kv with more than SQLite's cache holds, so that uncommitted pages reach the log.
const stallMigration = `CREATE TRIGGER stall AFTER INSERT ON migrations
WHEN NEW.version = 6 AND EXISTS (SELECT 1 FROM pragma_database_list WHERE file LIKE '%/stalled/txco.db')
BEGIN
	UPDATE kv SET value = hex(zeroblob(1 << 20));
	SELECT COUNT(*) FROM (WITH RECURSIVE endless (n) AS (SELECT 1 UNION ALL SELECT n FROM endless) SELECT n FROM endless);
END`

func TestAKilledMigrationOfADataDirectory(t *testing.T) {
	t.Parallel()
	for name := range interruptedSchemas {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			stalled := &site{TB: t, dir: s.dir, dataDir: filepath.Join(t.TempDir(), "stalled")}
			stalled.copyOldDataDir(name)
			stalled.execSQLite(stallMigration)

			p := stalled.launch(stalled.command(serveShop()...))
			s.pollUntil("the migration has written to the log", func() bool {
				log, err := os.Stat(stalled.dataFile("txco.db-wal"))
				return err == nil && log.Size() > 4<<20
			})
			p.stop(os.Kill)

			s.must(os.Rename(stalled.dataDir, s.dataDir))
			s.checkSample()
		})
	}
}

func TestAFailedMigrationOfADataDirectory(t *testing.T) {
	t.Parallel()
	for name, version := range interruptedSchemas {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.copyOldDataDir(name)
			s.execSQLite(addObstacle)
			s.refused("migrate to schema version 6", serveShop()...)
			if got := s.numberInSQLite(selectSchemaVersion); got != version {
				t.Errorf("the failure left schema %d", got)
			}
			s.execSQLite(removeObstacle)
			s.checkSample()
		})
	}
}

func TestAKilledMigrationOfADatabase(t *testing.T) {
	t.Parallel()
	db := pgtest.For(t)
	for name, version := range interruptedSchemas {
		t.Run(name, func(t *testing.T) {
			s, url := newSite(t), db.NewSchema(t)
			flags := s.loadOldDatabase(name, url)
			// The step ends by adding this row, and so waits for this transaction.
			rival, err := pgtest.Connect(t, url).Begin(t.Context())
			s.must(err)
			_, err = rival.Exec(t.Context(), `INSERT INTO migrations VALUES (6)`)
			s.must(err)

			p := s.launch(s.command(serveShop(flags...)...))
			s.pollUntil("the migration waits", func() (waits bool) {
				const query = `SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid)))`
				s.must(rival.QueryRow(t.Context(), query).Scan(&waits))
				return waits
			})
			p.stop(os.Kill)
			s.must(rival.Rollback(t.Context()))

			if got := s.numberInPostgres(url, selectSchemaVersion); got != version {
				t.Errorf("the kill left schema %d", got)
			}
			s.checkSample(flags...)
		})
	}
}

func TestAFailedMigrationOfADatabase(t *testing.T) {
	t.Parallel()
	db := pgtest.For(t)
	for name, version := range interruptedSchemas {
		t.Run(name, func(t *testing.T) {
			s, url := newSite(t), db.NewSchema(t)
			flags := s.loadOldDatabase(name, url)
			pgtest.Exec(t, url, addObstacle)
			s.refused("migrate to schema version 6", serveShop(flags...)...)
			if got := s.numberInPostgres(url, selectSchemaVersion); got != version {
				t.Errorf("the failure left schema %d", got)
			}
			pgtest.Exec(t, url, removeObstacle)
			s.checkSample(flags...)
		})
	}
}

func (s *site) pollUntil(what string, holds func() bool) {
	s.Helper()
	for giveUp := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

// execSQLite changes the store of a daemon that is not running.
func (s *site) execSQLite(statement string) {
	s.Helper()
	db, err := sql.Open("sqlite", s.dataFile("txco.db"))
	s.must(err)
	defer db.Close()
	_, err = db.Exec(statement)
	s.must(err)
}

func (s *site) numberInSQLite(query string) (n int) {
	s.Helper()
	db, err := sql.Open("sqlite", s.dataFile("txco.db"))
	s.must(err)
	defer db.Close()
	s.must(db.QueryRow(query).Scan(&n))
	return n
}

func (s *site) numberInPostgres(url, query string) (n int) {
	s.Helper()
	s.must(pgtest.Connect(s, url).QueryRow(s.Context(), query).Scan(&n))
	return n
}
