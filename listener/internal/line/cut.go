package line

import (
	"errors"
	"time"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/framing"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

// takeChunk makes what has arrived the input at hand.
func (s *Session) takeChunk() {
	s.chunk = s.in.take(s.Clock, s.ran)
	if s.chunk == nil {
		return
	}
	s.ran = false
	s.chunk.follows, _ = s.cutter.Waiting()
	_ = s.conn.Received(len(s.chunk.data), nil) // it returns the error that it is given
	if !s.losses.begun {
		s.losses.begun = true
		s.inspect(s.chunk.data)
	}
}

// quiet returns the pause that would end the unfinished message, or 0.
func (s *Session) quiet() time.Duration {
	if rule := s.cutter.Pending(); rule != nil {
		return rule.Quiet
	}
	return 0
}

var errPausesUnseen = errors.New("the client sent so much while the rules were busy that its pauses could not be measured")

// nextCut returns the next cut of the input at hand, which is Wait once that is used up.
func (s *Session) nextCut() (framing.Cut, error) {
	for c := s.chunk; ; {
		cut := s.cutter.Next()
		if cut.Kind != framing.Wait {
			return cut, nil
		}
		quiet := s.quiet()
		switch {
		case quiet > 0 && c.fed > 0 && c.parts[c.fed-1].hides(quiet):
			return cut, s.misframed(errPausesUnseen)
		case c.flushes:
			c.flushes = false
			return s.cutter.Flush(), nil
		case c.fed == len(c.parts):
			c.usedUp = true
			return cut, nil
		case quiet > 0 && c.parts[c.fed].pause >= quiet && !c.parts[c.fed].hides(quiet):
			return s.cutter.Flush(), nil
		}
		s.cutter.Feed(c.feed())
	}
}

// flushWaiting has the next step run the unfinished message as it stands.
func (s *Session) flushWaiting() {
	s.chunk = newChunk()
	s.chunk.flushes = true
}

// endChunk follows the last message of the input at hand.
func (s *Session) endChunk() error {
	c := s.chunk
	defer c.release()
	s.chunk = nil
	waiting, kept := s.cutter.Waiting()
	if len(c.data) > 0 || waiting == 0 {
		s.noteInput(c, waiting)
	}
	if waiting > 0 || s.waits.stallsAt != 0 {
		s.timeStall(c, waiting)
	}
	return s.reserve(len(kept))
}

var errNoRoom = &processor.DeniedError{Status: 503, Reason: "out of memory"}

// reserve has the node count the bytes of the unfinished message, and may wait for room.
func (s *Session) reserve(bytes int) error {
	more, hold := bytes-s.reserved, s.route.Hold()
	switch {
	case more <= 0:
		hold.Shrink(-more)
	case !hold.TryGrow(more):
		s.route.Report(errlog.Memory, "a long message had to wait, or was refused: "+held.ErrNoRoom.Error(), "")
		if hold.Grow(s.Context, more) != nil {
			s.losses.explained = true
			return s.refuse(errNoRoom)
		}
		s.waits.heard = s.Clock.Now()
	}
	s.reserved = bytes
	return nil
}

// discardInput drops the input at hand and the unfinished message, and returns their size.
func (s *Session) discardInput() int64 {
	count, _ := s.cutter.Waiting()
	s.cutter.Discard()
	if s.chunk != nil {
		count += int64(len(s.chunk.rest()))
		s.chunk.release()
		s.chunk = nil
	}
	return count
}
