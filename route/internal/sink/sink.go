// Package sink delivers streams' records to where a stack's SINKs say. Batching, retrying, setting
// aside and positions are here, and each kind of Destination is in a package below.
//
// The store has each sink's declaration and its progress. A Set runs a deliverer for each sink that
// its node holds, and starts it again whenever a command or a push has changed the sink.
package sink

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/usage"
	"github.com/txco/txco/route/internal/vault"
)

const (
	// A fleet's node renews its lease so often, and loses its sinks once that has lapsed.
	renewEvery = time.Second
	lease      = 6 * time.Second
	// grace is how long a deliverer that must stop waits for the batch in flight, and then for its progress to be saved.
	grace = 2 * time.Second
)

// Options are what a Set works with.
type Options struct {
	Store   *store.Store
	Journal *journal.Journal
	Streams *stream.Streams
	Table   *table.Live
	Vault   *vault.Vault // may be nil
	Egress  *egress.Policy
	Usage   *usage.Log
	Totals  *usage.Totals
	Logger  *zap.Logger
	Errors  *errlog.Log

	Kinds     map[string]Open // by txcl.Sink's Kind
	UserAgent string
}

// Set is the deliverers of one node.
type Set struct {
	options Options
	holder  string // empty for a single node
	saves   saves
	redial  chan struct{}
	open    context.Context
	close   context.CancelFunc
	workers sync.WaitGroup

	running map[int64]*running // the supervisor's, by sink
}

// running is a deliverer's goroutine.
type running struct {
	revision int64 // 0 once it has been stopped
	stop     context.CancelFunc
	done     chan struct{}
}

// Start starts delivering. The caller must Close the Set.
func Start(options Options) *Set {
	s := &Set{options: options, saves: saves{journal: options.Journal}, redial: make(chan struct{}, 1), running: map[int64]*running{}}
	if options.Store.Shared() {
		s.holder = rand.Text()
	}
	s.open, s.close = context.WithCancel(context.Background())
	options.Journal.Add(&s.saves)
	s.workers.Go(s.supervise)
	return s
}

// Close stops delivering, and leaves the sinks to any other node.
func (s *Set) Close() {
	s.close()
	s.workers.Wait()
	if s.holder != "" {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.options.Store.EndLease(ctx, s.holder) // or else it lapses
	}
}

// Redial has every sink connect anew, so that a change to the egress policy holds for it.
func (s *Set) Redial() {
	select {
	case s.redial <- struct{}{}:
	default:
	}
}

func (s *Set) supervise() {
	for {
		changed := s.options.Table.Load().Replaced
		var again <-chan time.Time
		err := s.assign()
		if err != nil || s.holder != "" {
			again = time.After(renewEvery)
		}
		if err != nil && s.open.Err() == nil && !errors.Is(err, store.ErrUnavailable) {
			s.options.Logger.Warn("cannot read the sinks", zap.Error(err))
		}
		select {
		case <-changed:
		case <-again:
		case <-s.redial:
			s.keepOnly(nil)
		case <-s.open.Done():
			return
		}
	}
}

// assign has one deliverer running for each of the node's duties, and no other.
func (s *Set) assign() error {
	db := s.options.Store
	ctx, cancel := context.WithTimeout(s.open, lease)
	defer cancel()
	if s.holder != "" {
		if err := errors.Join(db.RenewEpochs(ctx), db.RenewLease(ctx, s.holder, lease)); err != nil {
			return err
		}
	}
	duties, err := db.Duties(ctx, s.holder)
	if err != nil {
		return err
	}
	revisions := map[int64]int64{}
	for _, duty := range duties {
		revisions[duty.ID] = duty.Revision
	}
	s.keepOnly(revisions)
	for _, duty := range duties {
		if old := s.running[duty.ID]; old == nil || old.revision == 0 {
			s.running[duty.ID] = s.start(duty, old)
		}
	}
	return nil
}

// keepOnly stops each deliverer whose sink does not have its revision among some, and forgets those that have ended.
func (s *Set) keepOnly(revisions map[int64]int64) {
	for id, r := range s.running {
		if revisions[id] != r.revision {
			r.stop()
			r.revision = 0
		}
		select {
		case <-r.done:
			delete(s.running, id)
		default:
		}
	}
}

// start runs a deliverer once the sink's earlier one, if it has any, has ended.
func (s *Set) start(duty store.Duty, earlier *running) *running {
	ctx, stop := context.WithCancel(s.open)
	r := &running{duty.Revision, stop, make(chan struct{})}
	s.workers.Go(func() {
		defer close(r.done)
		if earlier != nil {
			<-earlier.done
		}
		s.deliverFor(ctx, duty.ID)
	})
	return r
}

// deliverFor delivers for a sink until ctx ends. It reads the sink again whenever that is not as it left it.
func (s *Set) deliverFor(ctx context.Context, id int64) {
	for ctx.Err() == nil {
		row, err := s.options.Store.Sink(ctx, id)
		if err == nil && !row.Paused && !row.Suspended {
			d := s.newDeliverer(ctx, row)
			d.run()
			d.close()
		}
		sleep(ctx, renewEvery)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
