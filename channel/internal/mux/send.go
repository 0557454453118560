package mux

import (
	"errors"
	"fmt"
	"io"

	"github.com/txco/txco/channel/internal/pool"
	"github.com/txco/txco/channel/internal/wire"
)

// outbound is the direction from this end to the other. Its counters are running
// totals of window bytes.
type outbound struct {
	side
	limits         wire.Limits
	sent, consumed int64
	dataEnd        int64 // what sent was after the last data
	payload        int64
	queued         bool // whether the stream is among the Link's turns

	// What is waiting to be sent, in this order.
	snapshots int
	cutting   []byte // the rest of a snapshot that is over the frame limit
	pending   []byte // the caller's own bytes, while its Write waits
	eofWanted bool
	eofSent   bool
}

func (out *outbound) hasRoom() bool { return out.sent-out.consumed < out.limits.Window }

func (s *Stream) sendableLocked() bool {
	out := &s.out
	return !s.detached && out.hasRoom() &&
		(out.snapshots > 0 || out.cutting != nil || len(out.pending) > 0 || out.eofWanted && !out.eofSent)
}

func (s *Stream) scheduleLocked() {
	s.watchLocked()
	if !s.out.queued && s.sendableLocked() {
		s.out.queued = true
		s.link.turns = append(s.link.turns, s)
		s.link.work.Signal()
	}
}

// takeTurnLocked returns the stream's next message, if it still has one, and
// puts the stream back in line if it has more.
func (s *Stream) takeTurnLocked() (message *pool.Buffer) {
	out := &s.out
	out.queued = false
	if !s.sendableLocked() {
		return nil
	}
	switch {
	case out.snapshots > 0 || out.cutting != nil:
		message = s.countLocked(s.nextSnapshotLocked())
	case len(out.pending) > 0:
		n := s.portionLocked(min(len(out.pending), s.channel.Payload(out.limits.Frame)))
		s.noteLocked(n)
		encode := s.channel.Data
		if s.link.binary {
			encode = s.channel.BinaryData
		}
		var size int64
		message, size = encode(out.pending[:n])
		out.pending, out.payload, out.sent = out.pending[n:], out.payload+int64(n), out.sent+size
		out.dataEnd = out.sent
		if len(out.pending) == 0 {
			out.changed.Broadcast()
		}
	default:
		message, out.eofSent = s.countLocked(s.channel.Bare(wire.EOF)), true
		out.changed.Broadcast()
		s.settleLocked()
	}
	s.scheduleLocked()
	return message
}

func (s *Stream) countLocked(text []byte) *pool.Buffer {
	s.out.sent += wire.Size(text)
	return &pool.Buffer{B: text}
}

func (s *Stream) nextSnapshotLocked() (text []byte) {
	out := &s.out
	if out.cutting == nil {
		out.snapshots--
		text = s.channel.Snapshot()
		if wire.Size(text) <= out.limits.Frame {
			return text
		}
		out.cutting = text
	}
	text, out.cutting = s.channel.Cut(out.cutting, out.limits.Frame)
	return text
}

func (s *Stream) creditedLocked(total wire.Value) error {
	out := &s.out
	switch consumed, ok := total.Int(); {
	case !ok:
		return errors.New("credit that is not a whole number")
	case consumed > out.sent:
		return fmt.Errorf("credit for %d bytes, of %d sent", consumed, out.sent)
	case consumed > out.consumed:
		out.consumed = consumed
		if s.linger != nil && s.link.options.Client {
			s.lingerLocked() // a destination that is slow is not stuck
		}
		if len(out.pending) == 0 {
			out.changed.Broadcast()
		}
		s.scheduleLocked()
		s.settleLocked()
	}
	return nil
}

// Write implements net.Conn. It returns once the Link's writer has taken all of p.
func (s *Stream) Write(p []byte) (int, error) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	out := &s.out
	if err := s.awaitLocked(&out.side, func() bool { return !out.busy }); err != nil {
		return 0, err
	}
	if out.eofWanted {
		return 0, io.ErrClosedPipe
	}
	before := out.payload
	out.busy, out.pending = true, p
	s.scheduleLocked()
	err := s.awaitLocked(&out.side, func() bool { return len(out.pending) == 0 })
	out.busy, out.pending = false, nil
	out.changed.Broadcast()
	if n := int(out.payload - before); n < len(p) {
		return n, err
	}
	return len(p), nil
}

// CloseWrite sends tcp/eof after what has been written.
func (s *Stream) CloseWrite() error {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if err := s.errLocked(); err != nil {
		return err
	}
	s.out.eofWanted = true
	s.scheduleLocked()
	return nil
}

// awaitRoom waits until the window is open, and returns how much to read for it.
func (s *Stream) awaitRoom() (int, error) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if err := s.awaitLocked(&s.out.side, s.out.hasRoom); err != nil {
		return 0, err
	}
	// Whole messages, so that none goes out nearly empty.
	size, message := s.grant.read, s.channel.Payload(s.out.limits.Frame)
	if size > message {
		size -= size % message
	}
	return s.portionLocked(size), nil
}
