package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

// trustFor is how long a measurement holds in a fleet, where other nodes append too.
const trustFor = time.Second

var (
	// ErrFull reports an append that would take a tenant past its cap.
	ErrFull = errors.New("the tenant's streams are full of records that must be kept: " +
		"mend the sink that txco sinks shows behind, delete a stream, or raise --stream-max-bytes-per-tenant")
	errTooMany = fmt.Errorf("a tenant may have %d streams: put what tells records apart in the records, or remove a stream with txco streams delete", maxStreams)
)

// tenant is what a node knows of one tenant's streams, under the Journal's lock. The size is seldom
// too low, and an append fails only after it has been measured again.
type tenant struct {
	slug      string
	lane      *journal.Lane
	measuring chan struct{}       // a lock that a context can give up on
	streams   map[string]*appends // each stream, to its records in the commit that is gathering, or nil

	measured time.Time // zero if it never was
	// The size is what was stored when it was measured, what has been committed since, and what is yet to be.
	stored, committed, pending int64
	// pinned says that the latest trimming left room short, so that the next need not come early.
	pinned bool
}

func (t *tenant) size() int64 { return t.stored + t.committed + t.pending }

func (s *Streams) tenantLocked(slug string) *tenant {
	t := s.tenants[slug]
	if t == nil {
		t = &tenant{slug: slug, lane: s.options.Journal.LaneLocked(slug), measuring: make(chan struct{}, 1), streams: map[string]*appends{}}
		s.tenants[slug] = t
	}
	return t
}

func (s *Streams) knowsLocked(t *tenant) bool {
	return !t.measured.IsZero() && (!s.options.Store.Shared() || time.Since(t.measured) < trustFor)
}

func (s *Streams) fits(size int64) bool { return s.options.MaxBytes == 0 || size <= s.options.MaxBytes }

// CanSetAside reports whether a tenant's sinks may set another record aside. They may until those
// alone fill its cap, since a full stream drains only if its sinks go on.
func (s *Streams) CanSetAside(ctx context.Context, tenant string) (bool, error) {
	size, err := s.options.Store.RejectedBytes(ctx, tenant)
	return s.fits(size), err
}

// isShort reports whether a tenant of some size is so near its cap that records should go early.
func (s *Streams) isShort(size int64) bool { return !s.fits(size + s.options.MaxBytes/16) }

// makeRoomLocked measures a tenant, and trims its streams until they can take so many bytes or
// nothing is left that may go. It lets go of the lock meanwhile.
func (s *Streams) makeRoomLocked(ctx context.Context, t *tenant, bytes int64) error {
	asked := time.Now()
	s.options.Journal.Unlock()
	defer s.options.Journal.Lock()
	select {
	case t.measuring <- struct{}{}:
		defer func() { <-t.measuring }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		size, err := s.measure(ctx, t, asked)
		if err != nil || s.fits(size+bytes) {
			return err
		}
		streams, err := s.options.Store.Streams(ctx, t.slug)
		if err != nil {
			return err
		}
		freed, err := s.trimOldest(streams, size+bytes-s.options.MaxBytes)
		if err != nil || freed == 0 {
			return err
		}
		asked = time.Now()
	}
}

// measure returns a tenant's size, as the store has had it since some time. The caller is measuring.
func (s *Streams) measure(ctx context.Context, t *tenant, since time.Time) (int64, error) {
	j := s.options.Journal
	j.Lock()
	defer j.Unlock()
	if t.measured.After(since) {
		return t.size(), nil
	}
	counted := t.committed
	j.Unlock()
	stored, names, err := s.options.Store.StreamSizes(ctx, t.slug)
	j.Lock()
	if err != nil {
		return 0, err
	}
	t.measured, t.stored, t.committed = time.Now(), stored, t.committed-counted
	maps.DeleteFunc(t.streams, func(_ string, gathering *appends) bool { return gathering == nil })
	for _, name := range names {
		if _, gathering := t.streams[name]; !gathering {
			t.streams[name] = nil
		}
	}
	return t.size(), nil
}

// trimOldest frees some of the bytes that are wanted, from the stream with the oldest record that
// every sink has. It updates that stream in the list.
func (s *Streams) trimOldest(streams []store.Stream, wanted int64) (freed int64, err error) {
	var oldest *store.Stream
	for i := range streams {
		if stream := &streams[i]; stream.Spare > 0 && (oldest == nil || stream.Oldest.Before(oldest.Oldest)) {
			oldest = stream
		}
	}
	if oldest == nil {
		return 0, nil
	}
	return s.trim(oldest, func(_ store.Stream, _ store.Segment, freed int64) bool { return freed < wanted })
}
