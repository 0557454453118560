package mux

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/txco/txco/channel/internal/pool"
	"github.com/txco/txco/channel/internal/wire"
)

// Credit goes back once a share of the window has been read, or after a delay.
const (
	creditShare = 8
	creditDelay = 50 * time.Millisecond
)

// mergeBytes is the most data that several messages keep in one chunk.
const mergeBytes = 1 << 10

// inbound is the direction from the other end to this one. Its counters are
// running totals of window bytes: credited <= released <= received.
type inbound struct {
	side
	limits                       wire.Limits
	received, released, credited int64
	creditTimer                  *time.Timer // not nil while it runs
	payload, taken               int64       // bytes of data: received, and of those, read
	queue                        []chunk
	partial                      []byte // the fragments so far
	eof                          bool
}

// chunk is the data of one message, or of several small ones.
type chunk struct {
	buffer *pool.Buffer
	unread []byte
	upTo   int64 // what released becomes once it has been read
	joined int64 // what it holds of the budget for fragments
}

// receiveLocked takes a notification. An error is the other end's fault.
func (s *Stream) receiveLocked(m *wire.Message) error {
	switch m.Method {
	case wire.Credit:
		return s.creditedLocked(m.Params.Get("consumedBytes"))
	case wire.Reset:
		s.endLocked(&Ending{Reason: PeerReset})
		return nil
	case wire.Unsubscribe:
		s.unsubscribedLocked()
		return nil
	}

	in := &s.in
	switch {
	case !s.started:
		return fmt.Errorf("%.40q before the subscription", m.Method)
	case m.Size > in.limits.Frame:
		return fmt.Errorf("a message of %d bytes, over the frame limit of %d", m.Size, in.limits.Frame)
	case in.received-in.credited >= in.limits.Window:
		return errors.New("a message at a full window")
	}
	in.received += m.Size

	var err error
	switch {
	case m.Method == wire.Frame:
		err = s.joinLocked(m)
	case in.partial != nil:
		err = errors.New("a message amid the fragments of another")
	default:
		err = s.acceptLocked(m, 0)
	}
	// What carries no data is released at once, unless data ahead of it is unread.
	if n := len(in.queue); n > 0 {
		in.queue[n-1].upTo = in.received
	} else if err == nil {
		s.releaseLocked(in.received)
	}
	return err
}

func (s *Stream) unsubscribedLocked() {
	switch {
	case s.link.options.Client:
	case s.in.eof && s.out.eofSent:
		s.detachLocked(false)
		s.lingerLocked()
	default:
		s.endLocked(&Ending{Reason: Unsubscribed})
	}
}

// joinCost is the memory that a byte of fragments takes, as the text grows.
const joinCost = 2

var errNoRoomToJoin = errors.New("a fragmented message is over what the connection's buffer limit leaves for those, an eighth of it, or the host is short of memory")

func (s *Stream) joinLocked(m *wire.Message) error {
	in, piece := &s.in, m.Params.Get("data").Text()
	switch cost := joinCost * int64(len(piece)); {
	case piece == "":
		return errors.New("an empty fragment")
	case len(in.partial)+len(piece) > wire.MaxMessageBytes:
		return fmt.Errorf("fragments that join to over %d bytes", wire.MaxMessageBytes)
	case !s.link.budget.join(cost):
		return errNoRoomToJoin
	}
	in.partial = append(in.partial, piece...)
	if !m.Params.Get("final").IsTrue() {
		return nil
	}

	whole, problem := wire.Decode(in.partial)
	s.link.budget.unjoin(joinCost * int64(len(in.partial)))
	in.partial = nil
	defer func() { whole.Payload.Release() }()
	switch whole.Method {
	case "", wire.Frame, wire.Credit, wire.Reset, wire.Unsubscribe:
	default:
		if problem == nil && whole.ID == "" && whole.Channel == s.uri {
			return s.acceptLocked(&whole, whole.Size/2)
		}
	}
	return errors.New("fragments that do not join to a counted message of their channel")
}

// acceptLocked acts on a whole counted message. One of an unknown kind only counts.
func (s *Stream) acceptLocked(m *wire.Message, joined int64) error {
	in := &s.in
	switch {
	case m.Method == wire.EOF:
		in.eof = true
		s.settleLocked()
	case m.Method != wire.Data:
		return nil
	case m.Payload == nil:
		return errors.New("data that is not padded base64, or is empty")
	case in.eof:
		return errors.New("data after tcp/eof")
	case s.closed:
		s.resetLocked(&Ending{Reason: Aborted})
	case !s.link.budget.join(joined):
		return errNoRoomToJoin
	default:
		s.noteLocked(len(m.Payload.B))
		in.payload += int64(len(m.Payload.B))
		in.enqueue(chunk{buffer: m.Payload, unread: m.Payload.B, joined: joined})
		m.Payload = nil
	}
	in.changed.Broadcast()
	return nil
}

// enqueue merges small chunks, which one by one would take more memory than
// their share of the window sets aside. The first is left to run out, since its
// credit waits for that.
func (in *inbound) enqueue(c chunk) {
	n := len(in.queue)
	if n < 2 || len(in.queue[n-1].unread)+len(c.unread) > mergeBytes {
		in.queue = append(in.queue, c)
		return
	}
	last := &in.queue[n-1]
	if size := len(last.unread) + len(c.unread); size > cap(last.unread) {
		larger := pool.Get(size) // the old one is not released, since a write may be reading it
		last.buffer, last.unread = larger, append(larger.B[:0], last.unread...)
	}
	last.unread, last.joined = append(last.unread, c.unread...), last.joined+c.joined
	c.buffer.Release()
}

func (s *Stream) releaseLocked(upTo int64) {
	in := &s.in
	in.released = upTo
	switch {
	case s.detached:
	case in.released-in.credited >= in.limits.Window/creditShare:
		s.creditLocked()
	case in.creditTimer == nil:
		in.creditTimer = time.AfterFunc(creditDelay, func() {
			s.link.mu.Lock()
			defer s.link.mu.Unlock()
			in.creditTimer = nil
			s.creditLocked()
		})
	}
}

func (s *Stream) creditLocked() {
	if in := &s.in; in.released > in.credited && !s.detached {
		in.credited = in.released
		s.link.sendLocked(s.channel.Credit(in.credited))
	}
}

// consumeLocked notes that n bytes of the queue have been taken.
func (s *Stream) consumeLocked(n int) {
	s.in.taken += int64(n)
	for in := &s.in; n > 0; {
		first := &in.queue[0]
		if n < len(first.unread) {
			first.unread = first.unread[n:]
			return
		}
		c := shift(&in.queue)
		n -= len(c.unread)
		c.buffer.Release()
		s.link.budget.unjoin(c.joined)
		s.releaseLocked(c.upTo)
		if s.linger != nil && !s.link.options.Client {
			s.lingerLocked() // a destination that is slow is not stuck
		}
	}
}

func (s *Stream) discardLocked() {
	in := &s.in
	for _, c := range in.queue {
		s.link.budget.unjoin(c.joined)
		if !in.busy { // or a write still reads it
			c.buffer.Release()
		}
	}
	s.link.budget.unjoin(joinCost * int64(len(in.partial)))
	in.queue, in.partial = nil, nil
}

func (in *inbound) readable() bool { return !in.busy && (len(in.queue) > 0 || in.eof) }

// Read implements net.Conn.
func (s *Stream) Read(p []byte) (n int, err error) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	in := &s.in
	if err := s.awaitLocked(&in.side, func() bool { return len(p) == 0 || in.readable() }); err != nil || len(p) == 0 {
		return 0, err
	}
	if len(in.queue) == 0 {
		return 0, io.EOF
	}
	for i := 0; i < len(in.queue) && n < len(p); i++ {
		n += copy(p[n:], in.queue[i].unread)
	}
	s.consumeLocked(n)
	s.settleLocked()
	return n, nil
}

// WriteTo writes what arrives to w until the direction ends, straight from the
// buffers that it was decoded into.
func (s *Stream) WriteTo(w io.Writer) (int64, error) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	return s.writeToLocked(w)
}

// writeToLocked lets go of the lock while it waits or writes.
func (s *Stream) writeToLocked(w io.Writer) (total int64, err error) {
	in := &s.in
	var room [16][]byte
	var batch net.Buffers
	for {
		if err := s.awaitLocked(&in.side, in.readable); err != nil || len(in.queue) == 0 {
			return total, err
		}
		// A bounded batch, so that credit flows back while a slow socket drains.
		batch = room[:0]
		for i, size := 0, 0; i < min(len(in.queue), len(room)) && size < 2*batchBytes; i++ {
			batch, size = append(batch, in.queue[i].unread), size+len(in.queue[i].unread)
		}
		s.goodbye.Carrying(batch[len(batch)-1])
		in.busy = true
		s.link.mu.Unlock()
		n, err := batch.WriteTo(w)
		s.link.mu.Lock()
		in.busy, total = false, total+n
		in.changed.Broadcast()
		if s.ending == nil {
			s.consumeLocked(int(n))
			s.settleLocked()
		} else {
			in.taken += n // of a queue that has been discarded
		}
		if err != nil {
			return total, err
		}
	}
}
