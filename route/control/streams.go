package control

import (
	"context"
	"errors"
	"time"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/txcl/builtin"
)

// Streams reads and deletes the records that rules append.
type Streams struct {
	state
	streams *stream.Streams
}

// StreamName names a stream.
type StreamName = stream.Name

// IsStreamName reports whether a stream can have a name.
func IsStreamName(name string) bool { return builtin.IsName(name) }

// Stream is what a stream holds.
type Stream struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	Epoch  string `json:"epoch"`
	// Records are kept, and the last of them has the position Last.
	Records int64 `json:"records"`
	Last    int64 `json:"last"`
	// Bytes is what it counts against its tenant.
	Bytes  int64     `json:"bytes"`
	Oldest time.Time `json:"oldest,omitzero"`
	Newest time.Time `json:"newest,omitzero"`
}

// Record is one value of a stream.
type Record = stream.Record

// List returns a tenant's streams, or with no tenant everyone's.
func (s Streams) List(ctx context.Context, tenant string) ([]Stream, error) {
	rows, err := listOf(ctx, s.store, tenant, s.store.Streams)
	return mapped(rows, func(row store.Stream) Stream {
		listed := Stream{Tenant: row.Tenant, Name: row.Name, Epoch: row.Epoch, Records: row.Last - row.Trimmed, Last: row.Last, Bytes: row.Bytes}
		if listed.Records > 0 {
			listed.Oldest, listed.Newest = row.Oldest, row.Newest
		}
		return listed
	}), err
}

// ReadOptions say which records of a stream are wanted.
type ReadOptions struct {
	// After is the position before the first. Records that are no longer kept are left out.
	After int64
	// Epoch, if not empty, is the stream's epoch when After was read. If the stream has been deleted
	// or restored since, positions count anew, and the reading is refused.
	Epoch string
	// Follow waits for more records, and for a stream that does not exist yet.
	Follow bool
}

// RecordPage is records whose positions follow one another. Its Epoch is empty for a stream that does not exist yet.
type RecordPage = stream.Page

// The size of a RecordPage.
const (
	pageRecords = 1000
	pageBytes   = 256 << 10
)

// Read hands a stream's records to visit, a page at a time: those that it has now, or with Follow
// all until ctx ends. The first page comes at once, and only that one may be empty.
func (s Streams) Read(ctx context.Context, name StreamName, o ReadOptions, visit func(RecordPage) error) error {
	if err := requireTenant(ctx, s.store.Reader, name.Tenant); err != nil {
		return err
	}
	if err := builtin.CheckStreamName(name.Name); err != nil { // or a follower would wait for ever
		return invalid(err)
	}
	watcher := s.streams.Watch(name)
	defer watcher.Close()
	var end int64 // the stream's last position when the reading began
	for first := true; first || o.Follow || o.After < end; first = false {
		page, err := s.visitPage(ctx, name, &o, func(page RecordPage) error {
			if !first && len(page.Records) == 0 {
				return nil
			}
			return visit(page)
		})
		if first {
			end = page.Last
		}
		if err == nil && len(page.Records) == 0 {
			if !o.Follow {
				return nil
			}
			err = watcher.Wait(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// visitPage reads a page within its tenant's memory, and visits it. It moves o past that page.
func (s Streams) visitPage(ctx context.Context, name StreamName, o *ReadOptions, visit func(RecordPage) error) (RecordPage, error) {
	hold := s.table.Shares(name.Tenant).Memory.Hold()
	defer hold.Close()
	reserve := func(bytes int) error { return hold.Grow(ctx, 2*bytes) }
	page, err := s.streams.Read(ctx, name, stream.Query{After: o.After, Records: pageRecords, Bytes: pageBytes, Reserve: reserve})
	switch {
	case err != nil:
		return page, err
	case page.Epoch == "" && !o.Follow:
		return page, noStream(name)
	case o.Epoch != "" && page.Epoch != o.Epoch:
		return page, refuse(ErrConflict, "stream %s has been deleted or restored since the epoch %.40q, and its positions count anew; read it from the start", name.Name, o.Epoch)
	case o.After > page.Last:
		return page, refuse(ErrConflict, "stream %.140s ends at position %d, before %d; if it has been deleted or restored, read it from the start", name.Name, page.Last, o.After)
	}
	o.Epoch = page.Epoch
	if n := len(page.Records); n > 0 {
		o.After = page.Records[n-1].Position
	}
	return page, visit(page)
}

func noStream(name StreamName) error {
	return refuse(ErrNotFound, "tenant %s has no stream %.140q; a stream exists from its first record, and txco streams lists them", name.Tenant, name.Name)
}

// Delete removes a stream and its records, unless a sink still lacks some.
func (s Streams) Delete(ctx context.Context, name StreamName) error {
	err := s.updateUrgently(ctx, func(tx *store.Tx) error {
		sinks, err := tx.LockSinks(ctx, name.Tenant)
		if err != nil {
			return err
		}
		if _, err := tx.Head(ctx, name); errors.Is(err, store.ErrNotFound) {
			return noStream(name)
		} else if err != nil {
			return err
		}
		for _, sink := range sinks {
			if sink.Stream() == name && !isRemovable(sink) {
				return lossError(sink, "deleting the stream")
			}
		}
		return tx.RemoveStream(ctx, name)
	})
	s.streams.Changed(name)
	s.streams.TidySoon()
	return err
}
