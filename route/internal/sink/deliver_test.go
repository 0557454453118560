package sink

import (
	"errors"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/txcl"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openDeliverer returns a deliverer that is not running, for a sink whose stream has no records.
func openDeliverer(t *testing.T) *deliverer {
	ctx, logger, reports := t.Context(), zap.NewNop(), new(errlog.Log)
	db, err := store.OpenSQLite(ctx, t.TempDir(), logger)
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	check(t, db.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(tx.SaveTenant(ctx, store.Tenant{Slug: "a"}), tx.AddSink(ctx, "a", "t", txcl.Sink{Name: "out", Stream: "s"}))
	}))
	rows, err := db.Sinks(ctx, "a")
	check(t, err)
	gate := journal.Open(journal.Options{Store: db, Logger: logger, Errors: reports, Memory: func(string) *held.Account { return held.NewPool(1 << 20).Account() }})
	t.Cleanup(gate.Close)
	streams, err := stream.Open(ctx, stream.Options{Store: db, Journal: gate, Logger: logger, Errors: reports, Now: time.Now})
	check(t, err)
	t.Cleanup(streams.Close)
	set := &Set{options: Options{Store: db, Streams: streams, Logger: logger, Errors: reports}, saves: saves{journal: gate}}
	gate.Add(&set.saves)
	return &deliverer{Set: set, row: rows[0], stopping: ctx, finishing: ctx}
}

func TestASaveThatWasNotMadeStaysOwed(t *testing.T) {
	d := openDeliverer(t)
	d.holder = "a node that has lost the sink"
	d.progress.Position = 1
	d.setAside(stream.Record{Position: 1, Value: []byte("1")}, &Refusal{"no"})
	if err := d.save(t.Context()); !errors.Is(err, errMoved) {
		t.Fatalf("the save gave %v", err)
	}
	if err := d.save(t.Context()); !errors.Is(err, errMoved) {
		t.Errorf("the next save gave %v, so the deliverer would go on past the record", err)
	}
}

func TestADestinationThatIsAheadOfTheStreamIsNotTriedAgainAtOnce(t *testing.T) {
	d := openDeliverer(t)
	if err := d.follow(new(Batch), &Ahead{Position: 7}); err == nil {
		t.Error("no failure came, and so no rest")
	}
	if d.progress.Position != 0 || d.progress.Pass == "" {
		t.Errorf("the progress is %+v", d.progress)
	}
}
