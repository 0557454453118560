package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/scripts/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// opener opens one database, as often as it is called.
type opener func() (*Store, error)

func (o opener) open(t *testing.T) *Store {
	t.Helper()
	s, err := o()
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func inSQLite(dir string) opener {
	return func() (*Store, error) { return OpenSQLite(context.Background(), dir, zap.NewNop()) }
}

func inPostgres(url string) opener {
	return func() (*Store, error) {
		return OpenPostgres(context.Background(), Database{URL: url, Password: func() (string, error) { return pgtest.Password, nil }}, zap.NewNop())
	}
}

// onBoth runs a test on each kind of database, of which fresh makes a new one.
func onBoth(t *testing.T, test func(t *testing.T, fresh func() opener)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { test(t, func() opener { return inSQLite(t.TempDir()) }) })
	t.Run("PostgreSQL", func(t *testing.T) {
		server := pgtest.For(t)
		test(t, func() opener { return inPostgres(server.NewSchema(t)) })
	})
}

func addTenant(t *testing.T, s *Store, slug string) {
	t.Helper()
	check(t, s.Update(t.Context(), func(tx *Tx) error { return tx.SaveTenant(t.Context(), Tenant{Slug: slug}) }))
}

func changes(t *testing.T, s *Store, since Position) Changes {
	t.Helper()
	c, err := s.Changes(t.Context(), since)
	check(t, err)
	return c
}

func TestTheFileIsDurableAndPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd #%41 name")
	check(t, os.Mkdir(dir, 0o755))
	s := inSQLite(dir).open(t)
	s.writers.SetMaxIdleConns(0) // every query gets a new connection
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "foreign_keys": "1", "busy_timeout": "5000"} {
		var got string
		check(t, s.writers.QueryRow("PRAGMA "+pragma).Scan(&got))
		if got != want {
			t.Errorf("%s is %s, want %s", pragma, got, want)
		}
	}
	info, err := os.Stat(filepath.Join(dir, "txco.db"))
	check(t, err)
	if info.Size() == 0 || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("%d bytes, mode %v", info.Size(), info.Mode())
	}
}

func TestSQLiteFindsKeysByItsIndex(t *testing.T) {
	var plan strings.Builder
	check(t, inSQLite("").open(t).each(t.Context(), func(rows *sql.Rows) error {
		row, _, err := scanAny(rows)
		fmt.Fprintln(&plan, row...)
		return err
	}, `EXPLAIN QUERY PLAN DELETE FROM kv `+fmt.Sprintf(whereKeys, `VALUES (?, ?, ?), (?, ?, ?)`), append(Key{"t", "a", "a"}.args(), Key{"t", "a", "b"}.args()...)...))
	if !strings.Contains(plan.String(), "(tenant=? AND namespace=? AND name=?)") {
		t.Error(&plan)
	}
}

func TestMigrations(t *testing.T) {
	onBoth(t, func(t *testing.T, fresh func() opener) {
		db := fresh()
		s := db.open(t)
		addTenant(t, s, "kept")

		next := append(slices.Clone(migrations), `CREATE TABLE later (x INTEGER)`)
		if s.migrate(t.Context(), append(slices.Clone(next), `NONSENSE`)) == nil {
			t.Fatal("a broken migration passed")
		}
		check(t, s.migrate(t.Context(), next)) // fails if the attempt above left its first step behind
		_, err := s.Tenant(t.Context(), "kept")
		check(t, err)
		if _, err := db(); err == nil || !strings.Contains(err.Error(), "upgrade txco") {
			t.Errorf("a newer schema: %v", err)
		}
		if _, err := inSQLite("").open(t).Fill(t.Context(), s, nil); err == nil || !strings.Contains(err.Error(), "upgrade txco") {
			t.Errorf("a copy that would leave a table out: %v", err)
		}
	})
}

func TestProcessesThatStartTogetherMigrateOnce(t *testing.T) {
	t.Parallel()
	db := inPostgres(pgtest.For(t).NewSchema(t))
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if s, err := db(); err != nil || s.Close() != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if rows, err := db.open(t).number(t.Context(), `SELECT COUNT(*) FROM routing`); rows != 1 {
		t.Error(rows, err)
	}
}

func TestChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, fresh func() opener) {
		s := fresh().open(t)
		first := changes(t, s, Position{})
		addTenant(t, s, "added")
		if s.Update(t.Context(), func(tx *Tx) error {
			return errors.Join(tx.SaveTenant(t.Context(), Tenant{Slug: "abandoned"}), os.ErrClosed)
		}) == nil {
			t.Error("the error was lost")
		}
		next := changes(t, s, first.Position)
		if !first.Whole || next.Whole || !slices.Equal(next.Tenants, []Tenant{{Slug: "added"}}) || next.Position.Revision != first.Position.Revision+1 {
			t.Errorf("after %+v: %+v", first, next)
		}

		// Another history, as after a restore: behind, level, and then ahead.
		restored := fresh().open(t)
		for i := range 3 {
			if c := changes(t, restored, next.Position); !c.Whole || len(c.Tenants) != 1+i || c.Position == next.Position {
				t.Errorf("%+v", c)
			}
			addTenant(t, restored, fmt.Sprint("other", i))
		}
	})
}

func TestAKeyThatIsNotTextIsNotFound(t *testing.T) {
	onBoth(t, func(t *testing.T, fresh func() opener) {
		s := fresh().open(t)
		for _, slug := range []string{"a\x00", "\xff"} {
			if _, err := s.Tenant(t.Context(), slug); !errors.Is(err, ErrNotFound) {
				t.Errorf("%q: %v", slug, err)
			}
		}
		if _, err := s.Version(t.Context(), "default", "s", 1<<40); !errors.Is(err, ErrNotFound) {
			t.Error(err)
		}
	})
}

func TestAChangeIsAnnounced(t *testing.T) {
	t.Parallel()
	db := inPostgres(pgtest.For(t).NewSchema(t))
	listener := db.open(t)
	addTenant(t, db.open(t), "added")
	<-listener.Announcements()
	if c := changes(t, listener, Position{}); len(c.Tenants) != 2 {
		t.Errorf("%+v", c)
	}
}

// dump returns every row of every table that a SQLite store has.
func dump(t *testing.T, s *Store) map[string][]string {
	all := map[string][]string{}
	check(t, s.each(t.Context(), func(names *sql.Rows) error {
		var table string
		check(t, names.Scan(&table))
		all[table] = nil
		defer func() { slices.Sort(all[table]) }()
		return s.each(t.Context(), func(rows *sql.Rows) error {
			row, _, err := scanAny(rows)
			all[table] = append(all[table], fmt.Sprintf("%#v", row))
			return err
		}, `SELECT * FROM `+table)
	}, `SELECT name FROM sqlite_schema WHERE type = 'table'`))
	return all
}

func TestACopyIsWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, fresh func() opener) {
		ctx, source := t.Context(), inSQLite(t.TempDir()).open(t)
		check(t, source.Update(ctx, func(tx *Tx) error {
			return errors.Join(
				tx.SaveTenant(ctx, Tenant{"acme", true, 402, "pay", 0.1, 2, 3, 0.5}),
				tx.AddVersion(ctx, "acme", "gone", Version{Number: 1}, nil),
				tx.SaveStack(ctx, Stack{Tenant: "acme", Name: "gone", Version: 1}),
				tx.RemoveStack(ctx, "acme", "gone"),
				tx.AddVersion(ctx, "acme", "s", Version{Number: 1, Digest: "digest", Rules: 1, Created: time.UnixMilli(5)}, Files{{Path: "1/a.txcl", Text: []byte("\xff\x00")}}),
				tx.SaveStack(ctx, Stack{Tenant: "acme", Name: "s", Version: 1, Active: true}),
				tx.SaveHostname(ctx, Hostname{"a.test", "acme", "s", true, "token", false}),
				tx.SaveSecret(ctx, Secret{"acme", "", "KEY", []byte{0, 255}, 7}),
				tx.AddToken(ctx, Token{ID: "id", Tenant: "acme", Hash: []byte{1}, Created: 8}),
				tx.SaveFile(ctx, SealedFile{"a/b", []byte{2}, 9}),
			)
		}))
		var folds []Fold
		for i := range maxCopyArgs {
			folds = append(folds, Fold{Item: Item{Key{"acme", "\xfe", fmt.Sprint(i)}, Entry{`"é"`, 1 << 50}}})
		}
		check(t, source.transact(ctx, func(tx *Tx) error {
			return errors.Join(tx.SaveFolds(ctx, folds), tx.exec(ctx, `INSERT INTO kv_growth VALUES ('acme', 0, 7)`))
		}))

		check(t, source.Transact(time.Minute, func(ctx context.Context, tx *Tx) error {
			return tx.Append(ctx, StreamName{"acme", "s"}, []Segment{{Count: 2, Records: []byte("1\n2\n")}}, time.UnixMilli(6))
		}))
		check(t, source.Update(ctx, func(tx *Tx) error {
			err := tx.AddSink(ctx, "acme", "s", txcl.Sink{Name: "out", Stream: "s"})
			sinks, listing := tx.Sinks(ctx, "acme")
			return errors.Join(err, listing, tx.Reject(ctx, sinks[0].ID, Rejected{Position: 1, Value: []byte("1"), Answer: "no"}))
		}))
		check(t, source.AddUsage(ctx, UsageBatch{"node", 3, []UsageRow{{UsageKey{"acme", "s", 3600}, Usage{1, 2, 3, 4, 5, 6, 7, 8}}}}))

		middle, dir := fresh().open(t), t.TempDir()
		_, err := middle.Fill(ctx, source, nil)
		check(t, err)
		if _, err := middle.Fill(ctx, source, nil); !errors.Is(err, ErrNotEmpty) {
			t.Errorf("a second copy: %v", err)
		}
		check(t, middle.Backup(ctx, dir))
		got := dump(t, inSQLite(dir).open(t))
		check(t, source.transact(ctx, func(tx *Tx) error { return tx.exec(ctx, `UPDATE streams SET home = 0`) })) // as in any backup
		for table, want := range dump(t, source) {
			if len(want) == 0 && table != "journal" && table != "leases" || !slices.Equal(got[table], want) {
				t.Errorf("table %s has %.300q, want %.300q", table, got[table], want)
			}
		}
		addTenant(t, middle, "later")
	})
}

func TestSQLiteFlushesTheDrivesCache(t *testing.T) {
	s := inSQLite(t.TempDir()).open(t)
	writer := Reader{q: s.writers, dialect: s.dialect}
	for pragma, want := range map[string]int64{"synchronous": 2, "fullfsync": 1} {
		if got, err := writer.number(t.Context(), `PRAGMA `+pragma); got != want {
			t.Errorf("%s is %d, %v", pragma, got, err)
		}
	}
}

func TestABackupIsNotOpenedBesideAnotherStoresLog(t *testing.T) {
	onBoth(t, func(t *testing.T, fresh func() opener) {
		s, restored, old := fresh().open(t), t.TempDir(), t.TempDir()
		addTenant(t, s, "saved")
		check(t, s.Backup(t.Context(), restored))
		addTenant(t, inSQLite(old).open(t), "later")
		log, err := os.ReadFile(filepath.Join(old, FileName+walSuffix))
		check(t, err)
		stray := filepath.Join(restored, FileName+walSuffix)
		check(t, os.WriteFile(stray, log, 0o600))

		if _, err := inSQLite(restored)(); err == nil || !strings.Contains(err.Error(), "left from another store") {
			t.Fatalf("opening gave %v", err)
		}
		check(t, os.Remove(stray))
		tenants := changes(t, inSQLite(restored).open(t), Position{}).Tenants
		if !slices.ContainsFunc(tenants, func(t Tenant) bool { return t.Slug == "saved" }) {
			t.Errorf("the backup has %v", tenants)
		}
	})
}
