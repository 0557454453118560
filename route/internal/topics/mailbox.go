package topics

import (
	"sync/atomic"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

// Reader is the connection that a Mailbox belongs to. Its methods must not block.
type Reader interface {
	// Wake says that the Mailbox may be Ready.
	Wake()
	// Full reports whether the socket can take no more for now.
	Full() bool
	// Evict ends the connection, with processor.ErrSlow.
	Evict()
}

// Mailbox is one connection's topics, timers and queue of messages.
type Mailbox struct {
	// Fixed.
	space  *Space
	id     string
	reader Reader
	hold   *held.Hold // for its memberships

	ready      atomic.Bool // changed under the Space's lock
	busy       atomic.Bool // whether the reader is waiting for something, and so is not worth waiting for
	callQueued atomic.Bool // whether queue has a call's message; changed under the Space's lock

	// Under the Space's lock.
	topics       []membership
	sealed       bool  // whether it takes nothing more
	end          error // what Next returns once all is taken; may be nil
	queue        *queue
	lent         *parcel // what Next gave last, which is still being written
	rest         []int   // the ends of the messages in lent, from that one on
	timers       []*timer
	calls        *callQueue // nil while there are none
	timerWasLast bool       // whether Next gave one last
	dropped      int        // messages that were never taken
}

// Open returns the Mailbox of the connection that has this id. The caller must Close it.
func (s *Space) Open(id string, reader Reader, hold *held.Hold) *Mailbox {
	box := &Mailbox{space: s, id: id, reader: reader, hold: hold}
	s.lock()
	defer s.mu.Unlock()
	s.byID[id] = box
	return box
}

// Close leaves all topics, stops the timers, and returns how many messages were never taken.
func (b *Mailbox) Close() int {
	s := b.space
	s.lock()
	defer s.mu.Unlock()
	for len(b.topics) > 0 {
		b.leaveLocked(b.topics[0].topic.name)
	}
	if s.byID[b.id] == b {
		delete(s.byID, b.id)
	}
	b.sealLocked()
	b.dropLocked()
	return b.dropped
}

// Seal has the Mailbox take nothing more, and reports whether messages are still queued.
func (b *Mailbox) Seal() bool {
	b.space.lock()
	defer b.space.mu.Unlock()
	b.sealLocked()
	return b.hasMessagesLocked()
}

func (b *Mailbox) sealLocked() {
	for _, t := range b.timers {
		t.stop()
	}
	b.sealed, b.timers = true, nil
	b.failCallsLocked()
}

func (b *Mailbox) dropLocked() {
	for _, ok := b.takeLocked(); ok; _, ok = b.takeLocked() {
		b.dropped++
	}
}

// evict drops the queue and ends the connection.
func (b *Mailbox) evict() {
	b.space.lock()
	b.sealLocked()
	b.dropLocked()
	b.end = processor.ErrSlow
	b.space.mu.Unlock()
	b.reader.Evict()
}

// offered is what a Mailbox did with a message.
type offered uint8

const (
	refused     offered = iota // it is closing
	taken                      // and its reader is keeping up, or is blocked
	takenBehind                // and its reader should be waited for
	overflowed                 // it is to be evicted
)

// offerLocked queues p. It leaves waking the reader to later, unless that is nil or the queue is long.
func (b *Mailbox) offerLocked(p *parcel, yields bool, later *Wakes) offered {
	if b.sealed {
		return refused
	}
	outcome, bytes := taken, b.queue.size()+p.weight
	switch {
	case p.Close:
		b.sealLocked()
		b.end = processor.ErrDismissed
		b.wakeLocked()
		return taken
	case bytes <= b.space.backlog():
	case yields && !b.blocked():
		outcome = takenBehind
	case bytes > b.space.MaxQueueBytes:
		return overflowed
	}
	b.queue = b.queue.push(p)
	p.holders++
	switch {
	case later == nil || bytes > b.space.longQueue():
		b.wakeLocked()
	case !b.ready.Load():
		b.ready.Store(true)
		later.readers = append(later.readers, b.reader)
	}
	return outcome
}

func (b *Mailbox) wakeLocked() {
	b.ready.Store(true)
	b.reader.Wake()
}

// Ready reports whether Next may have anything. It stays true until Next has found nothing.
func (b *Mailbox) Ready() bool { return b.ready.Load() }

// Next returns a timer that is due or the oldest message, which take turns, or else an error.
func (b *Mailbox) Next() (processor.Mail, error) {
	b.SetBusy(false)
	b.space.lock()
	defer b.space.mu.Unlock()
	var timer string
	if !b.timerWasLast || !b.hasMessagesLocked() {
		timer = b.dueLocked()
	}
	b.timerWasLast = timer != ""
	if timer != "" {
		return processor.Mail{Timer: timer}, nil
	}
	if data, ok := b.takeLocked(); ok {
		return processor.Mail{Topic: b.lent.Topic, Data: data, JSON: b.lent.JSON}, nil
	}
	if b.end != nil {
		return processor.Mail{}, b.end
	}
	b.ready.Store(false)
	return processor.Mail{}, processor.ErrNoMail
}

// AppendData takes the oldest messages for as long as dst is to hold no more than limit.
func (b *Mailbox) AppendData(dst []byte, limit int) []byte {
	b.SetBusy(false)
	b.space.lock()
	defer b.space.mu.Unlock()
	for len(b.rest) <= 1 && b.queue != nil && len(dst)+len(b.queue.oldest().Data) <= limit {
		b.lendLocked()
		dst, b.rest = append(dst, b.lent.Data...), nil
	}
	return dst
}

func (b *Mailbox) hasMessagesLocked() bool { return b.queue != nil || len(b.rest) > 1 }

// takeLocked lends the oldest message, if there is one.
func (b *Mailbox) takeLocked() (data string, ok bool) {
	if len(b.rest) > 1 {
		data, b.rest = b.lent.Data[b.rest[0]:b.rest[1]], b.rest[1:]
		return data, true
	}
	b.lendLocked()
	switch {
	case b.lent == nil:
		return "", false
	case b.rest == nil:
		return b.lent.Data, true
	}
	return b.lent.Data[:b.rest[0]], true
}

// lendLocked takes the oldest parcel from the queue, and lets go of the one before it.
func (b *Mailbox) lendLocked() {
	if b.lent != nil {
		b.lent.releaseLocked()
	}
	b.lent, b.queue = b.queue.pop()
	b.rest = nil
	if b.lent == nil {
		return
	}
	b.rest = b.lent.ends
	if b.lent.kind == noteCall {
		b.takeCallLocked()
	}
}

func (b *Mailbox) queuedBytes() int {
	b.space.lock()
	defer b.space.mu.Unlock()
	return b.queue.size()
}

// SetBusy says whether the reader is waiting for something other than mail, such as an op.
// Next ends that too.
func (b *Mailbox) SetBusy(busy bool) {
	if b.busy.Load() != busy {
		b.busy.Store(busy)
	}
}

// blocked reports whether the reader cannot take messages for now.
func (b *Mailbox) blocked() bool {
	if !b.busy.Load() && b.reader.Full() {
		b.busy.Store(true)
	}
	return b.busy.Load()
}
