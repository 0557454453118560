// Package stream owns tenants' ordered logs of JSON values: appending to them through the journal,
// reading them, and trimming them.
//
// The store is the authority, on a single node too. A commit gives records their positions and
// their time, so a reader sees only what is on disk.
package stream

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

// Limits on a record, on one append, and on a tenant.
const (
	MaxRecordBytes = 1 << 20
	MaxItems       = 10000
	maxStreams     = 1000
)

// Name names a stream.
type Name = store.StreamName

// Options are what Streams work with.
type Options struct {
	Store   *store.Store
	Journal *journal.Journal
	Logger  *zap.Logger
	Errors  *errlog.Log
	Now     func() time.Time
	// Retention is how long a record is kept that no sink lacks.
	Retention time.Duration
	// MaxBytes caps each tenant. Zero is no cap.
	MaxBytes int64
}

// Streams is every tenant's streams. It is safe for concurrent use.
type Streams struct {
	// Fixed.
	options  Options
	watchers watchers
	tidyDue  chan struct{}
	open     context.Context
	close    context.CancelFunc
	workers  sync.WaitGroup

	// Under the Journal's lock.
	tenants  map[string]*tenant
	gathered []*appends
}

// Open starts Streams, which the caller must Close.
func Open(ctx context.Context, options Options) (*Streams, error) {
	if err := options.Store.RenewEpochs(ctx); err != nil {
		return nil, err
	}
	s := &Streams{options: options, tenants: map[string]*tenant{}, tidyDue: make(chan struct{}, 1)}
	s.open, s.close = context.WithCancel(context.Background())
	s.watchers.init()
	options.Journal.Add(s)
	warn := func(err error) { options.Logger.Warn("cannot trim streams", zap.Error(err)) }
	s.workers.Go(func() { journal.KeepTidy(s.open, s.tidyDue, s.tidy, warn) })
	if options.Store.Shared() {
		options.Store.HearAppends(s.watchers.wake)
		s.workers.Go(s.announceLoop)
	}
	return s, nil
}

// Close ends the upkeep. Records that have been appended are the Journal's to commit.
func (s *Streams) Close() {
	s.close()
	s.workers.Wait()
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
