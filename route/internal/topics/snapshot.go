package topics

import (
	"errors"
	"slices"
	"time"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/processor"
)

// Snapshot is all that a Mailbox has. It is a stored format.
type Snapshot struct {
	Topics   [][]byte       `json:"topics,omitempty"`
	Timers   []SavedTimer   `json:"timers,omitempty"`
	Messages []SavedMessage `json:"messages,omitempty"`
	Calls    []SavedCall    `json:"calls,omitempty"`
	// Dismissed says that the connection is to close after its messages.
	Dismissed bool `json:"dismissed,omitempty"`
}

// SavedTimer is a timer that has yet to be run.
type SavedTimer struct {
	Name []byte    `json:"name"`
	At   time.Time `json:"at"`
}

// SavedMessage is one that has yet to be taken.
type SavedMessage struct {
	Topic []byte `json:"topic,omitempty"`
	Data  []byte `json:"data"`
	JSON  bool   `json:"json,omitempty"`
}

// SavedCall is a call that the connection has yet to answer.
type SavedCall struct {
	ID       string        `json:"id"`
	Wait     time.Duration `json:"wait"`
	Deadline time.Time     `json:"deadline"`
	// Message is nil if the connection has been given it.
	Message *SavedMessage `json:"message,omitempty"`
	// Ended says that the caller has stopped waiting, and Failed that it had no answer by then.
	Ended  bool `json:"ended,omitempty"`
	Failed bool `json:"failed,omitempty"`
}

func (m SavedMessage) letter() letter {
	return letter{Message: processor.Message{Topic: string(m.Topic), Data: string(m.Data), JSON: m.JSON}}
}

// Save empties and closes the Mailbox, and returns what it had.
func (b *Mailbox) Save() (s Snapshot) {
	b.space.lock()
	for _, m := range b.topics {
		s.Topics = append(s.Topics, []byte(m.topic.name))
	}
	for _, t := range b.timers {
		s.Timers = append(s.Timers, SavedTimer{[]byte(t.name), t.at})
	}
	s.Dismissed = errors.Is(b.end, processor.ErrDismissed)
	s.Calls = b.saveCallsLocked()
	b.sealLocked()
	for data, ok := b.takeLocked(); ok; data, ok = b.takeLocked() {
		s.Messages = append(s.Messages, SavedMessage{[]byte(b.lent.Topic), []byte(data), b.lent.JSON})
	}
	b.space.mu.Unlock()
	b.Close()
	return s
}

// Restore gives a new Mailbox what another had. That is not held to the limits, which it has passed.
func (b *Mailbox) Restore(s Snapshot) {
	var changes envelope.Changes
	for _, topic := range s.Topics {
		changes.Join = append(changes.Join, string(topic))
	}
	b.Apply(changes)
	b.space.lock()
	defer b.space.mu.Unlock()
	for _, t := range slices.SortedStableFunc(slices.Values(s.Timers), func(a, b SavedTimer) int { return a.At.Compare(b.At) }) {
		if after := time.Until(t.At); after > 0 {
			b.startLocked(string(t.Name), after)
			continue
		}
		// Those that are overdue would ring in any order.
		b.timers = append(b.timers, &timer{name: string(t.Name), at: t.At, stop: func() bool { return false }, due: true})
		b.wakeLocked()
	}
	for _, m := range s.Messages {
		b.queue = b.queue.push(b.space.wrap(m.letter()))
	}
	b.restoreCallsLocked(s.Calls)
	if s.Dismissed {
		b.sealLocked()
		b.end = processor.ErrDismissed
	}
	if b.queue != nil || s.Dismissed {
		b.wakeLocked()
	}
}

// saveCallsLocked takes the calls from the Mailbox, and tells no caller, since they go on elsewhere.
func (b *Mailbox) saveCallsLocked() (calls []SavedCall) {
	for _, c := range b.callsLocked() {
		saved := SavedCall{ID: c.id, Wait: c.wait, Deadline: c.deadline, Ended: c.ended, Failed: c.failed}
		if p := c.parcel; !b.owesLocked(c) {
			saved.Message = &SavedMessage{[]byte(p.Topic), []byte(p.Data), p.JSON}
		}
		calls = append(calls, saved)
	}
	b.takeCallsLocked()
	return calls
}

// restoreCallsLocked goes on with calls. Any caller that still waits is on another node, because a
// daemon ends its own requests before it hands over.
func (b *Mailbox) restoreCallsLocked(calls []SavedCall) {
	s := b.space
	for _, saved := range calls {
		var l letter
		if saved.Message != nil {
			l = saved.Message.letter()
		}
		l.note = note{kind: noteCall, call: saved.ID}
		p, c := s.wrap(l), s.received[saved.ID]
		if c == nil {
			c = &receivedCall{
				space: s, id: saved.ID, remote: s.Fleet != nil, wait: saved.Wait, deadline: saved.Deadline,
				ended: saved.Ended, failed: saved.Failed,
			}
			c.openLocked(p)
		} else if saved.Message != nil { // which the receivers before this one may not have saved
			p, c.parcel = c.parcel, p
		}
		p.releaseLocked()
		b.addCallLocked(c)
		if saved.Message == nil {
			*b.calls = callQueue{current: c, taken: true}
		}
		b.advanceLocked()
	}
}
