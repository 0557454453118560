package store

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/scripts/pgtest"
)

func TestPostgreSQL(t *testing.T) {
	t.Parallel()
	server := pgtest.For(t)
	for name, test := range map[string]func(t *testing.T, url string){
		"a restore is not read until it is whole":    testHalfRestored,
		"a read outlives its caller":                 testImpatientRead,
		"a snapshot may be read slowly":              testSlowSnapshot,
		"a role without rights is told the fix":      testForbidden,
		"a read-only spell passes":                   testReadOnlySpell,
		"a commit waits for the disk":                testDurableCommits,
		"a remote server must have TLS":              testRemoteServerWithoutTLS,
		"a change is announced once it can be read":  testAnnouncement,
		"a change needs no room in the notify queue": testFullNotifyQueue,
		"the server keeps few plans":                 testFewPlans,
		"a stream's end is found without a scan":     testEndOfGrownStream,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server.NewSchema(t))
		})
	}
}

// The steps are those of a dump: the tables, their rows, and then their keys.
func testHalfRestored(t *testing.T, url string) {
	s := inPostgres(url).open(t)
	addTenant(t, s, "kept")
	pgtest.Exec(t, url, `CREATE TABLE dump AS SELECT * FROM tenants`)
	addTenant(t, s, "lost")
	since := changes(t, s, Position{}).Position
	for _, step := range []string{
		`ALTER TABLE hostnames DROP CONSTRAINT hostnames_tenant_fkey; DELETE FROM tenants; DROP TABLE routing`,
		`CREATE TABLE routing (revision BIGINT NOT NULL); DELETE FROM history WHERE revision > 2`,
		`INSERT INTO routing VALUES (2)`,
	} {
		if strings.HasPrefix(step, "INSERT") {
			if err := s.Update(t.Context(), func(*Tx) error { return nil }); !errors.Is(err, ErrUnavailable) {
				t.Errorf("a change with no revision: %v", err)
			}
		}
		pgtest.Exec(t, url, step)
		if c, err := s.Changes(t.Context(), since); !errors.Is(err, ErrUnavailable) {
			t.Errorf("after %s: %+v, %v", step, c, err)
		}
	}
	pgtest.Exec(t, url, `INSERT INTO tenants SELECT * FROM dump; ALTER TABLE hostnames ADD FOREIGN KEY (tenant) REFERENCES tenants`)
	if c := changes(t, s, since); !c.Whole || len(c.Tenants) != 2 {
		t.Errorf("%+v", c)
	}
}

type backend struct{ pid int64 }

func (b *backend) columns() []any { return []any{&b.pid} }

func testImpatientRead(t *testing.T, url string) {
	s := inPostgres(url).open(t)
	limit(s.readers, 1)
	before, err := one[backend](t.Context(), s.Reader, `SELECT pg_backend_pid()`)
	check(t, err)
	unlock, err := s.Lock(t.Context(), t.Name())
	check(t, err)
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = one[backend](brief, s.Reader, `SELECT 0 FROM pg_advisory_xact_lock($1)`, lockID(t.Name()))
	unlock()
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
	if after, err := one[backend](t.Context(), s.Reader, `SELECT pg_backend_pid()`); after != before {
		t.Errorf("the connection was replaced: %v, then %v, %v", before, after, err)
	}
}

func testSlowSnapshot(t *testing.T, url string) {
	s := inPostgres(url + "&idle_in_transaction_session_timeout=2s").open(t)
	check(t, s.snapshot(t.Context(), func(tx *Tx) error {
		ms, err := tx.number(t.Context(), `SELECT setting::bigint FROM pg_settings WHERE name = 'idle_in_transaction_session_timeout'`)
		if ms < time.Minute.Milliseconds() {
			t.Errorf("a snapshot may pause for only %d ms", ms)
		}
		return err
	}))
}

func testFewPlans(t *testing.T, url string) {
	s := inPostgres(url).open(t)
	limit(s.writers, 1)
	var keys []Item
	for i := range maxPrepared + 10 {
		keys = append(keys, Item{Key: Key{"default", "n", strconv.Itoa(i)}})
		_, err := Reader{q: s.writers, dialect: s.dialect}.Entries(t.Context(), keys)
		check(t, err)
	}
	// The one that has just been evicted goes with the next statement.
	if plans, err := (Reader{q: s.writers, dialect: s.dialect}).number(t.Context(), `SELECT COUNT(*) FROM pg_prepared_statements`); err != nil || plans > maxPrepared+1 {
		t.Error(plans, err)
	}
}

func testForbidden(t *testing.T, url string) {
	_, schema, _ := strings.Cut(url, "search_path=")
	pgtest.Exec(t, url, `CREATE ROLE guest LOGIN PASSWORD '`+pgtest.Password+`'; GRANT USAGE ON SCHEMA `+schema+` TO guest`)
	if _, err := inPostgres(strings.Replace(url, "txco@", "guest@", 1))(); err == nil || !strings.Contains(err.Error(), "guest must own") {
		t.Error(err)
	}
}

// A session keeps the setting that it began with, as it does its standby.
func testReadOnlySpell(t *testing.T, url string) {
	s := inPostgres(url).open(t)
	limit(s.writers, 1)
	_, err := s.writers.ExecContext(t.Context(), `SET default_transaction_read_only = on`)
	check(t, err)
	if err := s.Update(t.Context(), func(*Tx) error { return nil }); !errors.Is(err, errReadOnly) {
		t.Error(err)
	}
	addTenant(t, s, "later")
}

func testDurableCommits(t *testing.T, url string) {
	pgtest.Exec(t, url, `CREATE ROLE hasty SUPERUSER LOGIN PASSWORD '`+pgtest.Password+`'`)
	url = strings.Replace(url, "txco@", "hasty@", 1)
	for _, c := range []struct{ role, parameter, want string }{
		{"off", "", "on"},
		{"remote_apply", "", "remote_apply"},
		{"on", "&synchronous_commit=off", "off"},
	} {
		pgtest.Exec(t, url, `ALTER ROLE hasty SET synchronous_commit = `+c.role)
		var got string
		check(t, inPostgres(url+c.parameter).open(t).writers.QueryRowContext(t.Context(), `SHOW synchronous_commit`).Scan(&got))
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// The server keeps the plans that it made while there were hardly any segments.
func testEndOfGrownStream(t *testing.T, url string) {
	const grown = 2000
	s := inPostgres(url).open(t)
	limit(s.writers, 1)
	addTenant(t, s, "acme")
	appendAndCount := func() (rowsRead int64) {
		const count = `SELECT pg_stat_get_xact_tuples_returned(CAST('segments_pkey' AS regclass))`
		check(t, s.Transact(time.Minute, func(ctx context.Context, tx *Tx) error {
			before, counting := tx.number(ctx, count)
			appending := tx.Append(ctx, StreamName{"acme", "s"}, []Segment{{Count: 1, Records: []byte("1\n")}}, time.Now())
			_, _, sizing := tx.StreamSizes(ctx, "acme")
			_, listing := tx.Streams(ctx, "acme")
			after, err := tx.number(ctx, count)
			rowsRead = after - before
			return errors.Join(counting, appending, sizing, listing, err)
		}))
		return rowsRead
	}
	appendAndCount()
	pgtest.Exec(t, url, `ALTER TABLE segments SET (autovacuum_enabled = off); ANALYZE streams, segments`)
	for range 10 {
		appendAndCount()
	}
	pgtest.Exec(t, url, `INSERT INTO segments SELECT id, n, 1, 0, n, '' FROM streams, generate_series(12, `+strconv.Itoa(grown)+`) n`)
	if read := appendAndCount(); read == 0 || read >= grown {
		t.Errorf("read %d rows of a stream that has %d segments", read, grown)
	}
}
