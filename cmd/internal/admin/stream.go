package admin

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	streamWriteTimeout = 30 * time.Second
	// streamGrace is how long a reader has, at shutdown, to take what is left.
	streamGrace = 250 * time.Millisecond
)

// stream is an answer that has a deadline for each write, and none as a whole.
type stream struct {
	w        http.ResponseWriter
	control  *http.ResponseController
	closing  context.Context
	lastCall func() time.Time // the one deadline once closing has ended
	begun    bool
}

func openStream(closing context.Context, w http.ResponseWriter) (s *stream, release func()) {
	s = &stream{
		w: w, control: http.NewResponseController(w), closing: closing,
		lastCall: sync.OnceValue(func() time.Time { return time.Now().Add(streamGrace) }),
	}
	_ = s.control.SetReadDeadline(time.Time{}) // fails only if the caller has gone
	s.setDeadline(time.Time{})

	hurried := make(chan struct{})
	stop := context.AfterFunc(closing, func() {
		defer close(hurried)
		s.setDeadline(s.lastCall())
	})
	return s, func() {
		if !stop() {
			<-hurried
		}
		s.setDeadline(time.Now().Add(streamWriteTimeout)) // for the end of the answer
	}
}

// Write sends p at once.
func (s *stream) Write(p []byte) (int, error) {
	s.begun = true
	s.setDeadline(time.Now().Add(streamWriteTimeout))
	defer s.setDeadline(time.Time{})
	n, err := s.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, s.control.Flush()
}

func (s *stream) setDeadline(t time.Time) {
	_ = s.control.SetWriteDeadline(t)
	// Checked second, so that a shutdown in between still has the last word.
	if s.closing.Err() != nil {
		_ = s.control.SetWriteDeadline(s.lastCall())
	}
}
