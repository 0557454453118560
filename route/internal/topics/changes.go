package topics

import (
	"fmt"
	"slices"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
)

var errTooManyTimers = fmt.Errorf("a connection may have %d timers; cancel one first", envelope.MaxTimers)

// Check returns why c cannot be applied, or nil.
func (b *Mailbox) Check(c envelope.Changes) error {
	if err := c.Check(); err != nil {
		return err
	}
	b.space.lock()
	defer b.space.mu.Unlock()
	if b.timersAfterLocked(c) > envelope.MaxTimers {
		return errTooManyTimers
	}
	if len(c.Join) == 0 {
		return nil
	}
	topics := slices.DeleteFunc(b.joinedLocked(), func(topic string) bool { return slices.Contains(c.Leave, topic) })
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

func (b *Mailbox) joinedLocked() (topics []string) {
	for _, m := range b.topics {
		topics = append(topics, m.topic.name)
	}
	return topics
}

// Apply makes changes that Check has allowed. If it returns a channel, that is closed once
// messages from other nodes reach the new topics too.
func (b *Mailbox) Apply(c envelope.Changes) <-chan struct{} {
	s := b.space
	s.lock()
	b.setTimersLocked(c.Timers)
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
