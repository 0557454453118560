// Package line is the default protocol: each message, which is a line unless the stack chooses
// another framing, is one event and gets one reply.
//
// A Session has one goroutine of its own, which only reads (input.go). Whenever input, mail or a
// timeout has come, a worker (workers.go) takes the Session through one step: it runs a batch of
// events, writes their replies (output.go), and decides what to wait for (await.go). Between two
// steps, all that a connection has is in the Session's fields, and on no goroutine's stack.
package line

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/framing"
	"github.com/txco/txco/route/processor"
)

// Why a Session has ended, besides the errors of its Conn and its runs.
var (
	ErrHungUp = errors.New("the stack hung up")
	ErrIdle   = errors.New("nothing came within the idle timeout")
)

// Conn is a client's connection, as a Session uses it.
type Conn interface {
	// Receive waits for input, and lends it to use.
	Receive(use func(data []byte)) error
	// Received accounts for n bytes or an error from Receive, once the Session has come to them. It
	// returns what the error stands for.
	Received(n int, err error) error
	// Arrivals returns the system's account of the input, and false where it keeps none.
	Arrivals() (Arrivals, bool)
	Write(p []byte) (int, error)
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
	// Secure discards unread input, calls goAhead to tell the client, and makes a TLS handshake. The
	// Session has discarded so many bytes itself.
	Secure(discarded int64, goAhead func() error) error
	// Annotate adds fields to the close line.
	Annotate(fields ...zap.Field)
	// Finish is the Session's last call. It has an error, or else the value of a panic.
	Finish(why error, panicked any)
}

// Options are the same for all of a listener's Sessions.
type Options struct {
	// Context is that of the runs.
	Context context.Context
	Limits  processor.Limits
	Logger  *zap.Logger
	Clock   processor.Clock
	Workers *Workers
	// Busy, if not nil, is given 1 when a Session has work to do or replies to hold, and -1 when that is over.
	Busy func(delta int)
}

// Session answers one connection's messages.
type Session struct {
	// Fixed once Serve is called.
	*Options
	conn    Conn
	route   *route.Session
	batches route.BatchOptions

	// Shared.
	work atomic.Uint32 // the bits scheduled and woken
	rest atomic.Uint32 // working, wanted or resting
	in   input

	// The worker's.
	settings *route.Settings
	chunk    *chunk // the input at hand, or nil
	cutter   framing.Cutter
	trust    trust
	ran      bool // whether any event has been run since a chunk was last taken
	caughtUp bool // whether a chunk has been taken for the sake of the call that is queued
	reserved int  // what the connection's Hold has for an unfinished message
	out      output
	waits    waits
	losses   losses
}

// trust is how far the framing has proved to fit the client.
type trust uint8

const (
	untried trust = 1 << iota // it has yet to cut a message, or be reported
	awaited                   // a message's run chose it, and so the rules await what it cuts
)

// The bits of Session.work.
const (
	scheduled = 1 << iota // a worker has the Session or will get it, or it has not begun, rests or has ended
	woken                 // something has happened since the latest step began
)

// Open starts reading, so that pauses are measured during the connect run too. The caller must
// either Serve or StopReading.
func Open(conn Conn, options *Options) *Session {
	s := newSession(conn, options)
	s.startReading()
	return s
}

func newSession(conn Conn, options *Options) *Session {
	s := &Session{Options: options, conn: conn, trust: untried, ran: true}
	s.work.Store(scheduled)
	s.cutter.Limit = s.Limits.MaxLineBytes
	s.in.taken.L = &s.in.mu
	return s
}

// Serve answers the client from now on, and returns at once.
func (s *Session) Serve(session *route.Session, batches route.BatchOptions) {
	s.attach(session, batches)
	s.waits.heard = s.Clock.Now()
	s.schedule()
}

func (s *Session) attach(session *route.Session, batches route.BatchOptions) {
	s.route, s.batches = session, batches
	s.batches.Replies, s.batches.OnWait = &s.out.queued, s.flush
	s.in.countIn(session.Hold())
	s.adopt(session.Settings())
}

// Wake has a worker take a step soon. It may be called from any goroutine, and does not block.
func (s *Session) Wake() {
	if s.work.Or(scheduled|woken)&scheduled == 0 {
		s.schedule()
	}
}

func (s *Session) schedule() {
	s.busy(1)
	s.Workers.add(s)
}

func (s *Session) busy(delta int) {
	if s.Busy != nil {
		s.Busy(delta)
	}
}

// takeStep is a worker's job. If there is more to do, other connections go first.
func (s *Session) takeStep() {
	defer s.busy(-1)
	s.work.Store(scheduled)
	if s.comesToRest() {
		return
	}
	more, ended := s.stepOrFinish()
	if !ended && (more || !s.work.CompareAndSwap(scheduled, 0)) {
		s.schedule()
	}
}

func (s *Session) stepOrFinish() (more, ended bool) {
	var why error
	ended = true // unless the step returns
	defer func() {
		if ended {
			s.finish(why, recover())
		}
	}()
	more, why = s.step()
	return more, why != nil
}

// step gives mail and input one batch each. It reports whether either may have more at hand, or
// else why the connection ends.
func (s *Session) step() (more bool, err error) {
	if len(s.out.held) > 0 {
		s.flush()
		s.waits.heard = s.Clock.Now() // a client that waits for the disk is not idle
	}
	toRest := s.rest.Load() == wanted && (s.chunk == nil || !s.chunk.flushes)
	if s.out.unsaved != nil || s.out.full() || toRest && len(s.out.held) > 0 {
		return false, s.awaitCommit()
	} else if toRest {
		return true, nil
	}
	if s.out.err == nil && s.route.Mailbox().Ready() {
		more = s.inputPrecedesCall()
		if !more {
			more, err = s.runBatch(s.deliverMail)
		}
	}
	if err == nil && s.chunk == nil {
		s.takeChunk()
	}
	if err == nil && s.chunk != nil && s.out.long == "" {
		var moreInput bool
		moreInput, err = s.runBatch(s.answerInput)
		more = more || moreInput
	}
	if err != nil || s.chunk != nil {
		return true, err
	}
	due, err := s.await()
	return more || due, err
}

// inputPrecedesCall reports whether mail must wait for the input at hand. What a client has said
// before it gets a call is no answer to that, so the chunk at hand and the next are run first.
func (s *Session) inputPrecedesCall() bool {
	if !s.route.Mailbox().CallQueued() {
		s.caughtUp = false
		return false
	}
	if s.chunk == nil && !s.caughtUp {
		s.takeChunk()
		s.caughtUp = true
	}
	if s.chunk == nil {
		s.caughtUp = false
	}
	return s.chunk != nil
}

// errStartTLS ends a batch, and not the connection.
var errStartTLS = errors.New("the stack asked for TLS")

// runBatch has work run events until their replies are due, and then sends those.
func (s *Session) runBatch(work func(*route.Batch) (more bool, _ error)) (more bool, err error) {
	more, err = s.inBatch(work)
	if errors.Is(err, errStartTLS) {
		return true, s.StartTLS(s.drain)
	}
	s.flush()
	if err != nil {
		s.abandon()
	} else if s.chunk != nil && s.chunk.usedUp {
		err = s.endChunk()
	}
	return more, err
}

func (s *Session) inBatch(work func(*route.Batch) (bool, error)) (bool, error) {
	s.out.borrowBuffer()
	batch := s.route.Batch(s.Context, s.batches)
	defer batch.End()
	defer s.countReplies() // before the run that made room for them gives that back
	return work(batch)
}

// due reports whether the replies should wait no longer: they are many, or have waited long.
func (s *Session) due(batch *route.Batch) bool { return s.out.fresh() >= writeBytes || batch.Due() }

// answerInput runs the messages that the input at hand completes.
func (s *Session) answerInput(batch *route.Batch) (more bool, _ error) {
	refusal := batch.Admit() // which a message's run meets again, and bills
	if errors.Is(refusal, route.ErrTimeout) {
		return false, refusal
	}
	for !s.due(batch) {
		cut, err := s.nextCut()
		switch {
		case err != nil:
			return false, err
		case cut.Kind == framing.Wait:
			return false, s.refuse(refusal)
		case cut.Kind == framing.Message:
			s.trust &^= untried
			err = s.follow(batch.Run(cut.Bytes))
		default:
			err = s.lose(cut)
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// deliverMail passes on messages from others, or runs rules on them and on timers.
func (s *Session) deliverMail(batch *route.Batch) (more bool, _ error) {
	for !s.due(batch) {
		long, action, err := batch.Deliver(writeBytes)
		if errors.Is(err, processor.ErrNoMail) {
			return false, nil
		}
		err = s.follow(action, err)
		if err != nil || long != "" {
			s.out.long = long
			return true, err
		}
	}
	return true, nil
}

// follow acts on the outcome of a run, and returns the error that ends the batch.
func (s *Session) follow(action route.Action, err error) error {
	if err != nil {
		return s.refuse(err)
	}
	s.ran = true
	if settings := s.route.Settings(); settings != s.settings {
		s.change(settings)
	}
	switch action {
	case route.Close:
		return ErrHungUp
	case route.StartTLS:
		return errStartTLS
	}
	return nil
}

// refuse returns err, and first tells the client of it if it is a denial that the client can read.
func (s *Session) refuse(err error) error {
	if denied, ok := errors.AsType[*processor.DeniedError](err); ok && !s.settings.Raw {
		s.out.queued = append(s.out.queued, denied.Error()+"\n"...)
	}
	return err
}

// change applies the settings that a run has chosen, from the next message on.
func (s *Session) change(settings *route.Settings) {
	if settings.Framing != s.cutter.Framing {
		s.trust = untried
		if settings.Framing != nil {
			s.trust |= awaited
		}
		if waiting, _ := s.cutter.Waiting(); waiting > 0 && s.chunk == nil {
			s.chunk = newChunk() // so that what is waiting is cut again
		} else if s.chunk != nil {
			s.chunk.flushes = false // which was for the old framing
		}
	}
	s.adopt(settings)
}

func (s *Session) adopt(settings *route.Settings) {
	s.settings = settings
	s.cutter.Reframe(settings.Framing)
	s.waits.idle = s.idleTimeout(cmp.Or(settings.Idle, s.Limits.IdleTimeout))
}

// StartTLS discards the input so far, and secures what follows goAhead.
func (s *Session) StartTLS(goAhead func() error) error {
	unread := s.StopReading()
	_ = s.conn.Received(unread, nil) // it returns the error that it is given
	if err := s.conn.Secure(s.discardInput()+int64(unread), goAhead); err != nil {
		return err
	}
	s.waits.heard, s.out.deadlineSet = s.Clock.Now(), time.Time{}
	s.startReading()
	return nil
}

// finish sends what is still queued, accounts for the input that raised no event, and ends the
// connection.
func (s *Session) finish(why error, panicked any) {
	s.waits.cancel()
	if s.waits.stalled {
		s.route.EndStall()
	}
	if panicked == nil {
		if err := s.drain(); errors.Is(err, route.ErrUnsaved) || err != nil && errors.Is(why, ErrHungUp) {
			why = err
		}
		s.noteLosses()
	}
	s.conn.Finish(why, panicked)
}
