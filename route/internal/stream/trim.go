package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/store"
)

const (
	// One transaction deletes at most so much, so that commits wait little.
	stepSegments = 512
	stepBytes    = 2 << 20
	stepTimeout  = 10 * time.Second
)

// TidySoon has the records of deleted streams removed.
func (s *Streams) TidySoon() { signal(s.tidyDue) }

func (s *Streams) tidy(bool) error {
	streams, err := s.options.Store.AllStreams(s.open)
	for len(streams) > 0 && err == nil {
		slug := streams[0].Tenant
		count := slices.IndexFunc(streams, func(stream store.Stream) bool { return stream.Tenant != slug })
		if count < 0 {
			count = len(streams)
		}
		err = s.tidyTenant(slug, streams[:count])
		streams = streams[count:]
	}
	return err
}

// tidyTenant removes what has expired or been deleted, and then what every sink has, if room is short.
func (s *Streams) tidyTenant(slug string, streams []store.Stream) error {
	cutoff := s.options.Now().Add(-s.options.Retention)
	expired := func(stream store.Stream, segment store.Segment, _ int64) bool {
		return stream.Tenant == "" || segment.Time.Before(cutoff)
	}
	for i := range streams {
		stream := &streams[i]
		for more := slug == "" || stream.Bytes > 0 && stream.Oldest.Before(cutoff) && (stream.Needed == 0 || stream.Spare > 0); more; {
			freed, err := s.trim(stream, expired)
			if err != nil {
				return err
			}
			more = freed > 0
		}
	}
	if slug == "" || s.options.MaxBytes == 0 {
		return nil
	}
	return s.keepRoom(slug, streams)
}

// keepRoom keeps an eighth of a tenant's room free, so that its appends seldom wait for a trim. It
// warns once less than a quarter could be had.
func (s *Streams) keepRoom(slug string, streams []store.Stream) error {
	s.options.Journal.Lock()
	t := s.tenantLocked(slug)
	s.options.Journal.Unlock()
	select {
	case t.measuring <- struct{}{}:
		defer func() { <-t.measuring }()
	case <-s.open.Done():
		return s.open.Err()
	}
	most := s.options.MaxBytes
	size, err := s.measure(s.open, t, time.Now())
	for freed := int64(1); err == nil && freed > 0 && size > most-most/8; size -= freed {
		freed, err = s.trimOldest(streams, size-(most-most/8))
		s.options.Journal.Lock()
		t.stored -= freed
		s.options.Journal.Unlock()
	}
	s.options.Journal.Lock()
	t.pinned = s.isShort(size)
	s.options.Journal.Unlock()

	for _, stream := range streams {
		size -= stream.Spare
	}
	if err == nil && size > most-most/4 {
		s.options.Errors.Add(errlog.Report{
			Tenant: slug, Kind: errlog.Stream, Detail: fmt.Sprintf("%d%% of %d bytes", int(100*float64(size)/float64(most)), most),
			Cause: "the tenant's streams are filling with records that must be kept, and then appends will fail; " +
				"mend the sink that txco sinks shows behind, delete a stream, or raise --stream-max-bytes-per-tenant",
		})
	}
	return err
}

// trim deletes some of a stream's first segments: those that no sink lacks, for as long as goes
// says so. It brings stream up to date, and returns the bytes that it freed.
func (s *Streams) trim(stream *store.Stream, goes func(_ store.Stream, _ store.Segment, freed int64) bool) (freed int64, err error) {
	if err := s.open.Err(); err != nil {
		return 0, err
	}
	err = s.transact(func(ctx context.Context, tx *store.Tx) error {
		locked, err := tx.LockStream(ctx, stream.ID)
		if err != nil {
			return err
		}
		segments, err := tx.Headers(ctx, locked.ID, locked.Trimmed, stepSegments)
		if err != nil {
			return err
		}
		count := 0
		for _, segment := range segments {
			if freed >= stepBytes || locked.Needed > 0 && segment.Last >= locked.Needed || !goes(locked, segment, freed) {
				locked.Oldest = segment.Time
				break
			}
			count, freed = count+1, freed+segment.Size+store.SegmentOverhead
		}
		stream.Bytes, stream.Spare, stream.Oldest = locked.Bytes-freed, max(locked.Spare-freed, 0), locked.Oldest
		if count == 0 && locked.Tenant != "" {
			return nil
		}
		return tx.Trim(ctx, locked, segments[:count])
	})
	if errors.Is(err, store.ErrNotFound) { // it has been deleted, and is gone
		*stream = store.Stream{}
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return freed, nil
}

// transact makes a change to the store. On SQLite it comes between two commits, or else it would take
// the one that is under way for one that has failed, and delete its rows of the journal.
func (s *Streams) transact(work func(context.Context, *store.Tx) error) error {
	change := func() error { return s.options.Store.Transact(stepTimeout, work) }
	if s.options.Store.Shared() {
		return change()
	}
	return s.options.Journal.Exclusively(s.open, change)
}
