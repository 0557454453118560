package topics

import (
	"fmt"
	"strings"
	"time"
)

// note is what makes a message a part of a call. That of any other message is zero.
type note struct {
	kind noteKind
	call string        // the call's id
	wait time.Duration // of a noteCall
}

// noteKind is sent between nodes by its number.
type noteKind uint8

const (
	// From the caller.
	noteCall      noteKind = iota + 1 // the message itself
	noteSettled                       // one receiver has answered; the others still get the message
	noteWithdrawn                     // the call has failed; those who lack the message never get it

	// From a node's receivers, once each.
	noteQueued  // there are some
	noteCrowded // one has too many calls waiting
	noteTaken   // one has been given the message
	noteClosed  // all have closed
	noteAnswer  // the sender's answer is in Data
)

// suffix returns the note as it follows a message's flags.
func (n note) suffix() string {
	if n.kind == 0 {
		return ""
	}
	return fmt.Sprintf(" %d %s %d", n.kind, n.call, n.wait)
}

// cutNote is the reverse of adding suffix to flags.
func cutNote(text string) (flags string, n note, err error) {
	flags, suffix, found := strings.Cut(text, " ")
	if found {
		_, err = fmt.Sscanf(suffix, "%d %s %d", &n.kind, &n.call, &n.wait)
	}
	return flags, n, err
}

// postLocked sends the other nodes a note.
func (s *Space) postLocked(l letter) { s.Fleet.post(s.tenant, s.wrap(l)) }

// read acts on a part of a call that has come from another node.
func (s *Space) read(p *parcel) {
	s.lock()
	defer s.mu.Unlock()
	if p.kind == noteCall {
		s.receiveLocked(p, true)
		return
	}
	s.readLocked(p.letter)
}

// readLocked gives a note to the caller or the receivers that it is for, if those are on this node.
func (s *Space) readLocked(l letter) {
	caller, received := s.callers[l.call], s.received[l.call]
	switch {
	case l.kind == noteSettled && received != nil:
		received.settleLocked()
	case l.kind == noteWithdrawn && received != nil:
		received.withdrawLocked()
	case caller != nil:
		caller.hearLocked(l)
	}
}
