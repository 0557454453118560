// Package topics carries messages between the connections of a tenant, on one node and
// across a fleet, and keeps their timers.
//
// A sender puts a pointer to its message in each receiver's Mailbox and wakes the receiver,
// which writes it. So nothing here has a goroutine for a connection, and no sender writes to
// another's socket.
package topics

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/processor"
)

const (
	maxIDBytes  = 64
	leastWeight = 64 // what even the shortest message counts towards MaxQueueBytes

	// What things take, besides their names and data.
	parcelBytes     = 192
	placeBytes      = 16 // in a queue
	membershipBytes = 256
)

// Options are the same for all of a node's Spaces.
type Options struct {
	// MaxQueueBytes is the most that may wait for a connection.
	MaxQueueBytes int
	Clock         processor.Clock // nil is the real one
	Fleet         *Fleet          // nil on a single node
}

// Space is one tenant's topics and connections on this node. It is safe for concurrent use.
type Space struct {
	Options
	tenant string
	memory *held.Account

	// mu guards the Mailboxes and the parcels too, so that a delivery costs no lock of its own.
	mu        sync.Mutex
	byID      map[string]*Mailbox
	topics    map[string]*topic
	gathering gathering
	callers   map[string]*Call         // made on this node, by id
	received  map[string]*receivedCall // that have receivers on this node, by id
}

// NewSpace returns a Space whose messages count against memory.
func NewSpace(tenant string, memory *held.Account, options Options) *Space {
	options.Clock = cmp.Or[processor.Clock](options.Clock, processor.RealClock{})
	return &Space{
		Options: options, tenant: tenant, memory: memory, byID: map[string]*Mailbox{}, topics: map[string]*topic{},
		callers: map[string]*Call{}, received: map[string]*receivedCall{},
	}
}

// afterFunc calls doLocked under the Space's lock, after d.
func (s *Space) afterFunc(d time.Duration, doLocked func()) (stop func() bool) {
	return s.Clock.AfterFunc(d, func() {
		s.lock()
		defer s.mu.Unlock()
		doLocked()
	})
}

// origin is where a message comes from.
type origin struct {
	from string // the sender's id, or ""
	// sent is when a close was, in Unix nanoseconds. One from another node comes late, and must
	// spare those who have joined since.
	sent int64
	note
}

// letter is a message and its origin.
type letter struct {
	processor.Message
	origin
}

// bytes returns the memory that a parcel of l takes.
func (l *letter) bytes() int { return parcelBytes + len(l.Topic) + len(l.Data) }

// parcel is a letter on its way. It is held once, until the last who wants it lets go.
type parcel struct {
	letter
	ends    []int // of each message, if Data is several
	weight  int   // what it counts in a queue; even an empty message takes memory
	space   *Space
	hold    *held.Hold
	holders int
}

func (p *parcel) release() {
	p.space.mu.Lock()
	defer p.space.mu.Unlock()
	p.releaseLocked()
}

func (p *parcel) releaseLocked() {
	p.holders--
	if p.holders == 0 {
		p.hold.Close()
	}
}

// Send queues a message from the connection that has the id from, or from none. The caller
// should Yield on the Receipt before it sends more. Unless later is nil, it gets the receivers that
// are to be woken.
func (s *Space) Send(from string, m processor.Message, later *Wakes) (Receipt, error) {
	l := letter{m, origin{from: from}}
	if m.Close {
		l.sent = time.Now().UnixNano()
	}
	p, err := s.pack(l)
	if err != nil {
		return Receipt{}, err
	}
	receipt := s.deliver(p, true, later)
	if s.Fleet != nil && (m.Topic != "" || receipt.Count == 0) {
		receipt.lane = s.Fleet.post(s.tenant, p)
	} else {
		p.release()
	}
	return receipt, nil
}

func (s *Space) check(m processor.Message) error {
	switch {
	case (m.Topic == "") == (m.Conn == ""):
		return errors.New("give either a topic or a connection's id")
	case len(m.Conn) > maxIDBytes:
		return errors.New("that is too long for a connection's id")
	case len(m.Data) > s.MaxQueueBytes:
		return fmt.Errorf("a message may be %d bytes, and this is %d; send less, or raise --tcp-max-queue-bytes", s.MaxQueueBytes, len(m.Data))
	case m.Topic != "":
		return envelope.CheckTopic(m.Topic)
	}
	return nil
}

// pack takes the memory for a message. If the tenant has none left, those who have stopped
// reading give way to those who have not.
func (s *Space) pack(l letter) (*parcel, error) {
	if err := s.check(l.Message); err != nil {
		return nil, err
	}
	p := s.newParcel(l)
	for !p.hold.TryGrow(l.bytes()) {
		slowest := s.slowest()
		if slowest == nil {
			return nil, held.ErrNoRoom
		}
		slowest.evict()
	}
	return p, nil
}

// wrap is pack for what is not held to the limits, since it has passed them or must not be lost.
func (s *Space) wrap(l letter) *parcel {
	p := s.newParcel(l)
	p.hold.Add(l.bytes())
	return p
}

func (s *Space) newParcel(l letter) *parcel {
	return &parcel{letter: l, weight: max(len(l.Data), leastWeight), space: s, hold: s.memory.Hold(), holders: 1}
}

// slowest returns the blocked Mailbox that has most waiting, or nil.
func (s *Space) slowest() (slowest *Mailbox) {
	s.lock()
	defer s.mu.Unlock()
	most := 0
	for _, box := range s.byID {
		if queued := box.queue.size(); queued > most && box.blocked() {
			slowest, most = box, queued
		}
	}
	return slowest
}

// deliver queues p for its receivers on this node. Unless the caller is to yield to those who
// are behind, they are held to the limit as if they were blocked.
func (s *Space) deliver(p *parcel, yields bool, later *Wakes) (receipt Receipt) {
	var slow []*Mailbox
	s.mu.Lock()
	g := &s.gathering
	if s.gatherLocked(p) {
		defer s.mu.Unlock()
		return Receipt{Count: len(g.receivers)}
	}
	s.queueGatheredLocked()
	sender, allShort := s.byID[p.from], !p.Close
	for _, m := range s.receiversLocked(p) {
		own := m.box == sender
		if own && !p.Self || p.Close && m.joined > p.sent {
			continue
		}
		switch m.box.offerLocked(p, yields && !own, later) {
		case refused:
			continue
		case overflowed:
			slow = append(slow, m.box)
			continue
		case takenBehind:
			receipt.behind = append(receipt.behind, m.box)
		}
		g.receivers = append(g.receivers, m.box)
		allShort = allShort && m.box.queue.size() <= s.longQueue()
	}
	receipt.Count = len(g.receivers)
	if allShort && receipt.Count > 0 {
		g.first = p
	}
	p.hold.Add(p.holders * placeBytes)
	s.mu.Unlock()
	for _, box := range slow {
		box.evict()
	}
	return receipt
}

func (s *Space) receiversLocked(p *parcel) []member {
	if t := s.topics[p.Topic]; t != nil {
		return t.members
	}
	if box := s.byID[p.Conn]; box != nil && p.Conn != "" {
		return []member{{box: box}}
	}
	return nil
}

// Members returns the ids of a topic's members on this node.
func (s *Space) Members(topic string) (ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.topics[topic]; t != nil {
		for _, m := range t.members {
			ids = append(ids, m.box.id)
		}
	}
	return ids
}

// Topics returns how many members each topic has on this node.
func (s *Space) Topics() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make(map[string]int, len(s.topics))
	for name, t := range s.topics {
		counts[name] = len(t.members)
	}
	return counts
}

// hasMembers reports whether any topic has one.
func (s *Space) hasMembers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.topics) > 0
}
