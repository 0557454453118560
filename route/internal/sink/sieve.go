package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/stream"
)

// maxRefusals is how many records in a row are set aside before the fault is looked for elsewhere.
const maxRefusals = 100

// sieve narrows batches down to the records that a destination refuses.
type sieve struct {
	size, most int // of a batch, in records
	streak     int // the batches that have been accepted since the size changed

	refusals int   // the records in a row that have been set aside
	reach    int64 // how far ahead the next trial is
	proven   int64 // the position of a trial that was accepted
}

func newSieve(most int) sieve { return sieve{size: most, most: most} }

func (s *sieve) accepted() {
	s.refusals, s.reach = 0, 0
	if s.streak++; s.streak > 1 {
		s.size = min(2*s.size, s.most)
	}
}

func (s *sieve) halve(refused int) { s.size, s.streak = max(refused/2, 1), 0 }

// refused follows the refusal of a batch from the stream.
func (d *deliverer) refused(batch *Batch, refusal *Refusal) error {
	record, s := batch.First(), &d.sieve
	s.halve(len(batch.Records))
	switch {
	case len(batch.Records) > 1:
		d.progress.Sending = 0
	case s.refusals < maxRefusals || record.Position < s.proven:
		if err := d.checkRoom(refusal); err != nil {
			return err
		}
		s.refusals++
		d.progress.Position, d.progress.Error = record.Position, ""
		d.setAside(record, refusal)
	default:
		return d.tryLater(record.Position, refusal)
	}
	return nil
}

// checkRoom fails if no more may be set aside. Each sink keeps its own copy of a record, with an
// answer that can be far larger, so the cap on appends does not bound them.
func (d *deliverer) checkRoom(refusal *Refusal) error {
	room, err := d.options.Streams.CanSetAside(d.stopping, d.row.Tenant)
	if err != nil || room {
		return err
	}
	return fmt.Errorf("the records that the tenant's sinks have set aside fill its quota, so no more are. "+
		"Mend the destination and run txco sinks retry, or raise --stream-max-bytes-per-tenant. The latest answer: %w", refusal)
}

func (d *deliverer) setAside(record stream.Record, refusal *Refusal) {
	rejected := store.Rejected{Position: record.Position, Time: record.Time, Value: record.Value, Answer: d.link.describe(refusal)}
	d.owed = func(ctx context.Context, tx *store.Tx) error { return tx.Reject(ctx, d.row.ID, rejected) }
	d.report("has set aside a record that its destination refused; see why with txco sinks rejected "+d.row.Declared.Name, fmt.Sprintf("position %d", record.Position))
}

// tryLater sends a record from further on as a trial, each time further. If that is accepted, those
// before it are at fault themselves.
func (d *deliverer) tryLater(position int64, refusal *Refusal) error {
	s := &d.sieve
	head, err := d.options.Store.Head(d.stopping, d.row.Stream())
	if err != nil {
		return err
	}
	s.reach = max(4*s.reach, 1)
	later := min(position+s.reach, head.Last)
	if later == head.Last {
		s.reach = 0
	}
	trial, err := d.read(later-1, 1, store.NewEpoch())
	if err != nil {
		return err
	}
	if trial != nil && later > position {
		trial.Trial = true
		if d.send(trial) == nil {
			s.proven = later
			d.succeed()
			return nil
		}
	}
	return fmt.Errorf("%d records in a row have been refused, so the fault may not be theirs, and no more are set aside. "+
		"Mend the destination or the sink, and then run txco sinks retry %s. The latest answer: %w", maxRefusals, d.row.Declared.Name, refusal)
}

// sendAgain sends some of the records that were set aside, and are to be retried.
func (d *deliverer) sendAgain() error {
	batch, err := d.nextRetry()
	if err != nil || batch == nil {
		d.retrying = err != nil
		return err
	}
	err = d.send(batch)
	first, last := batch.First().Position, batch.Last().Position
	if ahead, ok := errors.AsType[*Ahead](err); ok { // in an epoch that only these records have
		last, err = min(last, ahead.Position), nil
	}
	refusal, refused := errors.AsType[*Refusal](err)
	switch {
	case refused:
		d.sieve.halve(len(batch.Records))
		if len(batch.Records) == 1 {
			d.setAside(batch.First(), refusal)
		}
	case err != nil:
		return err
	default:
		d.owed = func(ctx context.Context, tx *store.Tx) error { return tx.Unreject(ctx, d.row.ID, first, last) }
		d.succeed()
	}
	return nil
}

func (d *deliverer) nextRetry() (*Batch, error) {
	if err := d.link.reserve(d.stopping, maxBatchBytes); err != nil {
		return nil, err
	}
	rejected, err := d.options.Store.Rejected(d.stopping, d.row.ID, 0, true, d.sieve.size, maxBatchBytes)
	if err != nil || len(rejected) == 0 {
		return nil, err
	}
	head, err := d.options.Store.Head(d.stopping, d.row.Stream())
	batch, first := &Batch{Epoch: epochOf(head.Epoch, rejected[0].Pass)}, rejected[0]
	for i, r := range rejected {
		if r.Position != first.Position+int64(i) || r.Pass != first.Pass {
			break
		}
		batch.Records = append(batch.Records, stream.Record{Position: r.Position, Time: r.Time, Value: r.Value})
	}
	return batch, err
}
