package stream

import (
	"context"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestATrimKeepsTheRowsOfACommitThatIsUnderWay(t *testing.T) {
	ctx, logger := t.Context(), zap.NewNop()
	db, err := store.OpenSQLite(ctx, t.TempDir(), logger)
	check(t, err)
	defer db.Close()
	gate := journal.Open(journal.Options{Store: db, Logger: logger, Errors: new(errlog.Log)})
	defer gate.Close()
	s, err := Open(ctx, Options{Store: db, Journal: gate, Logger: logger, Now: time.Now})
	check(t, err)
	defer s.Close()

	var trimming sync.WaitGroup
	var trimErr error
	check(t, gate.Exclusively(ctx, func() error {
		return db.Transact(0, func(ctx context.Context, tx *store.Tx) error {
			err := tx.AddJournal(ctx, 1, "default", []byte("a write"))
			trimming.Go(func() { _, trimErr = s.trim(&store.Stream{ID: 1}, nil) })
			time.Sleep(20 * time.Millisecond) // no event tells that the trim is waiting
			return err
		})
	}))
	trimming.Wait()
	check(t, trimErr)
	rows := 0
	check(t, db.ReadJournal(ctx, func(int64, string, []byte) error {
		rows++
		return nil
	}))
	if rows != 1 {
		t.Errorf("the journal has %d rows after one was committed", rows)
	}
}
