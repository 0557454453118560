package mux

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/txco/txco/channel/ending"

	"github.com/txco/txco/channel/internal/pool"
	"github.com/txco/txco/channel/internal/transport"
)

// A socket is read into a small buffer until that fills, and again once it has
// been quiet, so that an idle stream holds next to nothing.
const (
	idleReadBytes = 2 << 10
	quietAfter    = time.Second
)

// unsentBytes keeps credit close to what a slow destination has really taken.
const unsentBytes = 512 << 10

// writeVerdict is the longest that an end of input is held back for a blocked write.
const writeVerdict = 250 * time.Millisecond

// watchEvery is how often a socket is asked whether it broke, while a full window
// keeps it from being read.
const watchEvery = 500 * time.Millisecond

// Join carries bytes both ways between the stream and conn until both directions
// have ended, and closes both. An end of input becomes a half-close. If either
// side fails the other is reset, and the error says why, unless that only followed
// the end of a TLS session.
func (s *Stream) Join(conn net.Conn) error {
	// Should this process die, the kernel then resets conn instead of ending it.
	ending.ResetOnClose(conn, true)
	transport.KeepQueueShort(conn, unsentBytes)
	s.link.mu.Lock()
	s.joined = conn
	s.watchLocked()
	s.link.mu.Unlock()
	cut := make(chan struct{})
	context.AfterFunc(s.ended, func() {
		defer close(cut)
		s.cut(conn)
	})
	settle := func(err error) {
		if err != nil {
			s.Reset(&Ending{Reason: Aborted, Cause: err})
		}
	}
	side := &ending.Side{Socket: conn}
	var inward sync.WaitGroup
	inward.Go(func() { settle(s.drainInto(side)) })
	settle(s.fillFrom(side))
	inward.Wait()

	<-cut
	if end, _, _ := s.Summary(); end.Reason != Finished {
		return s.failure()
	}
	ending.ResetOnClose(conn, false)
	return conn.Close()
}

// failure returns Join's error for a stream that did not finish.
func (s *Stream) failure() error {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	s.goodbye.Lost(int(s.in.payload - s.in.taken))
	wasReset := s.ending.Reason == Aborted || s.ending.Reason == PeerReset
	if wasReset && s.goodbye.Said() {
		return nil
	}
	return s.ending
}

func (s *Stream) unreadLocked() bool {
	return !s.out.hasRoom() && s.joined != nil && s.started && !s.out.eofWanted && !s.detached
}

// watchLocked has the stream reset if its socket breaks while the window is full.
func (s *Stream) watchLocked() {
	if s.watch != nil || !s.unreadLocked() {
		return
	}
	s.watch = time.AfterFunc(watchEvery, func() {
		s.link.mu.Lock()
		defer s.link.mu.Unlock()
		s.watch = nil
		if !s.unreadLocked() {
			return
		}
		if err := transport.Failure(s.joined); err != nil {
			s.resetLocked(&Ending{Reason: Aborted, Cause: err})
		}
		s.watchLocked()
	})
}

// cut closes conn for a stream that has ended, unless it did so in good order.
func (s *Stream) cut(conn net.Conn) {
	s.link.mu.Lock()
	reason, whole := s.ending.Reason, s.in.eof && s.in.taken == s.in.payload
	s.link.mu.Unlock()
	switch {
	case reason == Finished:
	case reason == Disconnected && whole:
		ending.ResetOnClose(conn, false)
		conn.Close() // a reset would discard what the kernel has yet to send
	default:
		ending.Abort(conn)
	}
}

func (s *Stream) drainInto(side *ending.Side) error {
	if err := s.drain(side.Socket); err != nil {
		return err
	}
	side.Shutting()
	if half, ok := side.Socket.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// drain is WriteTo with a reset if it fails, under one hold of the lock, which
// awaitWrite relies on.
func (s *Stream) drain(conn net.Conn) error {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	_, err := s.writeToLocked(conn)
	if err != nil {
		s.resetLocked(&Ending{Reason: Aborted, Cause: err})
	}
	return err
}

// finish passes on the end of the input, if that is what it was.
func (s *Stream) finish(side *ending.Side) error {
	sure, err := side.Judge()
	if err != nil {
		return err
	}
	if !sure {
		s.awaitWrite()
	}
	return s.CloseWrite()
}

// awaitWrite gives a write in progress a moment to fail, for a caller's own net.Conn that hides its socket.
func (s *Stream) awaitWrite() {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if !s.in.busy {
		return
	}
	waited := false
	defer time.AfterFunc(writeVerdict, func() {
		s.link.mu.Lock()
		defer s.link.mu.Unlock()
		waited = true
		s.in.changed.Broadcast()
	}).Stop()
	for taken := s.in.taken; s.in.taken == taken && s.ending == nil && !waited; {
		s.in.changed.Wait()
	}
}

func (s *Stream) carry(p []byte) error {
	s.goodbye.Carrying(p)
	n, err := s.Write(p)
	if err != nil {
		s.goodbye.Lost(len(p) - n)
	}
	return err
}

func (s *Stream) fillFrom(side *ending.Side) error {
	conn := side.Socket
	for busy := false; ; {
		size, err := s.awaitRoom()
		if err != nil {
			return err
		}
		var deadline time.Time
		if busy {
			deadline = time.Now().Add(quietAfter)
		} else {
			size = min(size, idleReadBytes)
		}
		_ = conn.SetReadDeadline(deadline) // without one the large buffer is just held longer

		buffer := pool.Get(size)
		n, readErr := conn.Read(buffer.B)
		if n > 0 {
			err = s.carry(buffer.B[:n])
		}
		buffer.Release()
		switch {
		case err != nil:
			return err
		case errors.Is(readErr, io.EOF):
			return s.finish(side)
		case readErr != nil && (!busy || !errors.Is(readErr, os.ErrDeadlineExceeded)):
			return readErr
		}
		busy = n >= min(size, idleReadBytes)
	}
}
