package mux

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/txco/txco/channel/internal/pool"
)

// A socket is read into a small buffer until that fills, and again once it has
// been quiet, so that an idle stream holds next to nothing.
const (
	idleReadBytes = 2 << 10
	quietAfter    = time.Second
)

// Join carries bytes both ways between the stream and conn until both directions
// have ended, and closes both. An end of input becomes a half-close. If either
// side fails the other is reset, and the error says why.
func (s *Stream) Join(conn net.Conn) error {
	aborted := make(chan struct{})
	stop := context.AfterFunc(s.ended, func() {
		defer close(aborted)
		if ending, _, _ := s.Summary(); ending.Reason != Finished {
			Abort(conn)
		}
	})
	settle := func(err error) {
		if err != nil {
			s.Reset(&Ending{Reason: Aborted, Cause: err})
		}
	}
	var inward sync.WaitGroup
	inward.Go(func() { settle(s.drainInto(conn)) })
	settle(s.fillFrom(conn))
	inward.Wait()

	<-s.ended.Done()
	if !stop() {
		<-aborted
	}
	if ending, _, _ := s.Summary(); ending.Reason != Finished {
		Abort(conn)
		return ending
	}
	return conn.Close()
}

func (s *Stream) drainInto(conn net.Conn) error {
	if _, err := s.WriteTo(conn); err != nil {
		return err
	}
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func (s *Stream) fillFrom(conn net.Conn) error {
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
			_, err = s.Write(buffer.B[:n])
		}
		buffer.Release()
		switch {
		case err != nil:
			return err
		case errors.Is(readErr, io.EOF):
			return s.CloseWrite()
		case readErr != nil && (!busy || !errors.Is(readErr, os.ErrDeadlineExceeded)):
			return readErr
		}
		busy = n >= min(size, idleReadBytes)
	}
}

// Abort closes conn so that its peer sees a reset, if conn can do that.
func Abort(conn net.Conn) {
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	conn.Close()
}
