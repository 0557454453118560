// Package line is the default protocol: each newline-terminated line is one
// event, and gets one reply. Importing it registers the handler "line".
package line

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

func init() {
	tcp.RegisterHandler("line", func(pu *processor.Unit) tcp.Handler { return &handler{pu} })
}

// turn is how long a connection runs lines before it lets others go first. One
// that always has input would otherwise keep its core for 10 ms at a time.
const turn = 250 * time.Microsecond

// errHangUp is the stack's verdict that the connection should close.
var errHangUp = errors.New("the stack hung up")

type handler struct{ unit *processor.Unit }

// session is one connection's state. It lives on the heap, and the work is kept
// out of ServeConn's frame, because an idle connection pays for its stack.
type session struct {
	unit    *processor.Unit
	rc      tcp.RoutedConn
	lines   splitter
	replies batch
	idle    deadline
	onWait  func()        // replies.flush, bound once
	busy    time.Duration // spent in runs since the last turn was given up
	dropped int64         // lines over the limit
	begun   bool          // whether the client has sent anything
	foreign bool          // whether it has been reported to speak something else
}

func (h *handler) ServeConn(ctx context.Context, rc tcp.RoutedConn) error {
	s := h.newSession(&rc)
	for s.replies.err == nil {
		data, err := s.rc.Receive()
		if err == nil {
			err = s.consume(ctx, data)
		}
		if err != nil {
			return s.end(err)
		}
	}
	return s.end(s.runRest(ctx))
}

// After a failed write, input is taken for this long and up to this much: enough for
// what the kernel already holds, and no more from a client that goes on sending.
const (
	restWait  = 100 * time.Millisecond
	restBytes = 8 << 20
)

// runRest runs the lines that have reached the node from a client that cannot be answered.
func (s *session) runRest(ctx context.Context) error {
	wait, room := restWait, restBytes
	for wait > 0 && room > 0 {
		start := time.Now()
		_ = s.rc.Conn.SetReadDeadline(start.Add(restWait)) // on a closed socket, the read will say so
		data, err := s.rc.Receive()
		if err != nil {
			break
		}
		wait -= time.Since(start)
		room -= len(data)
		err = s.consume(ctx, data)
		if err != nil {
			return err
		}
	}
	return s.replies.err
}

func (h *handler) newSession(rc *tcp.RoutedConn) *session {
	s := &session{unit: h.unit, rc: *rc}
	s.lines.limit = h.unit.Limits.MaxLineBytes
	s.replies.conn, s.replies.deadline.timeout = rc.Conn, h.unit.Limits.RespTimeout
	s.idle.timeout = h.unit.Limits.IdleTimeout
	s.onWait = s.replies.flush
	s.awaitLine()
	return s
}

// awaitLine starts the idle timeout.
func (s *session) awaitLine() {
	if t, due := s.idle.renew(); due {
		_ = s.rc.Conn.SetReadDeadline(t) // on a closed socket, the read will say so
	}
}

// awaitRest extends the idle timeout for n more bytes of a line.
func (s *session) awaitRest(n int) {
	if t, due := s.idle.extend(n); due {
		_ = s.rc.Conn.SetReadDeadline(t) // on a closed socket, the read will say so
	}
}

// consume answers every line that data completes, and sends the replies.
func (s *session) consume(ctx context.Context, data []byte) error {
	if !s.begun {
		s.begun = true
		s.inspect(data)
	}
	line, rest, ended := s.lines.cut(data)
	if !ended {
		s.awaitRest(len(data))
		return nil
	}
	for ; ended; line, rest, ended = s.lines.cut(rest) {
		if line == nil {
			s.drop()
			continue
		}
		err := s.answer(ctx, line)
		if err != nil {
			s.abandon(rest)
			return err
		}
	}
	s.replies.flush()
	s.awaitLine()
	return nil
}

// answer runs one line and queues its reply.
func (s *session) answer(ctx context.Context, line []byte) error {
	res, err := s.rc.Emit(ctx, tcp.Event{Body: line, OnWait: s.onWait})
	if err != nil {
		if denied, ok := errors.AsType[*tcp.DeniedError](err); ok {
			s.replies.addLine(denied.Error())
		}
		return err
	}
	verdict := res.Payload.Get("@tcp.res")
	if write := verdict.Get("write"); write.Exists() {
		decoded := s.replies.addBase64(write.String())
		if !decoded {
			s.report(errlog.Verdict, notBase64, "")
		}
	} else {
		s.replies.addJSON(res.Payload)
	}
	s.replies.took(res.Duration)
	if s.busy += res.Duration; s.busy >= turn {
		s.busy = 0
		runtime.Gosched()
	}
	if verdict.Get("action").String() == "close" {
		return errHangUp
	}
	return nil
}

// end sends what is still queued and returns ServeConn's error.
func (s *session) end(err error) error {
	s.replies.flush()
	s.noteLosses()
	if errors.Is(err, errHangUp) {
		return s.replies.err
	}
	return err
}
