package line

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/framing"
)

// Snapshot is what a Session has at rest. It is a stored format.
type Snapshot struct {
	// Input has been read and metered, and not yet run. It begins at Place.
	Input []SavedPart   `json:"input,omitempty"`
	Place framing.Place `json:"place,omitzero"`
	// Arrived follows it, and has not been metered.
	Arrived []SavedPart `json:"arrived,omitempty"`
	// Reset says that the client reset the connection after that.
	Reset bool `json:"reset,omitempty"`
	// Deaf is nil unless a write has failed.
	Deaf *Deafness `json:"deaf,omitempty"`
	// Heard is when the idle timeout began, Left when runs ended, and Stopped when reading did.
	Heard   time.Time `json:"heard"`
	Left    time.Time `json:"left,omitzero"`
	Stopped time.Time `json:"stopped"`
	// Silence is how long the client had sent nothing by then, and Lag how long it had gone unheard.
	Silence time.Duration `json:"silence,omitempty"`
	Lag     time.Duration `json:"lag,omitempty"`
	// Packets is how many the socket had received by then. It is nil unless pauses matter, and all are known to have been read.
	Packets *uint32 `json:"packets,omitempty"`

	Begun   bool  `json:"begun,omitempty"`
	Untried bool  `json:"untried,omitempty"`
	Awaited bool  `json:"awaited,omitempty"`
	Dropped int64 `json:"dropped,omitempty"`
	Skipped int64 `json:"skipped,omitempty"`
}

// WaitsSince returns the earliest that the client can have begun to wait for a reply. That is zero
// if it has sent input already, or s is nil.
func (s *Snapshot) WaitsSince() time.Time {
	if s == nil || len(s.Input)+len(s.Arrived) > 0 {
		return time.Time{}
	}
	return s.Stopped
}

// SavedPart is bytes that arrived with no pause among them.
type SavedPart struct {
	Data   []byte        `json:"data"`
	Pause  time.Duration `json:"pause,omitempty"`
	Lag    time.Duration `json:"lag,omitempty"`
	Waited time.Duration `json:"waited,omitempty"`
}

// Deafness is a client that is sent nothing more, and whose last input is still being run.
type Deafness struct {
	// Stalled says that a write timed out. Otherwise the client had gone.
	Stalled bool `json:"stalled,omitempty"`
	// Unanswered is how many bytes have been run since.
	Unanswered int `json:"unanswered,omitempty"`
}

// Err returns the failed write's error, or nil if d is.
func (d *Deafness) Err() error {
	switch {
	case d == nil:
		return nil
	case d.Stalled:
		return os.ErrDeadlineExceeded
	}
	return errGone
}

var errGone = os.NewSyscallError("write", syscall.EPIPE)

// Arrivals is what the system knows of a socket's input, whether or not anybody is reading it.
type Arrivals struct {
	Packets uint32        // that had data, since the connection began
	Silence time.Duration // since the latest of those
	Unread  int           // bytes
}

// Rest has the Session stop after the step in hand, once its replies have left, and reports whether
// it has. It goes on reading. A Session that is ending never rests.
func (s *Session) Rest() bool {
	if s.rest.CompareAndSwap(working, wanted) {
		s.Wake()
	}
	return s.rest.Load() == resting
}

// The values of Session.rest.
const (
	working = iota
	wanted
	resting
)

// Proceed undoes Rest.
func (s *Session) Proceed() {
	if s.rest.Swap(working) == resting {
		s.schedule()
	} else {
		s.Wake()
	}
}

// comesToRest is asked between two steps. If it reports true, no Wake has any effect until Proceed.
func (s *Session) comesToRest() bool {
	o := &s.out
	if s.rest.Load() != wanted || len(o.held) > 0 || o.unsaved != nil || s.chunk != nil && s.chunk.flushes {
		return false
	}
	s.route.Rest()
	return s.rest.CompareAndSwap(wanted, resting)
}

// UsesPauses reports whether a Session that is at rest needs to know when its input arrives.
func (s *Session) UsesPauses() bool { return s.cutter.Framing.UsesPauses() }

// Leave has a Session that is at rest let go of its route.Session, and returns what another needs to
// go on. It still reads, until the caller has it Complete that.
func (s *Session) Leave() *Snapshot {
	s.waits.cancel()
	saved := &Snapshot{
		Heard: s.waits.heard, Left: s.Clock.Now(), Begun: s.losses.begun, Untried: s.trust&untried != 0, Awaited: s.trust&awaited != 0,
		Dropped: s.losses.dropped, Skipped: s.losses.skipped,
	}
	if s.out.err != nil {
		saved.Deaf = &Deafness{Stalled: errors.Is(s.out.err, os.ErrDeadlineExceeded), Unanswered: s.losses.unanswered}
	}
	var waiting SavedPart
	saved.Place, waiting.Data = s.cutter.Save()
	if c := s.chunk; c != nil && c.fed > 0 {
		waiting.Lag, waiting.Waited = c.parts[c.fed-1].lag, c.parts[c.fed-1].waited
	}
	if len(waiting.Data) > 0 {
		saved.Input = append(saved.Input, waiting)
	}
	saved.Input = append(saved.Input, saveParts(s.chunk)...)
	s.in.countIn(nil)
	return saved
}

// Complete ends a Session that has left, with no word to its Conn, and adds what it has read.
func (s *Session) Complete(saved *Snapshot) {
	arrived := s.stopReader()
	saved.Stopped = s.Clock.Now()
	saved.Silence, saved.Lag = s.in.silenceAndLag(saved.Stopped, arrived.full())
	saved.Arrived = saveParts(arrived)
	if s.UsesPauses() { // since every client waits while the system is asked
		if arrivals, known := s.conn.Arrivals(); known && arrivals.Unread == 0 {
			saved.Packets = &arrivals.Packets
		}
	}
	end := s.in.end
	saved.Reset = end != nil && !errors.Is(end, io.EOF) && !errors.Is(end, os.ErrDeadlineExceeded)
}

// silenceAndLag returns what a reader that has ended knew of the client's latest pause.
func (in *input) silenceAndLag(now time.Time, full bool) (silence, lag time.Duration) {
	if full {
		return 0, max(in.lag, now.Sub(in.stopped))
	}
	silence = now.Sub(in.listening)
	if silence >= framing.MinQuiet { // so nothing was waiting when the reader began
		return in.silentBefore + in.lag + silence, 0
	}
	return in.silentBefore + silence, in.lag
}

// saveParts returns the parts of a chunk that have not been fed, and releases it. c may be nil.
func saveParts(c *chunk) (parts []SavedPart) {
	if c == nil {
		return nil
	}
	defer c.release()
	for c.fed < len(c.parts) {
		p := c.parts[c.fed]
		parts = append(parts, SavedPart{slices.Clone(c.feed()), p.pause, p.lag, p.waited})
	}
	return parts
}

// restoreParts returns nil if there are none.
func restoreParts(parts []SavedPart) *chunk {
	if len(parts) == 0 {
		return nil
	}
	c := newChunk()
	for _, p := range parts {
		c.data = append(c.data, p.Data...)
		c.parts = append(c.parts, part{len(c.data), p.Pause, p.Lag, p.Waited})
	}
	return c
}

// Reopen returns a Session that reads on from a Snapshot, and is at rest. The caller must either
// Resume or StopReading.
func Reopen(conn Conn, options *Options, saved *Snapshot) *Session {
	s := newSession(conn, options)
	s.rest.Store(resting)
	s.in.arrived, s.in.stopped = restoreParts(saved.Arrived), s.Clock.Now()
	if saved.Reset {
		s.in.fail(os.NewSyscallError("read", syscall.ECONNRESET))
	} else if err := s.bridgeGap(saved); err != nil {
		s.in.fail(err)
	} else {
		s.startReading()
	}
	return s
}

// bridgeGap accounts for the time since a Snapshot, in which nobody has read. The system can say when
// one packet came. If several did, any pause between them has passed unseen.
func (s *Session) bridgeGap(saved *Snapshot) error {
	in, gap := &s.in, max(s.Clock.Now().Sub(saved.Stopped), 0)
	arrivals, known := Arrivals{}, false
	if saved.Packets != nil && saved.Lag == 0 {
		arrivals, known = s.conn.Arrivals()
	}
	switch {
	case !known:
		in.silentBefore, in.lag = saved.Silence, saved.Lag+gap
	case arrivals.Unread == 0:
		in.silentBefore = saved.Silence + gap
	case arrivals.Packets-*saved.Packets > 1, arrivals.Unread > maxAheadBytes:
		in.silentBefore, in.lag = saved.Silence, gap
		return s.receiveWaiting()
	default:
		since := min(arrivals.Silence, gap)
		in.silentBefore = saved.Silence + gap - since
		err := s.receiveWaiting()
		in.silentBefore = since
		return err
	}
	return nil
}

// receiveWaiting reads input that is known to be waiting, so that no delay in that passes for a pause.
func (s *Session) receiveWaiting() error {
	now := s.Clock.Now()
	s.in.listening = now
	return s.conn.Receive(func(data []byte) { s.in.add(data, now) })
}

// Resume gives a Session from Reopen the rest of its Snapshot, but leaves it at rest.
func (s *Session) Resume(session *route.Session, batches route.BatchOptions, saved *Snapshot) error {
	s.attach(session, batches)
	if err := s.cutter.Restore(saved.Place); err != nil {
		return err
	}
	s.trust = 0
	if saved.Untried {
		s.trust |= untried
	}
	if saved.Awaited {
		s.trust |= awaited
	}
	s.losses = losses{begun: saved.Begun, dropped: saved.Dropped, skipped: saved.Skipped}
	now := s.Clock.Now()
	s.waits.heard = now.Add(saved.Heard.Sub(cmp.Or(saved.Left, saved.Stopped))) // a client that waits for the node is not idle
	s.chunk = restoreParts(saved.Input)
	if saved.Deaf != nil {
		s.out.err, s.out.failed, s.losses.unanswered = saved.Deaf.Err(), now, saved.Deaf.Unanswered
	}
	return nil
}
