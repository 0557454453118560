package mux

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/txco/txco/channel/ending"
	"github.com/txco/txco/channel/internal/wire"
)

// Reason says in one word how a stream ended.
type Reason string

// The reasons.
const (
	Finished     Reason = "eof"          // both directions ended in good order
	Aborted      Reason = "aborted"      // this end reset it
	PeerReset    Reason = "reset"        // the other end did
	Unsubscribed Reason = "unsubscribed" // before both directions had ended
	Violation    Reason = "protocol"     // the other end broke a rule
	Disconnected Reason = "disconnected" // the Link ended
	Lingered     Reason = "linger"       // its last data was not taken in time
)

// ErrReset matches every Ending that a Read or Write returns.
var ErrReset = errors.New("the stream was reset")

// Ending is how a stream ended.
type Ending struct {
	Reason Reason
	Cause  error // may be nil
}

func (e *Ending) Error() string {
	text := ErrReset.Error()
	switch e.Reason {
	case PeerReset, Unsubscribed:
		text += " by the other end"
	case Disconnected:
		text += ": the AHP connection was lost"
	}
	if e.Cause != nil {
		text = fmt.Sprintf("%s: %v", text, e.Cause)
	}
	return text
}

// Is matches ErrReset. An Ending does not unwrap, because a Link's EOF must
// never pass for the stream's.
func (e *Ending) Is(target error) bool { return target == ErrReset }

// Stream is one TCP channel.
//
//	opened ──Start──▶ started ──tcp/eof both ways──▶ detached ──all read──▶ ended
//	   └─────────────────┴──reset, or the Link ends──────────────────────────┘
//
// A detached stream is done with the Link, and only has data left to be read.
type Stream struct {
	// Fixed.
	link    *Link
	uri     string
	channel wire.Channel
	grant   grant
	ended   context.Context // its cause is the *Ending
	end     context.CancelCauseFunc

	goodbye ending.Goodbye // of what Join carries

	// Under link.mu.
	started  bool
	detached bool
	closed   bool // by Close
	small    bool // whether its latest data was
	ending   *Ending
	linger   *time.Timer
	joined   net.Conn    // nil before Join
	watch    *time.Timer // not nil while it runs
	in       inbound
	out      outbound
}

// Open adds a stream, which carries nothing until Start. It returns nil if the
// URI is in use.
func (l *Link) Open(uri string) *Stream {
	s := &Stream{link: l, uri: uri, channel: wire.NewChannel(uri)}
	s.in.changed.L, s.out.changed.L = &l.mu, &l.mu
	s.ended, s.end = context.WithCancelCause(context.Background())
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.streams[uri] != nil {
		return nil
	}
	s.grant, l.streams[uri] = l.budget.claim(l.options.Limits), s
	l.live++
	if l.closing.Err() != nil {
		s.endLocked(&Ending{Reason: Disconnected, Cause: context.Cause(l.closing)})
	}
	return s
}

// Stream returns the stream with a URI, or nil.
func (l *Link) Stream(uri string) *Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.streams[uri]
}

// Live returns how many streams have not ended.
func (l *Link) Live() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.live
}

// AwaitIdle returns once every stream has ended, or ctx has.
func (l *Link) AwaitIdle(ctx context.Context) {
	l.mu.Lock()
	if l.live > 0 && l.idle == nil {
		l.idle = make(chan struct{})
	}
	idle := l.idle
	l.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-ctx.Done():
	}
}

// Starved reports whether there was no memory for the stream, which must then be dropped.
func (s *Stream) Starved() bool { return s.grant.starved }

// Offer returns the limits that the stream has room to receive by.
func (s *Stream) Offer() wire.Limits { return s.grant.limits }

// Fits reports whether a frame limit leaves the stream room for data.
func (s *Stream) Fits(frame int64) bool { return s.channel.Fits(frame) }

// Start sets the limits of both directions, or sets them anew. A host passes its
// answer to subscribe, which is sent first and followed by a snapshot.
func (s *Stream) Start(send, receive wire.Limits, answer []byte) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if answer != nil {
		s.link.sendLocked(answer)
		s.out.snapshots++
	}
	s.started, s.out.limits, s.in.limits = true, send, receive
	s.out.changed.Broadcast()
	s.scheduleLocked()
}

// Ended is done once the stream has ended.
func (s *Stream) Ended() context.Context { return s.ended }

// Summary returns how the stream ended, or nil, and the payload bytes that it
// received and sent.
func (s *Stream) Summary() (ending *Ending, received, sent int64) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	return s.ending, s.in.payload, s.out.payload
}

// Reset aborts the stream and tells the other end.
func (s *Stream) Reset(ending *Ending) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	s.resetLocked(ending)
}

// Drop ends a stream that the other end never had, and so is not told of. Last,
// if not nil, is sent once the URI is free again.
func (s *Stream) Drop(ending *Ending, last []byte) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	s.detachLocked(false)
	s.endLocked(ending)
	if last != nil {
		s.link.sendLocked(last)
	}
}

func (s *Stream) resetLocked(ending *Ending) {
	if !s.detached {
		s.link.sendLocked(s.channel.Bare(wire.Reset))
	}
	s.endLocked(ending)
}

// detachLocked takes the stream off the Link. Later messages for it are ignored.
func (s *Stream) detachLocked(unsubscribe bool) {
	if s.detached {
		return
	}
	s.detached = true
	delete(s.link.streams, s.uri)
	s.out.changed.Broadcast()
	if unsubscribe {
		s.link.sendLocked(s.channel.Bare(wire.Unsubscribe))
	}
}

func (s *Stream) endLocked(ending *Ending) {
	if s.ending != nil {
		return
	}
	s.ending = ending
	s.detachLocked(s.link.options.Client)
	s.discardLocked()
	s.link.budget.unclaim(s.grant)
	s.link.live--
	if s.link.live == 0 && s.link.idle != nil {
		close(s.link.idle)
		s.link.idle = nil
	}
	for _, timer := range []*time.Timer{s.linger, s.watch, s.in.creditTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
	s.in.changed.Broadcast()
	s.out.changed.Broadcast()
	s.end(ending)
}

// settledBytes is how much of a window a client leaves uncredited when it
// unsubscribes. The host then has only its linger time to write that out.
const settledBytes = 1 << 20

// settleLocked finishes a stream whose directions have both ended.
func (s *Stream) settleLocked() {
	if !s.in.eof || !s.out.eofSent || s.ending != nil {
		return
	}
	if !s.detached && s.out.consumed < s.out.dataEnd {
		s.link.flightEnd = time.Now().Add(s.link.options.Linger)
	}
	drained := len(s.in.queue) == 0 && !s.in.busy
	switch {
	case s.link.options.Client && !s.detached && s.out.sent-s.out.consumed > settledBytes:
		s.lingerLocked()
	case drained:
		s.creditLocked()
		s.endLocked(&Ending{Reason: Finished})
	case s.link.options.Client:
		s.detachLocked(true)
	}
}

// slowLingers is how many linger times a client waits for credit while much of its
// data is outstanding. Kernel buffers make a slow destination's progress come in lumps.
const slowLingers = 6

// lingerLocked gives the stream the linger time, from now, to finish.
func (s *Stream) lingerLocked() {
	wait := s.link.options.Linger
	if s.link.options.Client && s.out.sent-s.out.consumed > settledBytes {
		wait *= slowLingers
	}
	if s.linger != nil {
		s.linger.Reset(wait)
		return
	}
	s.linger = time.AfterFunc(wait, func() { s.Reset(&Ending{Reason: Lingered, Cause: errNotTaken}) })
}

var errNotTaken = errors.New("its last data was not taken within the linger time")

// Close ends the sending direction after what has been written, and lets the
// stream finish by itself. As with TCP, data that can no longer be read resets it.
func (s *Stream) Close() error {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	s.closed = true
	for _, side := range []*side{&s.in.side, &s.out.side} {
		side.setDeadlineLocked(time.Time{})
		side.changed.Broadcast()
	}
	switch {
	case s.ending != nil:
	case len(s.in.queue) > 0:
		s.resetLocked(&Ending{Reason: Aborted})
	default:
		s.out.pending, s.out.eofWanted = nil, true
		s.lingerLocked()
		s.scheduleLocked()
	}
	return nil
}

// Drain resets the streams that are still in use, and waits for closed ones to
// send what they were given. Some of that may not have arrived yet, and is worth
// waiting for until flightEnd. The error is that of one that failed to deliver.
func (l *Link) Drain(cause error) (flightEnd time.Time, lost error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var closed []*Stream
	for _, s := range l.streams {
		if s.closed || s.in.eof && s.out.eofWanted {
			s.lingerLocked()
			closed = append(closed, s)
		} else {
			s.resetLocked(&Ending{Reason: Aborted, Cause: cause})
		}
	}
	for _, s := range closed {
		for !s.detached && (!s.out.eofSent || s.out.consumed < s.out.dataEnd) {
			s.out.changed.Wait()
		}
	}
	for _, s := range closed {
		if s.ending != nil && s.ending.Reason != Finished && s.out.consumed < s.out.dataEnd {
			lost = s.ending
		}
	}
	return l.flightEnd, lost
}
