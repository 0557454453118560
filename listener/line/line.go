// Package line is the default protocol: each newline-terminated line is one
// event, and gets one reply. Importing it registers the handler "line".
package line

import (
	"context"
	"errors"
	"runtime"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/tcp"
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
}

func (h *handler) ServeConn(ctx context.Context, rc tcp.RoutedConn) error {
	s := h.newSession(&rc)
	for {
		data, err := s.rc.Receive()
		if err == nil {
			err = s.consume(ctx, data)
		}
		if err != nil {
			return s.end(err)
		}
	}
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

// consume answers every line that data completes, and sends the replies.
func (s *session) consume(ctx context.Context, data []byte) error {
	line, data, ended := s.lines.cut(data)
	if !ended {
		return nil // the idle timeout runs on: part of a line does not restart it
	}
	for ; ended; line, data, ended = s.lines.cut(data) {
		if line == nil {
			s.drop()
		} else if err := s.answer(ctx, line); err != nil {
			return err
		}
	}
	s.replies.flush()
	s.awaitLine()
	return s.replies.err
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
		s.replies.addBase64(write.String())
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
	return s.replies.err
}

// drop notes a line over the limit. Only a connection's first is logged, so that
// a client cannot fill the log.
func (s *session) drop() {
	if s.dropped++; s.dropped == 1 {
		s.unit.Logger.Warn("dropped a line longer than --tcp-max-line-bytes",
			zap.String("conn", s.rc.ID), zap.String("tenant", s.rc.Tenant), zap.Int("limit", s.lines.limit))
	}
}

// end sends what is still queued and returns ServeConn's error.
func (s *session) end(err error) error {
	s.replies.flush()
	if s.lines.partial > 0 {
		s.rc.Annotate(zap.Int64("partial_line_bytes", s.lines.partial))
	}
	if s.dropped > 0 {
		s.rc.Annotate(zap.Int64("dropped_lines", s.dropped))
	}
	if errors.Is(err, errHangUp) {
		return s.replies.err
	}
	return err
}
