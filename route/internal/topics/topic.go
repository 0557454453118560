package topics

import (
	"slices"
	"time"
)

// topic is under its Space's lock, and in the Space while it has members.
type topic struct {
	name    string
	members []member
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
