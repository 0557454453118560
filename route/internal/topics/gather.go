package topics

import "slices"

// gathering is the messages that have followed a first one, from the same sender to the same
// receivers, with nothing else done in their Space meanwhile. They become one parcel, so that a
// burst costs each receiver little more than one message does. Whoever else locks the Space queues
// them first, so nobody can tell.
type gathering struct {
	first     *parcel    // nil unless others may follow it
	receivers []*Mailbox // which have it queued, and are sure to be woken
	data      []byte
	ends      []int
}

// lock is for anything that reads or changes a Mailbox or a topic.
func (s *Space) lock() {
	s.mu.Lock()
	s.queueGatheredLocked()
}

// gatherLocked takes a copy of p, if that can follow the first message.
func (s *Space) gatherLocked(p *parcel) bool {
	g, like := &s.gathering, p.Message
	if g.first == nil || max(len(g.data), len(g.ends)*leastWeight)+p.weight > s.longQueue() {
		return false
	}
	like.Data = g.first.Data
	if like != g.first.Message || p.from != g.first.from {
		return false
	}
	g.data = append(g.data, p.Data...)
	g.ends = append(g.ends, len(g.data))
	return true
}

func (s *Space) queueGatheredLocked() {
	g := &s.gathering
	if len(g.receivers) == 0 {
		return
	}
	if len(g.ends) > 0 {
		p := &parcel{letter: g.first.letter, ends: slices.Clone(g.ends), space: s, hold: s.memory.Hold(), holders: len(g.receivers)}
		p.Data, p.weight = string(g.data), max(len(g.data), len(g.ends)*leastWeight)
		p.hold.Add(parcelBytes + p.weight + p.holders*placeBytes)
		for _, box := range g.receivers {
			box.queue = box.queue.push(p)
		}
	}
	clear(g.receivers)
	*g = gathering{receivers: g.receivers[:0], data: g.data[:0], ends: g.ends[:0]}
}
