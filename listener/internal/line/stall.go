package line

import (
	"time"

	"github.com/txco/txco/route"
)

// stallAfter is how long a message is unfinished before traces show it.
const stallAfter = time.Second

// timeStall sets when the bytes that a chunk has left waiting are to be shown. A message that
// trickles in is shown again as it grows.
func (s *Session) timeStall(c *chunk, waiting int64) {
	w := &s.waits
	if w.stalled {
		s.route.EndStall()
	}
	if began := waiting != c.follows+int64(len(c.data)); began || w.stalled || w.stallsAt == 0 {
		w.stallsAt = s.Clock.Now().Add(stallAfter).UnixNano()
	}
	if waiting == 0 {
		w.stallsAt = 0
	}
	w.stalled = false
}

// awaitStall shows the unfinished message if that is due, or else makes sure of a step when it is.
func (s *Session) awaitStall(now time.Time) {
	if left := time.Duration(s.waits.stallsAt - now.UnixNano()); left > 0 {
		s.wakeBy(now.Add(min(left, stallAfter)), now)
		return
	}
	s.waits.stalled = true
	if s.route.Stall(s.Wake) {
		s.noteWaiting("bytes are waiting for the end of their message")
	}
}

func (s *Session) noteWaiting(cause string) {
	if count, data := s.cutter.Waiting(); count > 0 {
		s.note(route.NoteWaiting, cause, count, data)
	}
}
