package mux

import (
	"net"
	"os"
	"sync"
	"time"
)

// side is what Read and Write each wait on.
type side struct {
	changed  sync.Cond
	busy     bool // with a call, which others wait for
	timer    *time.Timer
	deadline time.Time
	expired  bool
}

// SetDeadlines sets the deadline of reading, of writing, or of both.
func (s *Stream) SetDeadlines(t time.Time, read, write bool) error {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	if read {
		s.in.setDeadlineLocked(t)
	}
	if write {
		s.out.setDeadlineLocked(t)
	}
	return nil
}

func (d *side) setDeadlineLocked(t time.Time) {
	if d.timer != nil {
		d.timer.Stop()
	}
	d.deadline, d.timer = t, nil
	d.expired = !t.IsZero() && time.Until(t) <= 0
	if d.expired || t.IsZero() {
		d.changed.Broadcast()
		return
	}
	d.timer = time.AfterFunc(time.Until(t), func() {
		d.changed.L.Lock()
		defer d.changed.L.Unlock()
		if d.deadline.Equal(t) {
			d.expired = true
			d.changed.Broadcast()
		}
	})
}

// errLocked returns why the stream can no longer be used, or nil.
func (s *Stream) errLocked() error {
	switch {
	case s.closed:
		return net.ErrClosed
	case s.ending != nil && s.ending.Reason != Finished:
		return s.ending
	}
	return nil
}

// awaitLocked waits until ready, or returns why a call on this side cannot go on.
func (s *Stream) awaitLocked(d *side, ready func() bool) error {
	for {
		switch err := s.errLocked(); {
		case err != nil:
			return err
		case d.expired:
			return os.ErrDeadlineExceeded
		case ready():
			return nil
		}
		d.changed.Wait()
	}
}
