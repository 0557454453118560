package control

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/stream"
)

// Sinks shows how far each sink has come, and moves it.
type Sinks struct{ state }

// SinkName names a sink.
type SinkName struct {
	Tenant string
	// Stack may be empty, unless several of the tenant's have a sink of this name.
	Stack string
	Name  string
}

// SinkState says in a word what a sink is doing.
type SinkState string

// The states.
const (
	SinkRunning   SinkState = "running"
	SinkFailing   SinkState = "failing"
	SinkPaused    SinkState = "paused"
	SinkSuspended SinkState = "suspended" // with its tenant
	SinkRetiring  SinkState = "retiring"  // no longer declared, and not yet done
)

// Sink is how far a sink has come.
type Sink struct {
	Tenant string    `json:"tenant"`
	Stack  string    `json:"stack"`
	Name   string    `json:"name"`
	Stream string    `json:"stream"`
	Kind   string    `json:"kind"`
	State  SinkState `json:"state"`
	// Position is that of the last record that it has delivered, set aside or skipped.
	Position int64 `json:"position"`
	// Pending counts the records that it has yet to deliver, and Oldest is the time of the first.
	Pending int64     `json:"pending"`
	Oldest  time.Time `json:"oldest,omitzero"`
	// Rejected counts the records that it has set aside.
	Rejected int64 `json:"rejected"`
	// Error is why its latest try failed, or empty.
	Error string `json:"error"`
	// Removed reports that its stack no longer declares it, even while State is not SinkRetiring.
	Removed bool `json:"-"`
}

func sinkOf(row store.Sink) Sink {
	s := Sink{
		Tenant: row.Tenant, Stack: row.Stack, Name: row.Declared.Name, Stream: row.Declared.Stream, Kind: row.Declared.Kind,
		State: SinkRunning, Position: row.Position, Pending: row.Pending(), Rejected: row.Rejected, Error: row.Error, Removed: row.Until > 0,
	}
	if s.Pending > 0 {
		s.Oldest = row.Oldest
	}
	switch {
	case row.Suspended:
		s.State = SinkSuspended
	case row.Paused:
		s.State = SinkPaused
	case row.Error != "":
		s.State = SinkFailing
	case row.Until > 0:
		s.State = SinkRetiring
	}
	return s
}

// List returns a tenant's sinks, or with no tenant everyone's.
func (s Sinks) List(ctx context.Context, tenant string) ([]Sink, error) {
	rows, err := listOf(ctx, s.store, tenant, s.store.Sinks)
	return mapped(rows, sinkOf), err
}

// Get returns one sink.
func (s Sinks) Get(ctx context.Context, name SinkName) (Sink, error) {
	row, err := s.find(ctx, name)
	return sinkOf(row), err
}

func (s Sinks) find(ctx context.Context, name SinkName) (store.Sink, error) {
	all, err := listOf(ctx, s.store, name.Tenant, s.store.Sinks)
	if err != nil {
		return store.Sink{}, err
	}
	return findSink(all, name)
}

// findSink picks a sink from its tenant's. If a stack has two of the name, because the rules have moved it to
// another stream, it picks the one that is retiring.
func findSink(all []store.Sink, name SinkName) (store.Sink, error) {
	var stacks []string
	var found store.Sink
	for _, sink := range all {
		if sink.Declared.Name != name.Name || name.Stack != "" && sink.Stack != name.Stack {
			continue
		}
		if found.Until == 0 {
			found = sink
		}
		stacks = append(stacks, sink.Stack)
	}
	stacks = slices.Compact(stacks)
	switch {
	case len(stacks) == 0:
		return found, refuse(ErrNotFound, "tenant %.80q has no such sink as %.140q; txco sinks lists them", name.Tenant, name.Name)
	case len(stacks) > 1:
		return found, refuse(ErrInvalid, "the stacks %s each have a sink %s; say which with --stack", strings.Join(stacks, " and "), name.Name)
	}
	return found, nil
}

// change changes a sink, and returns it as it is afterwards. It is possible on a full disk, which it may relieve.
func (s Sinks) change(ctx context.Context, name SinkName, change func(*store.Tx, store.Sink) error) (changed Sink, _ error) {
	err := s.updateUrgently(ctx, func(tx *store.Tx) error {
		all, err := tx.LockSinks(ctx, name.Tenant)
		if err != nil {
			return err
		}
		row, err := findSink(all, name)
		if err != nil {
			return err
		}
		if err := change(tx, row); err != nil {
			return err
		}
		row, err = tx.Sink(ctx, row.ID)
		changed = sinkOf(row)
		return err
	})
	return changed, err
}

// Pause stops a sink from delivering, or lets it go on. Its records are kept meanwhile.
func (s Sinks) Pause(ctx context.Context, name SinkName, paused bool) (Sink, error) {
	return s.change(ctx, name, func(tx *store.Tx, sink store.Sink) error {
		sink.Paused = paused
		return tx.SaveSink(ctx, sink)
	})
}

// Retry has a sink send again the records that it has set aside.
func (s Sinks) Retry(ctx context.Context, name SinkName) (Sink, error) {
	return s.change(ctx, name, func(tx *store.Tx, sink store.Sink) error { return tx.Retry(ctx, sink.ID) })
}

// Skipped is a sink after a skip, and how many records it has given up.
type Skipped struct {
	Sink
	Skipped int64 `json:"skipped"`
}

// Skip gives up the records that a sink has yet to deliver, and those that it has set aside.
func (s Sinks) Skip(ctx context.Context, name SinkName) (skipped Skipped, err error) {
	skipped.Sink, err = s.change(ctx, name, func(tx *store.Tx, sink store.Sink) error {
		skipped.Skipped = sink.Pending() + sink.Rejected
		if err := tx.Unreject(ctx, sink.ID, 0, math.MaxInt64); err != nil {
			return err
		}
		sink.Position, sink.Sending, sink.Error, sink.Skipped = max(sink.Last, sink.Position), 0, "", time.Now()
		return tx.SaveSink(ctx, sink)
	})
	return skipped, err
}

// RewindTo names the first record to send again: by its position or, if that is 0, by the earliest time that it may have.
type RewindTo struct {
	Position int64     `json:"position,omitempty"`
	Time     time.Time `json:"time,omitzero"`
}

// Rewind has a sink send records again. Its destination does not take them for repeats.
func (s Sinks) Rewind(ctx context.Context, name SinkName, to RewindTo) (Sink, error) {
	return s.change(ctx, name, func(tx *store.Tx, sink store.Sink) error {
		head, err := tx.Head(ctx, sink.Stream())
		if errors.Is(err, store.ErrNotFound) {
			return noStream(sink.Stream())
		}
		before := to.Position - 1
		if err == nil && to.Position == 0 {
			before, err = stream.PositionBefore(ctx, tx.Reader, head, to.Time)
		}
		switch {
		case err != nil:
			return err
		case before < head.Trimmed:
			return refuse(ErrInvalid, "the stream's oldest record has the position %d; rewind to that or a later one", head.Trimmed+1)
		case before > head.Last:
			return refuse(ErrInvalid, "the stream ends at position %d; rewind to that or an earlier one", head.Last)
		case before > sink.Position:
			return refuse(ErrInvalid, "the sink has yet to deliver position %d, so that would skip records; to give them up, run txco sinks skip %s", sink.Position+1, name.Name)
		}
		// Records that were set aside after that position are about to be sent again anyway.
		if err := tx.Unreject(ctx, sink.ID, before+1, math.MaxInt64); err != nil {
			return err
		}
		sink.Progress, sink.Skipped = store.Progress{Pass: store.NewEpoch(), Position: before}, time.Time{}
		return tx.SaveSink(ctx, sink)
	})
}

// Rejected is a record that a sink has set aside, and why.
type Rejected struct {
	Record
	Answer string `json:"answer"`
}

// Rejected returns a page of the records that a sink has set aside after a position. An empty page is the end.
func (s Sinks) Rejected(ctx context.Context, name SinkName, after int64) ([]Rejected, error) {
	sink, err := s.find(ctx, name)
	if err != nil {
		return nil, err
	}
	rows, err := s.store.Rejected(ctx, sink.ID, after, false, pageRecords, pageBytes)
	return mapped(rows, func(r store.Rejected) Rejected {
		return Rejected{Record{Position: r.Position, Time: r.Time, Value: r.Value}, r.Answer}
	}), err
}
