// Package line is the default protocol: each newline-terminated line is one
// event, and gets one reply. Importing it registers the handler "line".
package line

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

func init() {
	tcp.RegisterHandler("line", func(pu *processor.Unit) tcp.Handler { return &handler{pu} })
}

// errHangUp is the stack's verdict that the connection should close.
var errHangUp = errors.New("the stack hung up")

type handler struct{ unit *processor.Unit }

// session is one connection's state. It lives on the heap, and the work is kept
// out of ServeConn's frame, because an idle connection pays for its stack.
type session struct {
	unit    *processor.Unit
	rc      tcp.RoutedConn
	lines   splitter
	replies replies
	idle    deadline
	onWait  func() // replies.flush, bound once
	kept    int    // what rc.Memory has for an unfinished line
	dropped int64  // lines over the limit
	begun   bool   // whether the client has sent anything
	refused bool   // whether its unfinished line has been refused memory
	foreign bool   // whether it has been reported to speak something else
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
	s.replies.memory = rc.Memory
	s.replies.conn, s.replies.deadline.timeout = rc.Conn, h.unit.Limits.RespTimeout
	s.idle.timeout = h.unit.Limits.IdleTimeout
	s.onWait = s.replies.flush
	if rc.Batch == nil {
		s.rc.Batch = batchOver(rc.Emit)
	}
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
	if bytes.IndexByte(data, '\n') < 0 {
		s.lines.hold(data)
		s.awaitRest(len(data))
		return s.keep(ctx)
	}
	for len(data) > 0 {
		var err error
		data, err = s.runBatch(ctx, data)
		if err != nil {
			s.abandon(data)
			return err
		}
		if len(data) == 0 || s.replies.due() {
			s.replies.flush()
		}
	}
	s.awaitLine()
	return s.keep(ctx)
}

var errNoRoom = &tcp.DeniedError{Status: 503, Reason: "out of memory"}

// keep has the node count the unfinished line. While it waits for room, nothing is read.
func (s *session) keep(ctx context.Context) error {
	more := len(s.lines.held) - s.kept
	switch {
	case more <= 0:
		s.rc.Memory.Shrink(-more)
	case !s.rc.Memory.TryGrow(more):
		s.report(errlog.Memory, "a long message had to wait, or was refused: "+held.ErrNoRoom.Error(), "")
		if s.rc.Memory.Grow(ctx, more) != nil {
			s.replies.addLine(errNoRoom.Error())
			s.lines.held, s.refused = nil, true
			return errNoRoom
		}
		s.awaitLine()
	}
	s.kept += more
	return nil
}

// runBatch answers lines until the replies are due, and returns the rest of data.
// The runs are billed before any wait for the client.
func (s *session) runBatch(ctx context.Context, data []byte) (rest []byte, err error) {
	runs := s.rc.Batch(ctx, s.onWait)
	defer runs.End()
	defer s.replies.count() // before the run that made room for them gives that back
	for {
		line, rest, ended := s.lines.cut(data)
		switch {
		case !ended:
			return nil, nil
		case line == nil:
			s.drop()
		default:
			err = s.answer(runs, line)
		}
		if err != nil || len(rest) == 0 || s.replies.due() {
			return rest, err
		}
		data = rest
	}
}

const notBase64 = "@tcp.res.write is not base64: wrap the value in &b64encode(...)"

// answer runs one line and queues its reply.
func (s *session) answer(runs processor.Batch, line []byte) error {
	verdict, err := runs.Run(line)
	if err != nil {
		if denied, ok := errors.AsType[*tcp.DeniedError](err); ok {
			s.replies.addLine(denied.Error())
		}
		return err
	}
	queued, ok := runs.AppendReply(s.replies.queued())
	s.replies.commit(queued)
	if !ok {
		s.replies.addLine(`{"error":{"message":"` + notBase64 + `"}}`)
		s.report(errlog.Verdict, notBase64, "")
	}
	s.replies.held += verdict.Took
	if verdict.Close {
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
