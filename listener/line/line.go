// Package line is the default protocol: each message, which is a line unless the stack
// chooses another framing, is one event and gets one reply. Importing it registers the handler "line".
package line

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/framing"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

func init() {
	tcp.RegisterHandler("line", func(pu *processor.Unit) tcp.Handler { return &handler{pu} })
}

// The verdicts that end a batch.
var (
	errHangUp   = errors.New("the stack hung up")
	errStartTLS = errors.New("the stack asked for TLS")
)

type handler struct{ unit *processor.Unit }

// session is one connection's state. It lives on the heap, and the work is kept
// out of ServeConn's frame, because an idle connection pays for its stack.
type session struct {
	unit      *processor.Unit
	rc        head
	cutter    framing.Cutter
	replies   replies
	idle      deadline
	onWait    func() // replies.flush, bound once
	kept      int    // what rc.Memory has for an unfinished message
	dropped   int64  // messages over the limit
	skipped   int64  // bytes outside any message
	alarm     alarm
	renewal   renewal
	raw       bool // whether only the rules may write
	flushing  bool // whether what is waiting is to be run as it stands
	doubtful  bool // whether the framing has yet to cut a message, or be reported
	announced bool // whether a message's run chose the framing, and so the rules await what it cuts
	recut     bool // whether mail has changed the framing of what is waiting
	begun     bool // whether the client has sent anything
	explained bool // whether the tenant has been told why what is waiting will never run
}

// head is as much of a tcp.RoutedConn as a session needs, since an idle one pays for all that it keeps.
type head struct {
	Conn       net.Conn
	ID, Tenant string
	Memory     *held.Hold
	Receive    func() ([]byte, error)
	Converse   func(answer func([]byte) bool) ([]byte, error)
	HasMail    func() bool
	Batch      func(ctx context.Context, onWait func()) processor.Batch
	StartTLS   func(discarded int64, goAhead func() error) error
	Annotate   func(fields ...zap.Field)
	Report     func(kind errlog.Kind, cause, detail string)
}

func (h *handler) ServeConn(ctx context.Context, rc tcp.RoutedConn) error {
	s := h.newSession(&rc)
	var failure error
	answer := func(data []byte) bool {
		failure = s.consume(ctx, data)
		return failure == nil && s.replies.err == nil
	}
	for failure == nil && s.replies.err == nil {
		s.catchUp()
		data, err := s.rc.Converse(answer)
		s.catchUp()
		s.replies.check()
		if err != nil {
			failure = s.interrupted(ctx, err)
		} else if len(data) > 0 {
			answer(data)
		}
	}
	if failure == nil {
		failure = s.runRest(ctx)
	}
	return s.end(failure)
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
		s.setReadDeadline(start.Add(restWait))
		data, err := s.rc.Receive()
		if err != nil && !errors.Is(err, tcp.ErrMail) {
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
	s := &session{unit: h.unit, rc: head{rc.Conn, rc.ID, rc.Tenant, rc.Memory, rc.Receive, rc.Converse, noMail, rc.Batch, rc.StartTLS, rc.Annotate, rc.Report}}
	s.cutter.Limit, s.doubtful = h.unit.Limits.MaxLineBytes, true
	s.replies.memory, s.replies.offer = rc.Memory, rc.Offer
	s.replies.conn, s.replies.deadline.timeout = rc.Conn, h.unit.Limits.RespTimeout
	s.idle.timeout, s.idle.clock = h.unit.Limits.IdleTimeout, rc.Now
	s.onWait = s.replies.flush
	if rc.Converse == nil {
		s.rc.Converse = func(func([]byte) bool) ([]byte, error) { return s.rc.Receive() }
	}
	if rc.Batch == nil {
		s.rc.Batch = batchOver(rc.Emit, rc.Mailbox)
	} else if rc.Mailbox != nil {
		s.rc.HasMail = rc.Mailbox().Ready
	}
	if rc.Settings != nil {
		s.adopt(rc.Settings)
	}
	s.awaitMessage()
	return s
}

// adopt applies the stack's settings from the next message on.
func (s *session) adopt(settings *processor.Settings) {
	s.doubtful = s.doubtful || settings.Framing != s.cutter.Framing
	s.cutter.Reframe(settings.Framing)
	s.raw = settings.Raw
	limits := &s.unit.Limits
	idle := cmp.Or(settings.Idle, limits.IdleTimeout)
	if most := max(limits.IdleTimeout, limits.MaxStackIdleTimeout); limits.IdleTimeout > 0 && idle > most {
		s.report(errlog.Verdict, "@tcp.res.idle was lowered to the node's limit; ask for less, or raise --tcp-max-stack-idle-timeout", "the limit is "+most.String())
		idle = most
	}
	if idle != s.idle.timeout {
		s.idle.timeout, s.idle.good = idle, 0
	}
}

// consume answers every message that data completes, and sends the replies.
func (s *session) consume(ctx context.Context, data []byte) error {
	if !s.begun {
		s.begun = true
		s.inspect(data)
	}
	s.cutter.Feed(data)
	progressed := false
	for more := true; more; {
		ran, err := s.runBatch(ctx)
		if errors.Is(err, errStartTLS) {
			err = s.startTLS()
		}
		if err != nil {
			s.abandon()
			return err
		}
		progressed, more = progressed || ran != ranNothing, ran == ranSome
		s.replies.flush()
		if more && s.rc.HasMail() { // which must not wait for the end of a long pipeline
			err = s.deliver(ctx)
		}
		if err != nil {
			return err
		}
	}
	// Input that leaves nothing waiting, such as a heartbeat between messages, is not silence.
	switch waiting, _ := s.cutter.Waiting(); {
	case waiting == 0 && s.kept == 0:
		s.awaitMessageSoon()
		return nil
	case waiting == 0 || progressed:
		s.awaitMessage()
	default:
		s.catchUp() // now, since later it would cancel the alarm
		s.awaitRest(len(data))
	}
	err := s.keep(ctx)
	s.setAlarm()
	return err
}

var errNoRoom = &tcp.DeniedError{Status: 503, Reason: "out of memory"}

// keep has the node count the unfinished message. While it waits for room, nothing is read.
func (s *session) keep(ctx context.Context) error {
	_, waiting := s.cutter.Waiting()
	more := len(waiting) - s.kept
	switch {
	case more <= 0:
		s.rc.Memory.Shrink(-more)
	case !s.rc.Memory.TryGrow(more):
		s.report(errlog.Memory, "a long message had to wait, or was refused: "+held.ErrNoRoom.Error(), "")
		if s.rc.Memory.Grow(ctx, more) != nil {
			s.explain(errNoRoom.Error())
			s.explained = true
			return errNoRoom
		}
		s.awaitMessage()
	}
	s.kept += more
	return nil
}

// explain queues a line of txco's own, for a client that can read one.
func (s *session) explain(line string) {
	if !s.raw {
		s.replies.addLine(line)
	}
}

// extent is how far a batch got through the input at hand.
type extent uint8

const (
	ranNothing extent = iota // it completes no message
	ranSome
	ranAll
)

// runBatch answers messages until the replies are due. The runs are billed before any
// wait for the client.
func (s *session) runBatch(ctx context.Context) (extent, error) {
	runs := s.rc.Batch(ctx, s.onWait)
	defer runs.End()
	defer s.replies.count() // before the run that made room for them gives that back
	refusal := runs.Admit() // which a message's run meets again, and bills
	cut, err := s.nextMessage()
	if cut.Kind == framing.Wait || err != nil {
		return ranNothing, cmp.Or(err, s.failed(refusal))
	}
	for {
		if cut.Kind == framing.Dropped {
			err = s.drop()
		} else {
			err = s.answer(runs, cut.Bytes)
		}
		if err != nil {
			return ranSome, err
		}
		if s.replies.due() {
			return ranSome, nil
		}
		cut, err = s.nextMessage()
		if cut.Kind == framing.Wait || err != nil {
			return ranAll, err
		}
	}
}

// nextMessage returns the next Cut, past any bytes that are skipped.
func (s *session) nextMessage() (framing.Cut, error) {
	if s.flushing {
		s.flushing = false
		return s.cutter.Flush(), nil
	}
	cut := s.cutter.Next()
	for cut.Kind == framing.Skipped || cut.Kind == framing.Broken {
		s.skip(cut)
		cut = s.cutter.Next()
	}
	if cut.Kind == framing.Invalid {
		s.replies.commit(append(s.replies.queued(), s.cutter.Farewell()...))
		return cut, s.misframed(s.cutter.Err())
	}
	return cut, nil
}

const notBase64 = "@tcp.res.write is not base64: wrap the value in &b64encode(...)"

// answer runs one message and queues its reply.
func (s *session) answer(runs processor.Batch, message []byte) error {
	verdict, err := runs.Run(message)
	if err != nil {
		return s.failed(err)
	}
	s.doubtful = false
	return s.follow(runs, verdict)
}

// failed tells the client of a denial, and returns the error that ends the connection.
func (s *session) failed(err error) error {
	if denied, ok := errors.AsType[*tcp.DeniedError](err); ok {
		s.explain(denied.Error())
	}
	return err
}

// follow acts on the verdict of the latest run, and queues its reply.
func (s *session) follow(runs processor.Batch, verdict processor.Verdict) error {
	if verdict.Settings != nil {
		s.announced = verdict.Settings.Framing != nil && (s.announced || verdict.Settings.Framing != s.cutter.Framing)
		s.adopt(verdict.Settings)
	}
	queued, ok := runs.AppendReply(s.replies.queued())
	s.replies.commit(queued)
	if !ok {
		s.explain(`{"error":{"message":"` + notBase64 + `"}}`)
		s.report(errlog.Verdict, notBase64, "")
	}
	s.replies.held += verdict.Took
	switch {
	case verdict.Close, !ok && s.raw:
		return errHangUp
	case verdict.StartTLS:
		return errStartTLS
	}
	return nil
}

// startTLS sends the replies so far, and secures what follows them.
func (s *session) startTLS() error {
	discarded, _ := s.cutter.Waiting()
	s.cutter.Discard()
	err := s.rc.StartTLS(discarded, func() error {
		s.replies.flush()
		return s.replies.err
	})
	s.idle.good, s.replies.deadline.good = 0, 0
	return err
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
