package stream

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

const (
	// segmentBytes is the size of a segment, unless it is one larger record. A reader takes whole ones.
	segmentBytes = 32 << 10
	// streamCost is what each stream in a commit counts as in its tenant's lane.
	streamCost = 8 << 10
)

// appends is one stream's records in one commit.
type appends struct {
	name    Name
	owner   *tenant
	records []byte // each with its newline
	charged int64  // what they have added to the tenant's size
}

var spareAppends = sync.Pool{New: func() any { return new(appends) }}

// What keeps an append from being made at once.
var (
	errUnmeasured = errors.New("the tenant's streams must be measured first")
	errLaneFull   = errors.New("too much is waiting for the disk")
)

// TryAppend is Append if that needs no wait, and reports whether it is over.
func (s *Streams) TryAppend(w *journal.Watermark, name Name, records []byte) (done bool, _ error) {
	s.options.Journal.Lock()
	defer s.options.Journal.Unlock()
	switch err := s.appendLocked(w, name, records); err {
	case errUnmeasured, errLaneFull, ErrFull, errTooMany: //nolint:errorlint // none is wrapped
		return false, nil
	default:
		return true, err
	}
}

// Append adds records to a stream, all or none, and raises w to their commit. Each is a line of JSON
// with its newline.
func (s *Streams) Append(ctx context.Context, w *journal.Watermark, name Name, records []byte) error {
	j := s.options.Journal
	j.Lock()
	defer j.Unlock()
	for measured := false; ; {
		switch err := s.appendLocked(w, name, records); {
		case errors.Is(err, errLaneFull):
			err = j.AwaitRoomLocked(ctx)
			if err != nil {
				return err
			}
		case errors.Is(err, errUnmeasured), !measured && (errors.Is(err, ErrFull) || errors.Is(err, errTooMany)):
			err = s.makeRoomLocked(ctx, s.tenantLocked(name.Tenant), sizeOf(records))
			if err != nil {
				return err
			}
			measured = true
		default:
			return err
		}
	}
}

// sizeOf returns at least what records will count against their tenant, in a commit of their own.
func sizeOf(records []byte) int64 {
	return int64(len(records) + (1+2*len(records)/segmentBytes)*store.SegmentOverhead)
}

func (s *Streams) appendLocked(w *journal.Watermark, name Name, records []byte) error {
	if err := s.options.Journal.RefusalLocked(w); err != nil {
		return err
	}
	t, size := s.tenantLocked(name.Tenant), sizeOf(records)
	a, exists := t.streams[name.Name]
	switch {
	case !s.knowsLocked(t):
		return errUnmeasured
	case !s.fits(t.size() + size):
		return ErrFull
	case !exists && len(t.streams) >= maxStreams:
		return errTooMany
	case t.lane.FullLocked():
		return errLaneFull
	}
	cost := len(records)
	if a == nil {
		a = spareAppends.Get().(*appends)
		a.name, a.owner = name, t
		t.streams[name.Name], s.gathered = a, append(s.gathered, a)
		cost += streamCost
	}
	a.records = append(a.records, records...)
	t.pending += sizeOf(a.records) - a.charged
	a.charged = sizeOf(a.records)
	w.RaiseLocked(t.lane.AddLocked(cost))
	return nil
}

// batch is every stream's records in one commit.
type batch struct {
	*Streams
	all []*appends
}

// TakeLocked is journal.Part's.
func (s *Streams) TakeLocked() journal.Batch {
	if s.gathered == nil {
		return nil
	}
	b := batch{s, s.gathered}
	for _, a := range b.all {
		a.owner.streams[a.name.Name] = nil
	}
	s.gathered = nil
	return b
}

// ForgetLocked is journal.Part's.
func (s *Streams) ForgetLocked(slug string) {
	s.gathered = slices.DeleteFunc(s.gathered, func(a *appends) bool { return a.name.Tenant == slug })
	delete(s.tenants, slug)
}

func (b batch) Write(ctx context.Context, tx *store.Tx) error {
	slices.SortFunc(b.all, func(x, y *appends) int { return x.name.Compare(y.name) }) // so that two nodes lock in one order
	now := b.options.Now()
	for _, a := range b.all {
		if err := tx.Append(ctx, a.name, segmentsOf(a.records), now); err != nil {
			return err
		}
	}
	return nil
}

func segmentsOf(records []byte) (segments []store.Segment) {
	for len(records) > 0 {
		end := bytes.LastIndexByte(records[:min(len(records), segmentBytes)], '\n') + 1
		if end == 0 {
			end = bytes.IndexByte(records, '\n') + 1
		}
		segments = append(segments, store.Segment{Count: int64(bytes.Count(records[:end], newline)), Records: records[:end]})
		records = records[end:]
	}
	return segments
}

var newline = []byte{'\n'}

// EndLocked counts the records of a commit that failed too, since it may have been made.
func (b batch) EndLocked(error) {
	for _, a := range b.all {
		t := a.owner
		t.pending, t.committed = t.pending-a.charged, t.committed+a.charged
		if b.isShort(t.size()) && !t.pinned {
			signal(b.tidyDue)
		}
		b.Changed(a.name)
		if cap(a.records) <= 8*segmentBytes {
			*a = appends{records: a.records[:0]}
			spareAppends.Put(a)
		}
	}
}
