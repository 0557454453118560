package topics

import (
	"fmt"
	"slices"
	"time"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
)

var errTooManyTimers = fmt.Errorf("a connection may have %d timers; cancel one first", envelope.MaxTimers)

// Check returns why c cannot be applied, or nil.
func (b *Mailbox) Check(c envelope.Changes) error {
	if err := c.Check(); err != nil {
		return err
	}
	if b.timersAfter(c) > envelope.MaxTimers {
		return errTooManyTimers
	}
	if len(c.Join) == 0 {
		return nil
	}
	b.space.mu.RLock()
	topics := slices.Clone(b.topics)
	b.space.mu.RUnlock()
	topics = slices.DeleteFunc(topics, func(topic string) bool { return slices.Contains(c.Leave, topic) })
	bytes := 0
	for _, topic := range c.Join {
		if !slices.Contains(topics, topic) {
			topics = append(topics, topic)
			bytes += membershipBytes + len(topic)
		}
	}
	switch {
	case len(topics) > envelope.MaxTopics:
		return envelope.ErrTooManyTopics
	case !b.hold.TryGrow(bytes):
		return held.ErrNoRoom
	}
	b.hold.Shrink(bytes)
	return nil
}

// Apply makes changes that Check has allowed. If it returns a channel, that is closed once
// messages from other nodes reach the new topics too.
func (b *Mailbox) Apply(c envelope.Changes) <-chan struct{} {
	b.setTimers(c.Timers)
	if len(c.Leave)+len(c.Join) == 0 {
		return nil
	}
	s := b.space
	s.mu.Lock()
	for _, topic := range c.Leave {
		b.leaveLocked(topic)
	}
	for _, topic := range c.Join {
		b.joinLocked(topic)
	}
	s.mu.Unlock()
	if s.Fleet == nil || len(c.Join) == 0 {
		return nil
	}
	return s.Fleet.subscribe(s)
}

func (b *Mailbox) joinLocked(topic string) {
	s := b.space
	if slices.Contains(b.topics, topic) || s.byID[b.id] != b {
		return
	}
	if s.topics[topic] == nil {
		s.topics[topic] = members{}
	}
	s.topics[topic][b] = time.Now().UnixNano()
	b.topics = append(b.topics, topic)
	b.hold.Add(membershipBytes + len(topic))
}

func (b *Mailbox) leaveLocked(topic string) {
	i := slices.Index(b.topics, topic)
	if i < 0 {
		return
	}
	s := b.space
	delete(s.topics[topic], b)
	if len(s.topics[topic]) == 0 {
		delete(s.topics, topic)
	}
	b.topics = slices.Delete(b.topics, i, i+1)
	b.hold.Shrink(membershipBytes + len(topic))
}
