package line

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/errlog"
)

// alarm is why a read deadline has been set short of the idle timeout.
type alarm uint8

const (
	noAlarm      alarm = iota
	quietAlarm         // the pause that ends a message
	waitingAlarm       // long enough to doubt the framing
)

// doubtAfter is how long the first message of a framing may be unfinished before that is reported.
const doubtAfter = time.Second

func (s *session) setReadDeadline(t time.Time) {
	_ = s.rc.Conn.SetReadDeadline(t) // on a closed socket, the read will say so
}

// awaitMessage starts the idle timeout.
func (s *session) awaitMessage() {
	s.renewal = notRenewed
	if s.alarm != noAlarm {
		s.alarm, s.idle.good = noAlarm, 0
	}
	if t, due := s.idle.renew(); due {
		s.setReadDeadline(t)
	}
}

// renewal is what has become of the idle timeout during a call of Converse.
type renewal uint8

const (
	notRenewed renewal = iota
	renewed            // at the latest message
	renewalDue         // since there have been messages after the one that renewed it
)

// minCoarseIdle is the shortest idle timeout that can afford to start tcp.ConverseWithin late.
const minCoarseIdle = 2 * time.Second

// awaitMessageSoon is awaitMessage, except that it reads the clock for only the first message
// in one call of Converse. The others leave the renewal to catchUp, when that call returns.
func (s *session) awaitMessageSoon() {
	if s.renewal != notRenewed && s.alarm == noAlarm && s.idle.good != 0 && s.idle.timeout >= minCoarseIdle {
		s.renewal = renewalDue
		return
	}
	s.awaitMessage()
	s.renewal = renewed
}

// catchUp does what awaitMessageSoon has put off.
func (s *session) catchUp() {
	if s.renewal == renewalDue {
		s.awaitMessage()
	}
	s.renewal = notRenewed
}

// resumeIdle counts a new idle timeout from the client's latest input, as the old one was.
func (s *session) resumeIdle(old deadline) {
	if old.timeout <= 0 { // under which the time of that was not kept
		s.awaitMessage()
		return
	}
	s.idle.good = old.good
	if s.alarm == noAlarm {
		s.setReadDeadline(s.idle.current())
	}
}

// awaitRest extends the idle timeout for n more bytes of a message.
func (s *session) awaitRest(n int) {
	if t, due := s.idle.extend(n); due && s.alarm == noAlarm {
		s.setReadDeadline(t)
	}
}

// setAlarm shortens the wait, if the bytes that are waiting call for it.
func (s *session) setAlarm() {
	rule := s.cutter.Pending()
	waiting, _ := s.cutter.Waiting()
	switch {
	case waiting == 0:
	case rule != nil && rule.Quiet > 0:
		s.alarm = quietAlarm
		s.setReadDeadline(s.idle.after(rule.Quiet))
	case s.alarm == quietAlarm: // the bytes have turned out to be another alternative's
		s.awaitMessage()
	case s.doubtful && s.alarm == noAlarm && s.idle.outlasts(doubtAfter):
		s.alarm = waitingAlarm
		s.setReadDeadline(s.idle.after(doubtAfter))
	}
}

// interrupted acts on a failed read, and returns nil if the connection goes on.
func (s *session) interrupted(ctx context.Context, cause error) error {
	rule := s.cutter.Pending()
	rang := s.alarm != noAlarm && errors.Is(cause, os.ErrDeadlineExceeded)
	switch {
	case errors.Is(cause, tcp.ErrMail):
		return s.onMail(ctx)
	case rang && s.alarm == waitingAlarm:
		s.alarm, s.doubtful = noAlarm, false
		s.setReadDeadline(s.idle.current())
		s.report(errlog.Framing, "bytes are waiting for the end of their message; if the client has sent it whole, set @tcp.res.frame to match", s.describeWaiting())
		return nil
	case rang:
		return s.flush(ctx)
	case rule != nil && rule.Quiet > 0, errors.Is(cause, io.EOF) && s.cutter.EndsAtEOF():
		return cmp.Or(s.flush(ctx), cause)
	}
	return cause
}

// flush runs what is waiting as a message.
func (s *session) flush(ctx context.Context) error {
	s.flushing = true
	return s.consume(ctx, nil)
}
