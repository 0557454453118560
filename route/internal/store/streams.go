package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/binary"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// StreamName names a stream.
type StreamName struct{ Tenant, Name string }

// Compare orders names as the databases do.
func (n StreamName) Compare(other StreamName) int {
	if n.Tenant != other.Tenant {
		return strings.Compare(n.Tenant, other.Tenant)
	}
	return strings.Compare(n.Name, other.Name)
}

// Stream is what is known of a stream, short of its records.
type Stream struct {
	ID int64
	// StreamName has no Tenant once the stream has been deleted, until its records have been.
	StreamName
	Epoch string
	// Trimmed and Last are positions. The stream has the records after the one, up to the other.
	Trimmed, Last int64
	// Bytes is what it counts against its tenant, and Spare how much of that every sink has.
	Bytes, Spare int64
	// Needed is the first position that some sink lacks, or 0 if the stream has no sink.
	Needed int64
	// Oldest is the time of its first record, and Newest that of the last.
	Oldest, Newest time.Time
}

func (s *Stream) columns() []any {
	return []any{&s.ID, &s.Tenant, &s.Name, &s.Epoch, &s.Trimmed, &s.Last, &s.Bytes, &s.Spare, &s.Needed, millis{&s.Oldest}, millis{&s.Newest}}
}

const (
	// ofLastSegment ends a query for a column of the last segment of the stream s. With a join in its
	// place, PostgreSQL would read every segment, by a plan that it made when there were few.
	ofLastSegment = ` FROM segments WHERE stream = s.id ORDER BY last DESC LIMIT 1`
	// lastPosition is that of the stream s.
	lastPosition = `COALESCE((SELECT last` + ofLastSegment + `), s.trimmed)`
	// streamEnds is the streams, each with the last, written and updated of its end.
	streamEnds = `(SELECT s.*, ` + lastPosition + ` AS last, COALESCE((SELECT written` + ofLastSegment + `), freed) AS written,
		COALESCE((SELECT time` + ofLastSegment + `), trimmed_time) AS updated FROM streams s) streams`
)

const selectStreams = `SELECT id, COALESCE(tenant, ''), name, epoch, trimmed, last, written - freed,
		COALESCE((SELECT written - s.freed FROM segments WHERE stream = s.id AND last < s.needed ORDER BY last DESC LIMIT 1), 0),
		COALESCE(needed, 0), (SELECT time FROM segments WHERE stream = s.id ORDER BY last LIMIT 1), updated
	FROM (SELECT *, (SELECT MIN(position) + 1 FROM sinks WHERE tenant = streams.tenant AND stream = streams.name
		AND (until = 0 OR position < until)) AS needed FROM ` + streamEnds + `) s `

// Streams returns a tenant's streams, or with no tenant everyone's.
func (r Reader) Streams(ctx context.Context, tenant string) ([]Stream, error) {
	if tenant == "" {
		return list[Stream](ctx, r, selectStreams+`WHERE tenant IS NOT NULL ORDER BY tenant, name`)
	}
	return list[Stream](ctx, r, selectStreams+`WHERE tenant = $1 ORDER BY name`, tenant)
}

// AllStreams returns everyone's streams, the deleted ones too.
func (r Reader) AllStreams(ctx context.Context) ([]Stream, error) {
	return list[Stream](ctx, r, selectStreams+`ORDER BY tenant, name`)
}

// Segment is records of a stream that were committed together. This is a stored format.
type Segment struct {
	Last, Count int64
	Time        time.Time
	Size        int64  // of Records
	Records     []byte // each a line of JSON, with its newline
}

// SegmentOverhead is what a Segment counts against its tenant besides its records.
const SegmentOverhead = 64

func (s *Segment) columns() []any {
	return []any{&s.Last, &s.Count, millis{&s.Time}, &s.Size, &s.Records}
}

const (
	selectEnd  = `SELECT id, last, written, updated FROM ` + streamEnds + ` WHERE tenant = $1 AND name = $2`
	addSegment = `INSERT INTO segments VALUES ($1, $2, $3, $4, $5, $6)`

	selectHead     = `SELECT id, epoch, trimmed, ` + lastPosition + `, former_epoch, former_last FROM streams s WHERE tenant = $1 AND name = $2`
	selectHeaders  = `SELECT last, count, time, octet_length(records), NULL FROM segments WHERE stream = $1 AND last > $2 `
	selectCovering = selectHeaders + `AND last <= COALESCE((SELECT MIN(last) FROM segments WHERE stream = $1 AND last >= $3), $3) ORDER BY last`
	selectSegments = `SELECT last, count, time, octet_length(records), records FROM segments WHERE stream = $1 AND last > $2 AND last <= $3 ORDER BY last`
)

// streamEnd is where a stream's next segment goes.
type streamEnd struct{ id, last, written, time int64 }

func (e *streamEnd) columns() []any { return []any{&e.id, &e.last, &e.written, &e.time} }

// Append adds segments to a stream, which it creates if need be. It reads only their Count and
// Records. The stream's row stays locked, so positions are committed in order. A tenant who has
// been deleted gets nothing. It must be called within Transact.
func (t *Tx) Append(ctx context.Context, name StreamName, segments []Segment, now time.Time) error {
	end, err := t.lockEnd(ctx, name)
	if errors.Is(err, ErrNotFound) {
		if err := t.addStream(ctx, name); err != nil {
			return err
		}
		end, err = t.lockEnd(ctx, name)
	}
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	end.time = max(end.time, now.UnixMilli())
	for _, s := range segments {
		end.last += s.Count
		end.written += int64(len(s.Records)) + SegmentOverhead
		if err := t.exec(ctx, addSegment, end.id, end.last, s.Count, end.time, end.written, s.Records); err != nil {
			return err
		}
	}
	return nil
}

// lockEnd locks a stream, and returns its end. PostgreSQL needs two statements for that, since one
// that has waited for a lock does not see the segments which the holder has added.
func (t *Tx) lockEnd(ctx context.Context, name StreamName) (end streamEnd, err error) {
	if !t.store.Shared() {
		return one[streamEnd](ctx, t.Reader, selectEnd, name.Tenant, name.Name)
	}
	locked := false
	noteLock := func(pgx.Row) error {
		locked = true
		return nil
	}
	err = t.queue(ctx, noteLock, `SELECT FROM streams WHERE tenant = $1 AND name = $2 FOR NO KEY UPDATE`, name.Tenant, name.Name)
	if err == nil {
		err = t.queue(ctx, func(row pgx.Row) error { return row.Scan(end.columns()...) }, selectEnd, name.Tenant, name.Name)
	}
	if err == nil {
		err = t.send(ctx)
	}
	if err == nil && !locked {
		err = ErrNotFound
	}
	return end, err
}

func (t *Tx) addStream(ctx context.Context, name StreamName) error {
	return t.exec(ctx, `INSERT INTO streams (id, tenant, name, epoch, home) SELECT $1, slug, $2, $3, `+t.dialect.home()+`
		FROM tenants WHERE slug = $4`+t.dialect.locking("FOR KEY SHARE")+` ON CONFLICT DO NOTHING`, randomID(), name.Name, NewEpoch(), name.Tenant)
}

func randomID() int64 {
	var bytes [8]byte
	rand.Read(bytes[:])
	return int64(binary.LittleEndian.Uint64(bytes[:]) >> 1)
}

// NewEpoch returns a random word.
func NewEpoch() string { return strings.ToLower(rand.Text()[:16]) }

// RenewEpochs gives a new epoch to each stream that has been restored from a backup or a dump.
func (s *Store) RenewEpochs(ctx context.Context) error {
	moved := ` FROM streams WHERE home <> ` + s.dialect.home()
	if count, err := s.number(ctx, `SELECT COUNT(*)`+moved); err != nil || count == 0 {
		return err
	}
	return s.Update(ctx, func(t *Tx) error {
		err := t.exec(ctx, `SELECT id`+moved+` ORDER BY tenant, name`+t.dialect.locking("FOR UPDATE")) // so that the next statement sees their ends
		if err == nil {
			err = t.exec(ctx, `UPDATE streams AS s SET former_epoch = epoch, former_last = `+lastPosition+`,
				epoch = $1 || CAST(id % 10000 AS TEXT), home = `+s.dialect.home()+` WHERE id IN (SELECT id`+moved+`)`, NewEpoch())
		}
		if err != nil {
			return err
		}
		return t.exec(ctx, `UPDATE sinks SET revision = $1 WHERE id IN (SELECT id FROM sinks ORDER BY id`+t.dialect.locking("FOR UPDATE")+`)`, t.revision)
	})
}

// Head is the part of a Stream that a reader needs.
type Head struct {
	ID            int64
	Epoch         string
	Trimmed, Last int64
	// The records up to FormerLast came from a backup, and had the same positions in FormerEpoch.
	FormerEpoch string
	FormerLast  int64
}

func (h *Head) columns() []any {
	return []any{&h.ID, &h.Epoch, &h.Trimmed, &h.Last, &h.FormerEpoch, &h.FormerLast}
}

// Head returns how far a stream goes.
func (r Reader) Head(ctx context.Context, name StreamName) (Head, error) {
	return one[Head](ctx, r, selectHead, name.Tenant, name.Name)
}

// Headers returns up to limit of the segments that end after a position, less their Records.
func (r Reader) Headers(ctx context.Context, stream, after int64, limit int) ([]Segment, error) {
	return list[Segment](ctx, r, selectHeaders+`ORDER BY last LIMIT $3`, stream, after, limit)
}

// Covering returns the segments that have any record after one position and up to another, less their Records.
func (r Reader) Covering(ctx context.Context, stream, after, last int64) ([]Segment, error) {
	return list[Segment](ctx, r, selectCovering, stream, after, last)
}

// Segments returns those that end after one position, and not after another.
func (r Reader) Segments(ctx context.Context, stream, after, last int64) ([]Segment, error) {
	return list[Segment](ctx, r, selectSegments, stream, after, last)
}

// LockStream returns a stream, which nobody else can append to, trim or rewind a sink in until the
// transaction ends.
func (t *Tx) LockStream(ctx context.Context, id int64) (Stream, error) {
	if _, err := t.number(ctx, `SELECT id FROM streams WHERE id = $1`+t.dialect.locking("FOR UPDATE"), id); err != nil {
		return Stream{}, err
	}
	return one[Stream](ctx, t.Reader, selectStreams+`WHERE id = $1`, id)
}

// Trim deletes a locked stream's first segments, and a deleted stream itself once it has none.
func (t *Tx) Trim(ctx context.Context, s Stream, segments []Segment) error {
	last, bytes, latest := s.Trimmed, int64(0), int64(0)
	for _, segment := range segments {
		last, latest = segment.Last, segment.Time.UnixMilli()
		bytes += segment.Size + SegmentOverhead
	}
	if err := t.exec(ctx, `DELETE FROM segments WHERE stream = $1 AND last <= $2`, s.ID, last); err != nil {
		return err
	}
	if s.Tenant == "" && last == s.Last {
		return t.exec(ctx, `DELETE FROM streams WHERE id = $1`, s.ID)
	}
	return t.exec(ctx, `UPDATE streams SET trimmed = $1, freed = freed + $2, trimmed_time = $3 WHERE id = $4`, last, bytes, latest, s.ID)
}

// RemoveStream deletes a stream, and leaves its records to be trimmed. Its sinks begin anew.
func (t *Tx) RemoveStream(ctx context.Context, name StreamName) error {
	if err := t.exec(ctx, `UPDATE sinks SET position = 0, sending = 0, pass = $1, error = '', revision = $2 WHERE tenant = $3 AND stream = $4`,
		NewEpoch(), t.revision, name.Tenant, name.Name); err != nil {
		return err
	}
	return t.execAll(ctx, []string{
		`DELETE FROM sinks WHERE tenant = $1 AND stream = $2 AND until > 0`,
		`UPDATE streams SET tenant = NULL WHERE tenant = $1 AND name = $2`,
	}, name.Tenant, name.Name)
}

// StreamSizes returns what a tenant's streams count against it, with the records that its sinks
// have set aside, and the streams' names.
func (r Reader) StreamSizes(ctx context.Context, tenant string) (bytes int64, names []string, err error) {
	err = r.each(ctx, func(rows *sql.Rows) error {
		var name string
		var size int64
		err := rows.Scan(&name, &size)
		if bytes += size; name != "" {
			names = append(names, name)
		}
		return err
	}, `SELECT name, written - freed FROM `+streamEnds+` WHERE tenant = $1 UNION ALL SELECT '', rejected_bytes FROM sinks WHERE tenant = $1`, tenant)
	return bytes, names, err
}
