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
	request  context.Context
	closing  context.Context
	lastCall func() time.Time // the one deadline once closing has ended
	begun    bool
}

// openStream returns a stream that is hurried at shutdown, and when r's context ends.
func (s *server) openStream(w http.ResponseWriter, r *http.Request) (out *stream, release func()) {
	closing, hurry := context.WithCancel(s.closing)
	unwatch := context.AfterFunc(r.Context(), hurry)
	out = &stream{
		w: w, control: http.NewResponseController(w), request: r.Context(), closing: closing,
		lastCall: sync.OnceValue(func() time.Time { return time.Now().Add(streamGrace) }),
	}
	_ = out.control.SetReadDeadline(time.Time{}) // fails only if the caller has gone
	out.setDeadline(time.Time{})

	hurried := make(chan struct{})
	stop := context.AfterFunc(closing, func() {
		defer close(hurried)
		out.setDeadline(out.lastCall())
	})
	return out, func() {
		defer hurry()
		unwatch()
		if !stop() {
			<-hurried
		}
		out.setDeadline(time.Now().Add(streamWriteTimeout)) // for the end of the answer
	}
}

// Write sends p at once, unless the request has ended.
func (s *stream) Write(p []byte) (int, error) {
	if err := s.request.Err(); err != nil {
		return 0, err
	}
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
