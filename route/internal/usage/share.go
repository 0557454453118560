package usage

import "sync/atomic"

// A tenant may have a part of the room that is left in the backlog. That is 1 MiB for one
// that fills it alone, and less for each of many, so there is always room for the others.
const (
	maxBacklogBytes = 16 << 20
	roomPerShare    = 15
	// minShareBytes lets a quiet tenant go on, whatever the others have added.
	minShareBytes = 4 << 10
)

// Share is one tenant's part of a Log's backlog. The zero Share is empty.
type Share struct{ bytes atomic.Int64 }

// span is lines of one tenant that follow each other.
type span struct {
	share *Share
	bytes int
}

// appendSpan adds s to a list, as part of the last span if that is the same tenant's.
func appendSpan(spans []span, s span) []span {
	if last := len(spans) - 1; last >= 0 && spans[last].share == s.share {
		spans[last].bytes += s.bytes
		return spans
	}
	return append(spans, s)
}

// full reports whether a tenant's runs must wait. Those under way still add their lines.
func (b *backlog) full(s *Share) bool {
	own := s.bytes.Load()
	return own >= minShareBytes && own >= (maxBacklogBytes-b.waiting.Load())/roomPerShare
}

// crowded reports whether lines must be counted as they are made. Otherwise each of many
// tenants could add a whole batch before it had to wait.
func (b *backlog) crowded() bool { return b.waiting.Load() >= maxBacklogBytes/2 }

// chargeLocked counts lines that have been added against their tenants.
func (b *backlog) chargeLocked(spans []span) {
	for _, s := range spans {
		s.share.bytes.Add(int64(s.bytes))
		b.waiting.Add(int64(s.bytes))
		b.owners = appendSpan(b.owners, s)
	}
}

// releaseLocked gives the oldest bytes, which have been written, back to their tenants.
func (b *backlog) releaseLocked(bytes int) {
	b.waiting.Add(-int64(bytes))
	for bytes > 0 {
		oldest := &b.owners[0]
		n := min(bytes, oldest.bytes)
		oldest.share.bytes.Add(-int64(n))
		oldest.bytes -= n
		bytes -= n
		if oldest.bytes == 0 {
			b.owners = b.owners[1:]
		}
	}
}
