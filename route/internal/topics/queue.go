package topics

import (
	"slices"
	"sync"
)

// maxPooled is the capacity above which a queue is not used again.
const maxPooled = 1 << 10

var queues = sync.Pool{New: func() any { return new(queue) }}

// queue is parcels, oldest first. The empty one is nil, so an idle connection keeps none.
type queue struct {
	parcels []*parcel
	head    int
	bytes   int
}

func (q *queue) size() int {
	if q == nil {
		return 0
	}
	return q.bytes
}

// push returns q with p at its end.
func (q *queue) push(p *parcel) *queue {
	if q == nil {
		q = queues.Get().(*queue)
	}
	if len(q.parcels) == cap(q.parcels) && q.head > len(q.parcels)/2 {
		q.parcels, q.head = slices.Delete(q.parcels, 0, q.head), 0
	}
	q.parcels = append(q.parcels, p)
	q.bytes += p.weight
	return q
}

func (q *queue) oldest() *parcel { return q.parcels[q.head] }

// pop returns the oldest parcel, or nil, and what is left of q.
func (q *queue) pop() (*parcel, *queue) {
	if q == nil {
		return nil, nil
	}
	p := q.parcels[q.head]
	q.parcels[q.head] = nil
	q.head++
	q.bytes -= p.weight
	if q.head < len(q.parcels) {
		return p, q
	}
	if cap(q.parcels) <= maxPooled {
		q.parcels, q.head = q.parcels[:0], 0
		queues.Put(q)
	}
	return p, nil
}

// removeCall returns the parcel that is a call, which q must have, and what is left of q.
func (q *queue) removeCall() (*parcel, *queue) {
	rest := q.parcels[q.head:]
	i := slices.IndexFunc(rest, func(p *parcel) bool { return p.kind == noteCall })
	call := rest[i]
	copy(rest[1:], rest[:i])
	rest[0] = call
	return q.pop()
}
