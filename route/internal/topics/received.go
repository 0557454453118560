package topics

import "time"

// receivedCall is a call as the node of some of its receivers has it. It is under the Space's lock.
type receivedCall struct {
	space     *Space
	id        string
	remote    bool // whether the caller is on another node
	wait      time.Duration
	deadline  time.Time
	stopTimer func() bool
	parcel    *parcel               // nil once the call is withdrawn
	receivers map[*Mailbox]struct{} // that have yet to answer

	taken  bool // whether any receiver has been given the message
	ended  bool // whether the caller has stopped waiting
	failed bool // whether it has done so without an answer
}

// receiveLocked has p wait for its turn with each of its receivers, and returns how many those are.
func (s *Space) receiveLocked(p *parcel, remote bool) int {
	var boxes []*Mailbox
	crowded := false
	for _, m := range s.receiversLocked(p) {
		switch {
		case m.box.sealed:
		case m.box.calls != nil && len(m.box.calls.waiting) >= maxWaitingCalls:
			crowded = true
		default:
			boxes = append(boxes, m.box)
		}
	}
	c := &receivedCall{space: s, id: p.call, remote: remote, wait: p.wait, deadline: s.Clock.Now().Add(p.wait)}
	if len(boxes) > 0 {
		c.openLocked(p)
		c.tellLocked(noteQueued, "", "")
	} else if crowded {
		c.tellLocked(noteCrowded, "", "")
	}
	for _, box := range boxes {
		box.addCallLocked(c)
		box.advanceLocked()
	}
	return len(boxes)
}

// openLocked keeps the call and its message until the deadline, or until no receiver is left.
func (c *receivedCall) openLocked(p *parcel) {
	s := c.space
	p.holders++
	c.parcel, c.receivers = p, map[*Mailbox]struct{}{}
	c.stopTimer = s.afterFunc(c.deadline.Sub(s.Clock.Now()), c.withdrawLocked)
	s.received[c.id] = c
}

func (c *receivedCall) closeLocked() {
	if c.parcel != nil {
		c.stopTimer()
		c.parcel.releaseLocked()
		c.parcel = nil
		delete(c.space.received, c.id)
	}
}

// tellLocked sends the caller a note, if that is still waiting.
func (c *receivedCall) tellLocked(kind noteKind, from, data string) {
	var l letter
	l.note, l.from, l.Data = note{kind: kind, call: c.id}, from, data
	switch {
	case c.ended:
	case c.remote:
		c.space.postLocked(l)
	default:
		c.space.readLocked(l)
	}
}

// settleLocked notes that the caller has an answer, and so needs none from the other receivers.
func (c *receivedCall) settleLocked() {
	if c.ended {
		return
	}
	c.ended = true
	for box := range c.receivers {
		box.advanceLocked()
	}
}

// withdrawLocked takes the call from the receivers that have yet to get its message.
func (c *receivedCall) withdrawLocked() {
	c.failed = c.failed || !c.ended
	c.ended = true
	c.closeLocked()
	for box := range c.receivers {
		if !box.owesLocked(c) {
			box.removeCallLocked(c)
		}
		box.advanceLocked()
	}
}
