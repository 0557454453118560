package topics

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/txco/txco/route/processor"
)

const (
	// maxCallers is how many of a tenant's calls may be waited for on one node.
	maxCallers = 1024
	// rollCall is how long other nodes have to say that they have receivers. No node knows
	// which others there are, so only silence can mean that there are none.
	rollCall = 3 * time.Second
)

// Why a Call has no answer.
var (
	ErrNobody     = errors.New("nobody got it")
	ErrUnreported = errors.New("nobody is known to have got it, as no node has reported a receiver")
	ErrTooMany    = errors.New("it was not sent, because too many calls are waiting")
	ErrNoTurn     = errors.New("it was not sent, because the connection was busy with earlier calls or messages")
	ErrUnanswered = errors.New("it was sent, and no answer came")
	ErrClosed     = errors.New("the connection closed before it answered")
	ErrCutOff     = errors.New("no connection of this node answered, and the other nodes cannot be reached")
	ErrAbandoned  = errors.New("the caller has stopped waiting")
)

// Answer is what came of a Call.
type Answer struct {
	Conn string // the id of the connection that gave it
	JSON string
	// Count is how many connections of this node the call was queued for.
	Count int
	// Fleet says that it went to the other nodes too.
	Fleet bool
}

// Call is a message whose sender waits for the first answer. Its receivers may be on any node, and
// tell it what happens in notes.
type Call struct {
	// Fixed.
	space   *Space
	id      string
	toTopic bool
	done    chan struct{}

	// Under the Space's lock, until done is closed.
	timers    []func() bool // what stops them
	forwarded bool          // whether other nodes have been sent it
	counted   bool          // whether every node that has receivers has said so
	nodes     int           // whose receivers may yet answer
	taken     bool          // whether any receiver has been given the message
	cause     error         // what the Call fails with once no receiver is left
	answer    Answer
	err       error
}

// Call sends m to receivers that are to answer within wait.
func (s *Space) Call(m processor.Message, wait time.Duration) (*Call, error) {
	c := &Call{space: s, id: rand.Text(), toTopic: m.Topic != "", done: make(chan struct{}), cause: ErrNobody}
	p, err := s.pack(letter{m, origin{note: note{kind: noteCall, call: c.id, wait: wait}}})
	if err != nil {
		return nil, err
	}
	if s.Fleet != nil && s.Fleet.isDown() {
		c.cause = ErrCutOff
	}
	s.lock()
	defer s.mu.Unlock()
	defer p.releaseLocked()
	if len(s.callers) >= maxCallers {
		return nil, fmt.Errorf("%w: a tenant may have %d", ErrTooMany, maxCallers)
	}
	s.callers[c.id] = c
	c.afterLocked(wait, c.expireLocked)
	c.answer.Count = s.receiveLocked(p, false)
	c.forwarded = s.Fleet != nil && (c.toTopic || s.byID[m.Conn] == nil)
	c.answer.Fleet = c.forwarded
	if !c.forwarded {
		c.countLocked()
		return c, nil
	}
	p.holders++
	s.Fleet.post(s.tenant, p) // maxCallers bounds what may gather, so nobody waits for the lane
	c.afterLocked(rollCall, c.countLocked)
	return c, nil
}

// Done is closed when the Call has a Result.
func (c *Call) Done() <-chan struct{} { return c.done }

// Result returns the answer, or why there is none. It must follow Done or Abandon.
func (c *Call) Result() (Answer, error) { return c.answer, c.err }

// Abandon ends the Call, unless it has ended. Receivers that have yet to get the message never will.
func (c *Call) Abandon() {
	c.space.lock()
	defer c.space.mu.Unlock()
	c.endLocked(ErrAbandoned)
}

func (c *Call) afterLocked(d time.Duration, doLocked func()) {
	c.timers = append(c.timers, c.space.afterFunc(d, doLocked))
}

// hearLocked takes a note from the receivers of one node.
func (c *Call) hearLocked(l letter) {
	switch l.kind {
	case noteQueued:
		c.nodes++
	case noteCrowded:
		c.cause = fmt.Errorf("%w: a connection may have %d", ErrTooMany, maxWaitingCalls)
	case noteTaken:
		c.taken = true
	case noteClosed:
		c.nodes--
		c.cause = ErrClosed
	case noteAnswer:
		c.answer.Conn, c.answer.JSON = l.from, l.Data
		c.endLocked(nil)
	}
	if c.counted || c.forwarded && !c.toTopic { // a connection is on one node only
		c.countLocked()
	}
}

// countLocked takes it that no further node has receivers, and fails if none is left.
func (c *Call) countLocked() {
	c.counted = true
	if c.nodes == 0 {
		c.endLocked(c.cause)
	}
}

func (c *Call) expireLocked() {
	switch {
	case c.nodes == 0 && errors.Is(c.cause, ErrNobody): // before the end of rollCall
		c.endLocked(ErrUnreported)
	case c.nodes == 0:
		c.endLocked(c.cause)
	case c.taken:
		c.endLocked(ErrUnanswered)
	case c.forwarded: // a note may be on its way
		c.endLocked(fmt.Errorf("as far as this node has heard, %w", ErrNoTurn))
	default:
		c.endLocked(ErrNoTurn)
	}
}

// endLocked gives the Call its Result, unless it has one, and tells the receivers.
func (c *Call) endLocked(err error) {
	s := c.space
	if s.callers[c.id] == nil {
		return
	}
	delete(s.callers, c.id)
	for _, stop := range c.timers {
		stop()
	}
	c.err = err
	close(c.done)
	var l letter
	l.note = note{kind: noteWithdrawn, call: c.id}
	if err == nil {
		l.kind = noteSettled
	}
	s.readLocked(l)
	if c.forwarded && (c.toTopic || err != nil) {
		s.postLocked(l)
	}
}

// cutOff tells the Call that has this id that other nodes never got it.
func (s *Space) cutOff(id string) {
	s.lock()
	defer s.mu.Unlock()
	if c := s.callers[id]; c != nil {
		c.cause = ErrCutOff
		c.countLocked()
	}
}
