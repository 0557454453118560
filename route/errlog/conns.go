package errlog

import (
	"container/list"
	"slices"
	"time"

	"github.com/txco/txco/route/connfilter"
)

const (
	// maxConnRecords is how many different errors are kept for one connection.
	maxConnRecords = 10
	// maxConnBytes bounds a connTable. It has room for about 10,000 errors of a usual length.
	maxConnBytes = 5 << 20
	// recordBytes is about what a record takes besides its texts.
	recordBytes = 400
)

// connTable counts a table's errors again for each connection, so that one device's can be found
// after others have repeated them. When it is full, it forgets the connection that has gone
// longest without an error.
type connTable struct {
	byConn map[string]*list.Element
	order  list.List // of *connRecords, the latest last
	bytes  int
}

type connRecords struct {
	conn    string
	records []record // the latest last
}

func (r *record) bytes() int { return recordBytes + len(r.latest.Cause) + len(r.latest.Detail) }

func (t *connTable) add(r Report, now time.Time) {
	if t.byConn == nil {
		t.byConn = map[string]*list.Element{}
	}
	element := t.byConn[r.Conn]
	if element == nil {
		element = t.order.PushBack(&connRecords{conn: r.Conn})
		t.byConn[r.Conn] = element
	}
	t.order.MoveToBack(element)

	c, next := element.Value.(*connRecords), record{latest: r, first: now, last: now, count: 1}
	id := r.identity()
	if i := slices.IndexFunc(c.records, func(known record) bool { return known.latest.identity() == id }); i >= 0 {
		next.first, next.count = c.records[i].first, c.records[i].count+1
		t.removeRecord(c, i)
	} else if len(c.records) == maxConnRecords {
		t.removeRecord(c, 0)
	}
	c.records = append(c.records, next)
	t.bytes += next.bytes()
	t.shrinkTo(maxConnBytes)
}

func (t *connTable) shrinkTo(bytes int) {
	for t.bytes > bytes {
		t.removeOldestConn()
	}
}

func (t *connTable) removeRecord(c *connRecords, i int) {
	t.bytes -= c.records[i].bytes()
	c.records = slices.Delete(c.records, i, i+1)
}

func (t *connTable) removeOldestConn() {
	c := t.order.Remove(t.order.Front()).(*connRecords)
	delete(t.byConn, c.conn)
	for i := range c.records {
		t.bytes -= c.records[i].bytes()
	}
}

// matching returns the errors of the connections that pass a filter, with the repeats of each
// added up. Of more than maxEntries, it returns the latest.
func (t *connTable) matching(filter connfilter.Filter) (records []record) {
	index := map[identity]int{}
	for element := t.order.Back(); element != nil; element = element.Prev() {
		for _, r := range element.Value.(*connRecords).records {
			if !filter.Matches(r.latest.Name, r.latest.Conn, r.latest.Client) {
				continue
			}
			if i, known := index[r.latest.identity()]; known {
				records[i].absorb(r)
			} else {
				index[r.latest.identity()] = len(records)
				records = append(records, r)
			}
		}
	}
	sortByTime(records)
	return records[max(len(records)-maxEntries, 0):]
}

// absorb adds another connection's repeats of the same error.
func (r *record) absorb(other record) {
	r.count += other.count
	if other.first.Before(r.first) {
		r.first = other.first
	}
	if other.last.After(r.last) {
		r.latest, r.last = other.latest, other.last
	}
}

// Name gives a name to the errors that a connection had while it had none.
func (l *Log) Name(tenant, conn, name string) {
	if l == nil {
		return
	}
	found, ok := l.tenants.Load(tenant)
	if !ok {
		return
	}
	t := found.(*tenantLog)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.errors.name(conn, name)
	t.notices.name(conn, name)
}

func (t *table) name(conn, name string) {
	element := t.conns.byConn[conn]
	if element == nil {
		return
	}
	records := element.Value.(*connRecords).records
	for i := range records {
		own := &records[i]
		for _, r := range []*record{own, t.records[own.latest.identity()]} {
			if r != nil && r.latest.Conn == conn && r.latest.Name == "" {
				r.latest.Name = name
			}
		}
	}
}
