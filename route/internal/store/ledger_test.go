package store

import (
	"context"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/scripts/pgtest"
)

func TestOverlappingCommitsLetOthersChangeATenantsSize(t *testing.T) {
	t.Parallel()
	server := pgtest.For(t)
	for name, statement := range map[string]string{
		"a node of schema 5":  `INSERT INTO kv_sizes (tenant) VALUES ('acme') ON CONFLICT (tenant) DO UPDATE SET bytes = kv_sizes.bytes`,
		"a tenant's deletion": `DELETE FROM kv_sizes WHERE tenant = 'acme'`,
	} {
		t.Run(name, func(t *testing.T) {
			url := server.NewSchema(t)
			nodes := []*Store{inPostgres(url).open(t), inPostgres(url).open(t)}
			pgtest.Exec(t, url, `INSERT INTO kv_sizes VALUES ('acme', 0)`)
			rival := pgtest.Connect(t, url)

			var running errgroup.Group
			held := startCommit(&running, nodes[0], "a")
			<-held.opened
			changed := make(chan struct{})
			running.Go(func() error {
				defer close(changed)
				_, err := rival.Exec(t.Context(), statement)
				return err
			})
			// Each commit ends only when the next has its locks, or is itself waiting.
			for turn := 1; turn < 500 && !isClosed(changed); turn++ {
				next := startCommit(&running, nodes[turn%2], []string{"a", "b"}[turn%2])
				for waiting := int64(0); waiting < 2 && !isClosed(next.opened) && !isClosed(changed); {
					var err error
					waiting, err = nodes[0].number(t.Context(), `SELECT COUNT(*) FROM pg_locks WHERE NOT granted`)
					check(t, err)
				}
				close(held.end)
				held = next
				<-held.opened
			}
			if !isClosed(changed) {
				t.Error("it never had its turn")
			}
			close(held.end)
			check(t, running.Wait())
		})
	}
}

// A node that waits for a new key must not hold a later one, or two could wait for each other.
func TestKeysAreLockedInOrderWhetherOrNotTheyHaveRows(t *testing.T) {
	t.Parallel()
	url := pgtest.For(t).NewSchema(t)
	s := inPostgres(url).open(t)
	pgtest.Exec(t, url, `INSERT INTO kv_sizes VALUES ('acme', 0); INSERT INTO kv VALUES ('acme', 'n', 'a', '1', 0), ('acme', 'n', 'c', '1', 0)`)

	var running errgroup.Group
	holder := startCommit(&running, s, "b")
	<-holder.opened
	waiter := startCommit(&running, s, "a", "b", "c")
	for waiting := int64(0); waiting == 0; {
		var err error
		waiting, err = s.number(t.Context(), `SELECT COUNT(*) FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted`)
		check(t, err)
	}
	free, err := s.number(t.Context(), `SELECT COUNT(*) FROM (SELECT FROM kv FOR UPDATE SKIP LOCKED) free`)
	check(t, err)
	if free != 1 {
		t.Errorf("%d rows are free, want only c", free)
	}
	close(holder.end)
	close(waiter.end)
	check(t, running.Wait())
}

// heldCommit is a commit that keeps its Ledger open until end is closed.
type heldCommit struct{ opened, end chan struct{} }

func startCommit(running *errgroup.Group, s *Store, names ...string) heldCommit {
	keys := map[Key]bool{}
	for _, name := range names {
		keys[Key{"acme", "n", name}] = false
	}
	c := heldCommit{make(chan struct{}), make(chan struct{})}
	running.Go(func() error {
		return s.Transact(time.Minute, func(ctx context.Context, tx *Tx) error {
			ledger, err := tx.OpenLedger(ctx, keys)
			close(c.opened)
			<-c.end
			if err != nil {
				return err
			}
			return tx.SaveLedger(ctx, ledger)
		})
	})
	return c
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
