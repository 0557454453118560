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
		message := processor.Message{Topic: string(m.Topic), Data: string(m.Data), JSON: m.JSON}
		p := &parcel{Message: message, weight: max(len(m.Data), leastWeight), space: b.space, hold: b.space.memory.Hold(), holders: 1}
		p.hold.Add(parcelBytes + len(m.Topic) + len(m.Data))
		b.queue = b.queue.push(p)
	}
	if s.Dismissed {
		b.sealLocked()
		b.end = processor.ErrDismissed
	}
	if b.queue != nil || s.Dismissed {
		b.wakeLocked()
	}
}
