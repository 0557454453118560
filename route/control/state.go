package control

import (
	"context"

	"go.uber.org/zap"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/usage"
)

// state is the routing state in both its forms: as it is stored, and as it is served.
type state struct {
	store   *store.Store
	journal *journal.Journal
	table   *table.Live
	totals  *usage.Totals
	logger  *zap.Logger
}

// update commits a change and serves it. Compiled holds the stacks that it activates.
func (s state) update(ctx context.Context, compiled map[route.Target]*txcl.Stack, change func(*store.Tx) error) error {
	if err := s.store.Update(ctx, change); err != nil {
		return err
	}
	return s.serve(ctx, compiled)
}

// updateUrgently is update for a change that must be possible on a full disk.
func (s state) updateUrgently(ctx context.Context, change func(*store.Tx) error) error {
	if err := s.store.UpdateUrgently(ctx, change); err != nil {
		return err
	}
	return s.serve(ctx, nil)
}

// serve brings the table up to what has been committed, even if the caller has left.
func (s state) serve(ctx context.Context, compiled map[route.Target]*txcl.Stack) error {
	if err := s.table.Refresh(context.WithoutCancel(ctx), compiled); err != nil {
		s.logger.Warn("a stored change is not live yet", zap.Error(err))
		return refuse(ErrUnavailable, "the change is stored, but this node could not read it back: it goes live once the store can be read")
	}
	return nil
}

// listOf reads a tenant's rows, or with no tenant everyone's.
func listOf[Row any](ctx context.Context, db *store.Store, tenant string, read func(context.Context, string) ([]Row, error)) ([]Row, error) {
	if tenant != "" {
		if err := requireTenant(ctx, db.Reader, tenant); err != nil {
			return nil, err
		}
	}
	return read(ctx, tenant)
}

// mapped converts each item. The result is never nil, so that JSON shows a list.
func mapped[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
