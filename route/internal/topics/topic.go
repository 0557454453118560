package topics

import (
	"slices"
	"sync/atomic"
	"time"
)

// Waking a member costs a write to its socket. A crowded topic therefore wakes all of its
// members only for the first message of a burst. After that it goes round them, a part on
// each tick, so that messages share a write and the sender runs in between.
const (
	crowded       = 32 // members
	tick          = time.Millisecond
	ticksPerRound = 10
)

// topic is under its Space's lock, and in the Space while it has members.
type topic struct {
	name    string
	members []member

	// Senders change these under the read lock.
	ticking atomic.Bool
	owed    atomic.Int32 // how many members are still to be woken

	woken int32 // the index of the last who was
}

type member struct {
	box    *Mailbox
	joined int64 // in Unix nanoseconds
}

// membership is where a Mailbox stands among a topic's members.
type membership struct {
	topic *topic
	index int
}

func (b *Mailbox) membershipLocked(name string) int {
	return slices.IndexFunc(b.topics, func(m membership) bool { return m.topic.name == name })
}

func (b *Mailbox) joinLocked(name string) {
	s := b.space
	if b.membershipLocked(name) >= 0 || s.byID[b.id] != b {
		return
	}
	t := s.topics[name]
	if t == nil {
		t = &topic{name: name}
		s.topics[name] = t
	}
	b.topics = append(b.topics, membership{t, len(t.members)})
	t.members = append(t.members, member{b, time.Now().UnixNano()})
	t.oweAllLocked()
	b.hold.Add(membershipBytes + len(name))
}

func (b *Mailbox) leaveLocked(name string) {
	i := b.membershipLocked(name)
	if i < 0 {
		return
	}
	t, index := b.topics[i].topic, b.topics[i].index
	last := len(t.members) - 1
	moved := t.members[last]
	moved.box.topics[moved.box.membershipLocked(name)].index = index
	t.members[index] = moved
	t.members = slices.Delete(t.members, last, last+1)
	t.oweAllLocked()
	switch {
	case last == 0:
		delete(b.space.topics, name)
	case last < cap(t.members)/4:
		t.members = slices.Clone(t.members)
	}
	b.topics = slices.Delete(b.topics, i, i+1)
	b.hold.Shrink(membershipBytes + len(name))
}

// oweAllLocked makes sure that a whole round is still to come, if t is in a burst.
func (t *topic) oweAllLocked() {
	if t.ticking.Load() {
		t.owed.Store(int32(len(t.members)))
	}
}

// postponeLocked reports whether a message to t may wait for the round. If it may not, it
// may begin a burst. The read lock is enough.
func (s *Space) postponeLocked(t *topic) bool {
	if len(t.members) < crowded || s.Clock != nil {
		return false
	}
	if t.ticking.CompareAndSwap(false, true) {
		time.AfterFunc(tick, func() { s.wakePart(t) })
		return false
	}
	t.oweAllLocked()
	return true
}

// wakePart is one tick. The burst is over when a tick finds that nobody is owed a wake.
func (s *Space) wakePart(t *topic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := int32(len(t.members))
	part := min(t.owed.Load(), (count+ticksPerRound-1)/ticksPerRound)
	if part == 0 {
		t.ticking.Store(false)
		return
	}
	t.owed.Add(-part)
	for range part {
		t.woken = (t.woken + 1) % count
		t.members[t.woken].box.wakeIfQueued()
	}
	time.AfterFunc(tick, func() { s.wakePart(t) })
}
