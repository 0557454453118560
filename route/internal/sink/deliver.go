package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/stream"
)

const (
	maxBatchBytes = 1 << 20
	// saveEvery is how long full batches may follow one another with no commit between them.
	saveEvery = 100 * time.Millisecond
	// maxRest is the longest that a destination can ask for.
	maxRest = 5 * time.Minute
)

// errMoved reports that a command, a push or another node has changed the sink.
var errMoved = errors.New("the sink has been changed")

// deliverer takes one sink through its stream.
//
// It saves where a batch ends before it sends that, unless that follows from what it has saved. So a
// retry has the same records even after a crash, and a node that has lost the sink soon learns of it.
type deliverer struct {
	// Fixed.
	*Set
	row     store.Sink // as it was at the start
	watcher *stream.Watcher
	// stopping ends when it must stop, and finishing a little later.
	stopping, finishing context.Context
	cancel              func()

	saved, progress store.Progress
	savedAt         time.Time
	owed            func(context.Context, *store.Tx) error // a change to make with the next save, or nil
	retrying        bool                                   // whether records that were set aside may be due again
	upcoming        *Batch                                 // has been prepared while the one before was in flight; may be nil
	retry           *backoff.ExponentialBackOff
	sieve           sieve
	link            link
}

func (s *Set) newDeliverer(ctx context.Context, row store.Sink) *deliverer {
	d := &deliverer{Set: s, row: row, watcher: s.options.Streams.Watch(row.Stream()), stopping: ctx, saved: row.Progress, progress: row.Progress}
	d.finishing, d.cancel = outlast(ctx, grace)
	d.retrying, d.sieve = row.Retrying > 0, newSieve(row.Declared.Batch)
	d.retry = &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: 10 * time.Second}
	d.link = newLink(&s.options, &d.row, d.report)
	return d
}

// outlast returns a context that ends some time after another.
func outlast(ctx context.Context, by time.Duration) (context.Context, func()) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

func (d *deliverer) close() {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = d.save(ctx) // or else the last batch is sent again
	d.link.close()
	d.watcher.Close()
	d.cancel()
}

// run delivers until it must stop, or the sink has been changed.
func (d *deliverer) run() {
	for d.stopping.Err() == nil {
		idle, err := d.step()
		d.link.release(d.upcoming != nil)
		switch {
		case errors.Is(err, errMoved) || d.stopping.Err() != nil:
			return
		case err != nil:
			d.fail(err)
		case idle:
			_ = d.watcher.Wait(d.stopping)
		}
	}
}

// step sends one batch, or reports that there is none.
func (d *deliverer) step() (idle bool, _ error) {
	if d.owed != nil {
		if err := d.save(d.finishing); err != nil {
			return false, err
		}
	}
	if d.retrying {
		return false, d.sendAgain()
	}
	batch, err := d.nextBatch()
	if err != nil {
		return false, err
	}
	if batch == nil {
		d.progress.Error = ""
		if d.row.Until > 0 {
			d.owed = func(ctx context.Context, tx *store.Tx) error { return tx.RetireSink(ctx, d.row.ID) }
		}
		return true, d.save(d.finishing)
	}
	d.progress.Position, d.progress.Sending = batch.First().Position-1, batch.Last().Position
	if !d.isImplied(batch) {
		if err := d.confirm(); err != nil {
			return false, err
		}
	}
	outcome := d.link.deliver(d.finishing, batch, func() { d.lookAhead(batch) })
	if outcome != nil {
		d.upcoming = nil
	}
	return false, d.follow(batch, outcome)
}

// lookAhead prepares the batch after a full one, so that this node and the destination work at once.
func (d *deliverer) lookAhead(sending *Batch) {
	if len(sending.Records) < d.sieve.most || d.row.Until > 0 {
		return
	}
	next, _ := d.read(sending.Last().Position, d.sieve.most, d.progress.Pass) // the next step meets any failure again
	if next != nil && len(next.Records) == d.sieve.most {
		next.send, _ = d.link.prepare(next)
		d.upcoming = next
	}
}

// isImplied reports whether a start from the progress that has just been saved would come to the
// same batch. It would if that and all since are full, as they are in a backlog.
func (d *deliverer) isImplied(batch *Batch) bool {
	full, since := int64(d.sieve.most), d.progress.Position-max(d.saved.Position, d.saved.Sending)
	return len(batch.Records) == d.sieve.most && since >= 0 && since%full == 0 && d.progress.Pass == d.saved.Pass && time.Since(d.savedAt) < saveEvery
}

// nextBatch returns the batch that may have been sent, or else what has gathered, or nil.
func (d *deliverer) nextBatch() (*Batch, error) {
	if next := d.upcoming; next != nil {
		d.upcoming = nil
		return next, nil
	}
	p, count := &d.progress, int64(d.sieve.size)
	if p.Sending > p.Position {
		count = p.Sending - p.Position
	}
	if d.row.Until > 0 {
		count = min(count, d.row.Until-p.Position)
	}
	if count <= 0 {
		return nil, nil
	}
	return d.read(p.Position, int(count), p.Pass)
}

func (d *deliverer) read(after int64, count int, pass string) (*Batch, error) {
	page, err := d.options.Streams.Read(d.stopping, d.row.Stream(), stream.Query{
		After: after, Records: count, Bytes: maxBatchBytes,
		Reserve: func(bytes int) error { return d.link.reserve(d.stopping, bytes) },
	})
	if err != nil || len(page.Records) == 0 {
		return nil, err
	}
	// Records from a backup keep their epoch, since the destination may have had them since.
	if restored := page.FormerLast - page.Records[0].Position + 1; restored > 0 {
		records := page.Records[:min(restored, int64(len(page.Records)))]
		return &Batch{Epoch: epochOf(page.FormerEpoch, pass), Records: records, epochEnd: page.FormerLast}, nil
	}
	return &Batch{Epoch: epochOf(page.Epoch, pass), Records: page.Records}, nil
}

// epochOf returns the epoch that a destination is told. It is the stream's own until records are sent again.
func epochOf(epoch, pass string) string {
	if pass == "" {
		return epoch
	}
	return epoch + "-" + pass
}

// confirm saves the progress, and so makes sure that the sink is still this deliverer's, and as it was.
func (d *deliverer) confirm() error { return cmp.Or(d.commit(d.finishing), d.stopping.Err()) }

// send delivers a batch that is out of turn.
func (d *deliverer) send(batch *Batch) error {
	if err := d.confirm(); err != nil {
		return err
	}
	return d.link.deliver(d.finishing, batch, func() {})
}

// follow acts on the outcome of a batch from the stream.
func (d *deliverer) follow(batch *Batch, outcome error) error {
	if refusal, ok := errors.AsType[*Refusal](outcome); ok {
		return d.refused(batch, refusal)
	}
	if ahead, ok := errors.AsType[*Ahead](outcome); ok {
		return d.catchUp(ahead, batch.epochEnd)
	}
	if outcome == nil {
		d.progress.Position = batch.Last().Position
		d.succeed()
	}
	return outcome
}

// catchUp goes on from the record that the destination has had, if the stream has that very record.
func (d *deliverer) catchUp(ahead *Ahead, epochEnd int64) error {
	if epochEnd > 0 && ahead.Position > epochEnd {
		d.report("has found that its destination has records which came after the backup that was restored. It skips none of the new ones",
			fmt.Sprintf("positions %d to %d of the earlier epoch", epochEnd+1, ahead.Position))
		d.progress.Position, d.progress.Sending = epochEnd, 0
		d.succeed()
		return nil
	}
	batch, err := d.read(ahead.Position-1, 1, "")
	if err != nil {
		return err
	}
	d.progress.Sending = 0
	if batch != nil && batch.First().Position == ahead.Position && batch.First().Time.Equal(ahead.Time) {
		d.progress.Position = ahead.Position
		d.succeed()
		return nil
	}
	d.progress.Pass = store.NewEpoch()
	d.report("has found that its destination remembers a record which the stream lacks, as it does once a copy of the store has been put back. "+
		"It skips nothing, so look for records that arrive twice", fmt.Sprintf("position %d", ahead.Position))
	// A failure brings a rest, without which a destination that always says so would be tried in a tight loop.
	return fmt.Errorf("the destination remembers position %d, which the stream lacks; if this lasts, check that nothing else writes to txco_sinks", ahead.Position)
}

func (d *deliverer) succeed() {
	if d.progress.Error != "" {
		d.options.Logger.Info("sink recovered", d.logFields()...)
	}
	d.progress.Error = ""
	d.retry.Reset()
	d.sieve.accepted()
}

// fail tells of a failure, and waits before the next try.
func (d *deliverer) fail(err error) {
	text := d.link.describe(err)
	if d.progress.Error == "" {
		d.options.Logger.Warn("sink failing", append(d.logFields(), zap.String("error", text))...)
	}
	d.progress.Error = text
	d.report("cannot deliver, and keeps trying", text)
	_ = d.save(d.finishing) // the next step meets the same failure
	rest := d.retry.NextBackOff()
	if busy, ok := errors.AsType[*Busy](err); ok {
		rest += min(busy.After, maxRest)
	}
	sleep(d.stopping, rest)
}

// save commits the progress, if there is any.
func (d *deliverer) save(ctx context.Context) error {
	if d.progress == d.saved && d.owed == nil {
		return nil
	}
	return d.commit(ctx)
}

func (d *deliverer) commit(ctx context.Context) error {
	step := &save{sink: d.row.ID, holder: d.holder, from: d.saved, to: d.progress, also: d.owed}
	if err := d.saves.commit(ctx, d.row.Tenant, step); err != nil {
		return err
	}
	if step.revision != 0 { // or else nothing was saved
		d.saved, d.savedAt, d.owed = d.progress, time.Now(), nil
	}
	if step.revision != d.row.Revision {
		return errMoved
	}
	return nil
}

func (d *deliverer) report(cause, detail string) {
	d.options.Errors.Add(errlog.Report{Tenant: d.row.Tenant, Stack: d.row.Stack, Kind: errlog.Sink, Cause: "sink " + d.row.Declared.Name + " " + cause, Detail: detail})
}

func (d *deliverer) logFields() []zap.Field {
	return []zap.Field{zap.String("tenant", d.row.Tenant), zap.String("stack", d.row.Stack), zap.String("sink", d.row.Declared.Name)}
}
