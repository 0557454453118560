package stream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"sort"
	"time"

	"github.com/txco/txco/route/internal/store"
)

// Record is one value of a stream.
type Record struct {
	Position int64     `json:"position"`
	Time     time.Time `json:"time"` // of its commit, to the millisecond
	// Value is JSON on one line. A byte that is not UTF-8 is in it as a lone surrogate, \udc80 to \udcff.
	Value json.RawMessage `json:"value"`
}

// Page is records whose positions follow one another, and how far their stream goes. One that does
// not exist has no Epoch.
type Page struct {
	store.Head
	Records []Record
}

// Query asks for the records after a position, or the oldest if those have been trimmed. It gets
// at least one if there is any, and no more Records or Bytes than it says.
type Query struct {
	After          int64
	Records, Bytes int
	// Reserve, if not nil, is told how many bytes are about to be read. Its error ends the read.
	Reserve func(bytes int) error
}

// recordBytes is what a Record takes besides its value.
const recordBytes = 64

// Read returns records that are on disk.
func (s *Streams) Read(ctx context.Context, name Name, q Query) (page Page, err error) {
	for { // until a trim has not come between the steps
		page.Head, err = s.options.Store.Head(ctx, name)
		if errors.Is(err, store.ErrNotFound) {
			return Page{}, nil
		} else if err != nil || page.Last <= max(q.After, page.Trimmed) {
			return page, err
		}
		q.After = max(q.After, page.Trimmed)
		page.Records, err = s.read(ctx, page.ID, q)
		if err != nil || len(page.Records) > 0 {
			return page, err
		}
		if now, err := s.options.Store.Head(ctx, name); err == nil && now.ID == page.ID && now.Trimmed == page.Trimmed {
			return page, errMissing
		}
	}
}

var errMissing = errors.New("the store lacks records of the stream; if it is being restored, let that finish")

func (s *Streams) read(ctx context.Context, id int64, q Query) ([]Record, error) {
	headers, err := s.options.Store.Covering(ctx, id, q.After, q.After+int64(q.Records))
	if err != nil || len(headers) == 0 {
		return nil, err
	}
	after := max(q.After, headers[0].Last-headers[0].Count)
	last, size := after, 0
	for _, h := range headers {
		if last-after >= int64(q.Records) || size-int(headers[0].Size) >= q.Bytes {
			break
		}
		last, size = h.Last, size+int(h.Size)
	}
	count := min(int(last-after), q.Records)
	if q.Reserve != nil {
		if err := q.Reserve(size + count*recordBytes); err != nil {
			return nil, err
		}
	}
	segments, err := s.options.Store.Segments(ctx, id, after, last)
	records, size := make([]Record, 0, count), 0
	for _, segment := range segments {
		position := segment.Last - segment.Count
		for line := range bytes.Lines(segment.Records) {
			if position++; position <= after {
				continue
			}
			if size += len(line); len(records) == count || size > q.Bytes && len(records) > 0 {
				return records, nil
			}
			records = append(records, Record{position, segment.Time, line[: len(line)-1 : len(line)-1]})
		}
	}
	return records, err
}

// PositionBefore returns the position after which a stream has only records of some time or later.
func PositionBefore(ctx context.Context, db store.Reader, head store.Head, at time.Time) (_ int64, err error) {
	count := sort.Search(int(head.Last-head.Trimmed), func(i int) bool {
		next, failure := db.Headers(ctx, head.ID, head.Trimmed+int64(i), 1)
		if failure != nil {
			err = failure
		}
		return len(next) == 0 || !next[0].Time.Before(at)
	})
	return head.Trimmed + int64(count), err
}
