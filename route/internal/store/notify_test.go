package store

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/scripts/pgtest"
)

func testAnnouncement(t *testing.T, url string) {
	s := inPostgres(url).open(t)
	conn, err := listen(t.Context(), s.dialect.(*postgres).dialer)
	check(t, err)
	defer hangUp(conn)
	// The other tests announce on the same channel, so the sender is told by its process.
	sender, err := one[backend](t.Context(), Reader{q: s.notifier, dialect: s.dialect}, `SELECT pg_backend_pid()`)
	check(t, err)
	addTenant(t, s, "new")
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for heard := false; !heard; {
		n, err := conn.WaitForNotification(ctx)
		check(t, err)
		heard = int64(n.PID) == sender.pid
	}
}

// The real queue takes 8 GB, so a function that fails as it does stands in for pg_notify.
func testFullNotifyQueue(t *testing.T, url string) {
	pgtest.Exec(t, url, `CREATE FUNCTION pg_notify(text, text) RETURNS void LANGUAGE plpgsql
		AS $$ BEGIN RAISE program_limit_exceeded; END $$`)
	s := inPostgres(url + ",pg_catalog").open(t)
	if s.Notify(t.Context(), []Notification{{"c", "p"}}) == nil {
		t.Fatal("the stand-in is not in use")
	}
	addTenant(t, s, "new")
}

func TestNotificationsPassWhileCommitsWaitForAStandby(t *testing.T) {
	t.Parallel()
	url := pgtest.For(t).NewSchema(t)
	s := inPostgres(url).open(t)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer cancel()
	subscriber, err := s.Subscribe(ctx)
	check(t, err)
	defer subscriber.Close()
	check(t, subscriber.ListenTo(ctx, []string{"c"}))

	pgtest.Exec(t, url, `ALTER SYSTEM SET synchronous_standby_names = 'absent'`)
	pgtest.Exec(t, url, `SELECT pg_reload_conf()`)
	for range postgresWriters {
		writers.Go(func() {
			for ctx.Err() == nil { // until the setting is in force
				_ = s.Update(ctx, func(*Tx) error { return nil })
			}
		})
	}
	for waiting := int64(0); waiting == 0; time.Sleep(5 * time.Millisecond) {
		waiting, err = s.number(ctx, `SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
		check(t, err)
	}

	check(t, s.Notify(ctx, []Notification{{"c", "hello"}}))
	if got, err := subscriber.Next(ctx); got != "hello" {
		t.Errorf("got %q, %v", got, err)
	}
}
