package line

import (
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
)

const (
	// timePerByte is what each byte of an unfinished message adds to the idle timeout. A message
	// that arrives at 8 KiB/s or more is never idle, and a trickle soon is.
	timePerByte = time.Second / (8 << 10)
	// doubtAfter is how long the first message of a framing may be unfinished before that is reported.
	doubtAfter = time.Second

	// After a failed write, input is still run for this long and up to this much: enough for what
	// the kernel holds already, and no more from a client that goes on sending.
	lastInputTime  = 100 * time.Millisecond
	lastInputBytes = 8 << 20
)

// waits is a Session's timeouts. They share one timer, which is left alone unless it would ring too
// late, because setting it costs a good part of what a run does.
type waits struct {
	idle  time.Duration // 0 is no timeout
	heard time.Time     // when the idle timeout began

	stallsAt int64 // when the unfinished message is to be shown, in Unix nanoseconds; 0 if there is none
	stalled  bool  // whether that time has come

	rings time.Time   // when the timer does
	stop  func() bool // nil unless it has been set
}

func (w *waits) cancel() {
	if w.stop != nil {
		w.stop()
	}
}

// wakeBy makes sure of a step at a time, or earlier.
func (s *Session) wakeBy(deadline, now time.Time) {
	if w := &s.waits; !w.rings.After(now) || w.rings.After(deadline) {
		w.cancel()
		w.rings, w.stop = deadline, s.Clock.AfterFunc(deadline.Sub(now), s.Wake)
	}
}

// idleTimeout holds what a stack asks for to the node's limit.
func (s *Session) idleTimeout(asked time.Duration) time.Duration {
	most := max(s.Limits.IdleTimeout, s.Limits.MaxStackIdleTimeout)
	if s.Limits.IdleTimeout == 0 || asked <= most {
		return asked
	}
	s.route.Report(errlog.Verdict, "@tcp.res.idle was lowered to the node's limit; ask for less, or raise --tcp-max-stack-idle-timeout", "the limit is "+most.String())
	return most
}

// noteInput moves the idle timeout for a chunk that has left so many bytes waiting. It starts again
// if anything has been cut, or a message has begun that only a pause will end.
func (s *Session) noteInput(c *chunk, waiting int64) {
	w, now := &s.waits, s.Clock.Now()
	w.heard = w.heard.Add(time.Duration(len(c.data)) * timePerByte)
	if waiting == 0 || waiting < c.follows+int64(len(c.data)) || c.follows == 0 && s.quiet() > 0 || w.heard.After(now) {
		w.heard = now
	}
	if s.out.err != nil && c.full() {
		s.out.failed = now
		s.losses.unanswered += len(c.data)
	}
}

// await decides what follows a step that has left no input at hand. It reports whether there is
// more to do at once, or why the connection ends. Otherwise something will wake the Session.
func (s *Session) await() (more bool, _ error) {
	since, silent, end := s.in.silence()
	switch {
	case s.losses.unanswered > lastInputBytes:
		return false, s.out.err
	case !silent:
		return true, nil
	case len(s.out.held) > 0 && end == nil && s.quiet() == 0, s.out.unsaved != nil:
		return false, s.awaitCommit()
	case end != nil:
		return s.endInput(s.conn.Received(0, end))
	}
	now := s.Clock.Now()
	deadline, expire := s.nextTimeout(cmp.Or(since, now))
	switch {
	case expire == nil:
	case now.Before(deadline):
		s.wakeBy(deadline, now)
	default:
		return true, expire(s)
	}
	if s.waits.stallsAt != 0 {
		s.awaitStall(now)
	}
	return false, nil
}

// awaitCommit bounds the wait for the oldest commit that output is held for, whose end wakes the Session.
func (s *Session) awaitCommit() error {
	if s.out.unsaved != nil || s.Limits.RespTimeout <= 0 {
		return s.out.unsaved
	}
	oldest := s.out.held[0]
	now, deadline := s.Clock.Now(), oldest.since.Add(s.Limits.RespTimeout)
	switch ended, _ := oldest.commit.Result(); {
	case ended: // during a write, which may be what has taken the time
	case now.Before(deadline):
		s.wakeBy(deadline, now)
	default:
		s.dropHeld(route.ErrUnsavedInTime)
	}
	return s.out.unsaved
}

// nextTimeout returns the next time at which the client's silence means something, and what to do
// then. That is nil if there is no such time.
func (s *Session) nextTimeout(silentSince time.Time) (time.Time, func(*Session) error) {
	w, quiet := &s.waits, s.quiet()
	waiting, _ := s.cutter.Waiting()
	idleAt := w.heard.Add(w.idle)
	switch trickles := w.idle > 0 && silentSince.After(idleAt); {
	case s.out.err != nil:
		return s.out.failed.Add(lastInputTime), (*Session).giveUp
	case quiet > 0 && !trickles:
		return silentSince.Add(quiet), (*Session).endAtPause
	case waiting > 0 && s.trust&untried != 0 && (w.idle == 0 || w.idle > doubtAfter):
		return w.heard.Add(doubtAfter), (*Session).doubtFraming
	case w.idle > 0:
		return idleAt, (*Session).endIdle
	}
	return time.Time{}, nil
}

func (s *Session) giveUp() error  { return s.out.err }
func (s *Session) endIdle() error { return ErrIdle }

func (s *Session) endAtPause() error {
	s.flushWaiting()
	return nil
}

func (s *Session) doubtFraming() error {
	s.trust &^= untried
	s.route.Report(errlog.Framing, "bytes are waiting for the end of their message; if the client has sent it whole, set @tcp.res.frame to match", s.describeWaiting())
	return nil
}

// endInput returns cause, once it has run what the end completes. After an orderly end, the mail
// that is queued goes out first too.
func (s *Session) endInput(cause error) (more bool, _ error) {
	eof := errors.Is(cause, io.EOF)
	switch {
	case s.quiet() > 0, eof && s.cutter.EndsAtEOF():
		s.flushWaiting()
		return true, nil
	case s.out.err != nil:
		return false, s.out.err
	case (eof || errors.Is(cause, tcp.ErrShutdown)) && s.route.Mailbox().Seal():
		return true, nil
	}
	return false, cause
}
