package sink

import (
	"cmp"
	"context"
	"slices"

	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

// saves is the journal's Part for sinks' progress, which so shares a commit with other writes.
type saves struct {
	journal  *journal.Journal
	gathered saveBatch // under the Journal's lock
}

// save is one step of a sink.
type save struct {
	sink     int64
	holder   string
	from, to store.Progress
	// also, if not nil, is a change that goes with it.
	also func(context.Context, *store.Tx) error

	revision int64 // the sink's, once it has been made; 0 if the sink was not at from
}

// commit returns once a save is on disk. A disk that is full may take it all the same, so it is
// tried even while writes are being refused.
func (s *saves) commit(ctx context.Context, tenant string, step *save) error {
	const cost = 1 << 10
	s.journal.Lock()
	s.gathered = append(s.gathered, step)
	commit := s.journal.LaneLocked(tenant).AddLocked(cost)
	s.journal.Unlock()
	return commit.Wait(ctx)
}

func (s *saves) TakeLocked() journal.Batch {
	batch := s.gathered
	if s.gathered = nil; batch == nil {
		return nil
	}
	return batch
}

func (*saves) ForgetLocked(string) {}

type saveBatch []*save

func (b saveBatch) Write(ctx context.Context, tx *store.Tx) (err error) {
	slices.SortStableFunc(b, func(x, y *save) int { return cmp.Compare(x.sink, y.sink) }) // the order of locking
	for _, s := range b {
		s.revision, err = tx.SaveProgress(ctx, s.sink, s.holder, s.from, s.to)
		if err == nil && s.revision != 0 && s.also != nil {
			err = s.also(ctx, tx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (saveBatch) EndLocked(error) {}
