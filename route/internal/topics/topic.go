package topics

import (
	"slices"
	"sync/atomic"
	"time"
)

// Waking a member costs a write to its socket. A crowded topic therefore wakes its members for
// the first message at once, and for those that follow only after a pause, so that they share a write.
const (
	crowded        = 32 // members
	pausePerMember = 100 * time.Microsecond
	maxPause       = 10 * time.Millisecond
)

// topic is under its Space's lock, and in the Space while it has members.
type topic struct {
	name    string
	members []member
	// sent counts messages since the members were last woken, and is 0 while the topic is quiet.
	// Senders add to it under the read lock.
	sent atomic.Int64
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
	switch {
	case last == 0:
		delete(b.space.topics, name)
	case last < cap(t.members)/4:
		t.members = slices.Clone(t.members)
	}
	b.topics = slices.Delete(b.topics, i, i+1)
	b.hold.Shrink(membershipBytes + len(name))
}

// postponeLocked reports whether a message to t may wait for the end of a pause. If it may
// not, a pause may begin with it. The read lock is enough.
func (s *Space) postponeLocked(t *topic) bool {
	if len(t.members) < crowded || s.Clock != nil {
		return false
	}
	if t.sent.Add(1) > 1 {
		return true
	}
	s.pauseLocked(t)
	return false
}

func (s *Space) pauseLocked(t *topic) {
	time.AfterFunc(min(time.Duration(len(t.members))*pausePerMember, maxPause), func() { s.endPause(t) })
}

// endPause wakes t's members and pauses again, unless nothing was sent meanwhile.
func (s *Space) endPause(t *topic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.sent.Load() <= 1 {
		t.sent.Store(0)
		return
	}
	t.sent.Store(1)
	for _, m := range t.members {
		m.box.wakeIfQueued()
	}
	s.pauseLocked(t)
}
