package topics

import (
	"slices"
	"time"
)

const (
	// maxWaitingCalls is how many calls may wait for their turn with one connection.
	maxWaitingCalls = 64
	// lateness is how long past a call's deadline its answer is still expected.
	lateness = 2 * time.Second
	// receiverBytes is what a call takes for each receiver.
	receiverBytes = 128
)

// callQueue has the calls to one connection take turns. An answer does not say which call it is
// for, so only one call's message is out at a time. It is under the Space's lock.
type callQueue struct {
	current *receivedCall // whose message is in the Mailbox's queue, or taken; may be nil
	taken   bool
	waiting []*receivedCall
	// patience runs while a call waits behind one that has ended unanswered. It may be nil.
	patience *timer
}

func (b *Mailbox) addCallLocked(c *receivedCall) {
	if b.calls == nil {
		b.calls = new(callQueue)
	}
	b.calls.waiting = append(b.calls.waiting, c)
	c.receivers[b] = struct{}{}
	b.hold.Add(receiverBytes)
}

// removeCallLocked takes c from the Mailbox, and its message too if that is queued.
func (b *Mailbox) removeCallLocked(c *receivedCall) {
	q := b.calls
	if q.patience != nil && (c == q.current || c == q.waiting[0]) {
		q.patience.stop()
		q.patience = nil
	}
	if c == q.current {
		b.unqueueCallLocked()
		q.current, q.taken = nil, false
	}
	q.waiting = slices.DeleteFunc(q.waiting, func(other *receivedCall) bool { return other == c })
	b.hold.Shrink(receiverBytes)
	delete(c.receivers, b)
	if len(c.receivers) == 0 {
		c.closeLocked()
	}
}

func (b *Mailbox) unqueueCallLocked() {
	if b.callQueued.Swap(false) {
		var p *parcel
		p, b.queue = b.queue.removeCall()
		p.releaseLocked()
	}
}

// owesLocked reports whether the connection has been given the message of c, and has yet to answer.
func (b *Mailbox) owesLocked(c *receivedCall) bool { return b.calls.current == c && b.calls.taken }

// advanceLocked gives the next call its turn, if it may have it.
func (b *Mailbox) advanceLocked() {
	q := b.calls
	switch {
	case q.current == nil && len(q.waiting) == 0:
		b.calls = nil
	case q.current == nil:
		q.current = q.waiting[0]
		q.waiting = slices.Delete(q.waiting, 0, 1)
		q.current.parcel.holders++
		b.queue = b.queue.push(q.current.parcel)
		b.callQueued.Store(true)
		b.wakeLocked()
	case q.taken && q.current.ended && len(q.waiting) > 0 && q.patience == nil:
		b.awaitLateAnswerLocked()
	}
}

// awaitLateAnswerLocked holds the next call back, so that it is not given the answer to one that has
// ended. That answer may never come, so the next call is sent once half of its time is gone. One that
// has used more than half in waiting for its turn is not, as it would only leave another late answer.
func (b *Mailbox) awaitLateAnswerLocked() {
	q, now := b.calls, b.space.Clock.Now()
	giveUp := func() {
		b.removeCallLocked(q.current)
		b.advanceLocked()
	}
	patience, next := q.current.deadline.Add(lateness).Sub(now), q.waiting[0]
	if untilHalf := next.deadline.Sub(now) - next.wait/2; untilHalf >= 0 {
		patience = min(patience, untilHalf)
	}
	if patience <= 0 {
		giveUp()
		return
	}
	t := new(timer)
	t.stop = b.space.afterFunc(patience, func() {
		if q.patience == t {
			giveUp()
		}
	})
	q.patience = t
}

// takeCallLocked notes that the reader has been given the current call's message.
func (b *Mailbox) takeCallLocked() {
	c := b.calls.current
	b.calls.taken = true
	b.callQueued.Store(false)
	if !c.taken {
		c.taken = true
		c.tellLocked(noteTaken, "", "")
	}
	b.advanceLocked()
}

// takeCallsLocked empties the Mailbox of calls, and returns them in their order.
func (b *Mailbox) takeCallsLocked() []*receivedCall {
	calls := b.callsLocked()
	for _, c := range calls {
		b.removeCallLocked(c)
	}
	b.calls = nil
	return calls
}

func (b *Mailbox) callsLocked() (calls []*receivedCall) {
	if b.calls == nil {
		return nil
	}
	if b.calls.current != nil {
		calls = append(calls, b.calls.current)
	}
	return append(calls, b.calls.waiting...)
}

// failCallsLocked tells callers that the connection will not answer.
func (b *Mailbox) failCallsLocked() {
	for _, c := range b.takeCallsLocked() {
		if len(c.receivers) == 0 {
			c.tellLocked(noteClosed, "", "")
		}
	}
}

// CallQueued reports whether a call's message is among those that Next has yet to give.
func (b *Mailbox) CallQueued() bool { return b.callQueued.Load() }

// Owed returns the id of the call whose message the reader has been given and has yet to answer, or "".
func (b *Mailbox) Owed() string {
	b.space.lock()
	defer b.space.mu.Unlock()
	return b.owedLocked()
}

func (b *Mailbox) owedLocked() string {
	if b.calls == nil || !b.calls.taken {
		return ""
	}
	return b.calls.current.id
}

// Answer ends the turn of the call that Owed named. It reports false if the caller has given up.
func (b *Mailbox) Answer(call, json string) (inTime bool) {
	b.space.lock()
	defer b.space.mu.Unlock()
	if b.owedLocked() != call {
		return false
	}
	c := b.calls.current
	b.removeCallLocked(c)
	b.advanceLocked()
	c.tellLocked(noteAnswer, b.id, json)
	c.settleLocked()
	return !c.failed
}
