package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
)

const (
	maxSinks = 100 // of one tenant
	// A healthy sink of a busy stream is nearly always a little behind, so a change that
	// removes it is tried again every catchUpEvery, for catchUpFor.
	catchUpFor   = time.Second
	catchUpEvery = 20 * time.Millisecond
	// skipHoldsFor is how long after a skip a sink may be removed with the records that have come since.
	skipHoldsFor = time.Minute
)

// behindError refuses a change that would lose records.
type behindError struct {
	error
	delivering bool // whether the sink may be done in a moment
}

func (e behindError) Unwrap() error { return e.error }

// isRemovable reports whether a sink has delivered all its records, or has just been told to skip them.
func isRemovable(sink store.Sink) bool {
	return sink.Rejected == 0 && (sink.Pending() == 0 || time.Since(sink.Skipped) < skipHoldsFor)
}

// lossError returns the behindError for a change, which is named as the subject of a sentence.
func lossError(sink store.Sink, change string) error {
	name := sink.Declared.Name
	lost := fmt.Sprintf("that sink %s of stack %s has yet to deliver (%d); let it catch up", name, sink.Stack, sink.Pending())
	if sink.Rejected > 0 {
		lost = fmt.Sprintf("that sink %s of stack %s has set aside (%d); send them with `txco sinks retry %[1]s`", name, sink.Stack, sink.Rejected)
	}
	return behindError{
		error:      refuse(ErrConflict, "%s would lose the records %s, or give them up with `txco sinks skip %s`", change, lost, name),
		delivering: sink.Rejected == 0 && sink.Error == "" && !sink.Paused && !sink.Suspended,
	}
}

// onceCaughtUp makes a change, and tries again for a moment while only a sink that is delivering is in its way.
func onceCaughtUp(ctx context.Context, change func() error) error {
	for deadline := time.Now().Add(catchUpFor); ; {
		err := change()
		if behind, ok := errors.AsType[behindError](err); !ok || !behind.delivering || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(catchUpEvery):
		case <-ctx.Done():
			return err
		}
	}
}

// declareSinks makes the stored sinks of a stack those that its rules declare.
func (s Stacks) declareSinks(ctx context.Context, tx *store.Tx, t route.Target, declared []txcl.Sink) error {
	if t.Stack == txcl.BootStack {
		return nil
	}
	sinks, err := tx.Sinks(ctx, t.Tenant)
	if err != nil {
		return err
	}
	hasSinks := slices.ContainsFunc(sinks, func(sink store.Sink) bool { return sink.Stack == t.Stack })
	if !hasSinks && len(declared) == 0 {
		return nil // without the locks, which hold up the tenant's appends
	}
	sinks, err = tx.LockSinks(ctx, t.Tenant)
	if err != nil {
		return err
	}
	added := slices.Clone(declared)
	ofOtherStacks := 0
	for _, sink := range sinks {
		i := slices.IndexFunc(added, func(d txcl.Sink) bool { return d.Name == sink.Declared.Name && d.Stream == sink.Declared.Stream })
		switch {
		case sink.Stack != t.Stack:
			ofOtherStacks++
		case i >= 0:
			err = redeclare(ctx, tx, sink, added[i])
			added = slices.Delete(added, i, i+1)
		default:
			err = s.retire(ctx, tx, sink)
		}
		if err != nil {
			return err
		}
	}
	if len(added) > 0 && ofOtherStacks+len(declared) > maxSinks {
		return refuse(ErrConflict, "a tenant may have %d sinks: remove some from a stack first", maxSinks)
	}
	for _, d := range added {
		if err := tx.AddSink(ctx, t.Tenant, t.Stack, d); err != nil {
			return err
		}
	}
	return nil
}

// redeclare gives a stored sink its new declaration, and ends its retirement. It keeps its position.
func redeclare(ctx context.Context, tx *store.Tx, sink store.Sink, declared txcl.Sink) error {
	if sink.Until == 0 && sink.Declared.Equal(declared) {
		return nil
	}
	sink.Declared.Sink, sink.Until, sink.Error, sink.Skipped = declared, 0, "", time.Time{}
	return tx.SaveSink(ctx, sink)
}

// retire removes a sink that is no longer declared. If it is behind, it either stays until it has
// caught up, or refuses the change.
func (s Stacks) retire(ctx context.Context, tx *store.Tx, sink store.Sink) error {
	switch {
	case isRemovable(sink):
		return tx.RemoveSink(ctx, sink.ID)
	case !s.keepSinks:
		return lossError(sink, "the change")
	case sink.Until > 0:
		return nil
	}
	sink.Until = sink.Last
	return tx.SaveSink(ctx, sink)
}

// KeepingSinks returns Stacks whose changes are not refused for removing a sink that is behind. That
// sink goes on until it has the records that its stream has then.
func (s Stacks) KeepingSinks() Stacks {
	s.keepSinks = true
	return s
}

// RetireSinks removes a stack's sinks, each once it has the records that its stream has now. A push
// declares them again.
func (s Stacks) RetireSinks(ctx context.Context, t route.Target) error {
	return s.updateUrgently(ctx, func(tx *store.Tx) error { return s.KeepingSinks().declareSinks(ctx, tx, t, nil) })
}
