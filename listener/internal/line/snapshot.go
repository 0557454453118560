package line

import (
	"cmp"
	"errors"
	"io"
	"os"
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
	// Reset says that the client reset the connection after that.
	Reset bool `json:"reset,omitempty"`
	// Heard is when the idle timeout began, and Stopped when reading did.
	Heard   time.Time `json:"heard"`
	Stopped time.Time `json:"stopped"`
	// Silence is how long the client had sent nothing by then, and Lag how long it had gone unheard.
	Silence time.Duration `json:"silence,omitempty"`
	Lag     time.Duration `json:"lag,omitempty"`
	// Packets is how many the socket had received by then. It is nil unless all are known to have been read.
	Packets *uint32 `json:"packets,omitempty"`

	Begun   bool  `json:"begun,omitempty"`
	Untried bool  `json:"untried,omitempty"`
	Awaited bool  `json:"awaited,omitempty"`
	Dropped int64 `json:"dropped,omitempty"`
	Skipped int64 `json:"skipped,omitempty"`
}

// SavedPart is bytes that arrived with no pause among them.
type SavedPart struct {
	Data  []byte        `json:"data"`
	Pause time.Duration `json:"pause,omitempty"`
	Lag   time.Duration `json:"lag,omitempty"`
}

// Arrivals is what the system knows of a socket's input, whether or not anybody is reading it.
type Arrivals struct {
	Packets uint32        // that had data, since the connection began
	Silence time.Duration // since the latest of those
	Unread  int           // bytes
}

// arrivals asks the system only where pauses matter, since every client waits while it does.
func (s *Session) arrivals() (Arrivals, bool) {
	if !s.cutter.Framing.UsesPauses() {
		return Arrivals{}, false
	}
	return s.conn.Arrivals()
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
	if s.rest.Load() != wanted || len(o.held) > 0 || o.err != nil || o.unsaved != nil || s.chunk != nil && s.chunk.flushes {
		return false
	}
	s.route.Rest()
	return s.rest.CompareAndSwap(wanted, resting)
}

// delaysRest reports whether a Session whose write has failed, and which so cannot rest, has had
// long enough to run the input that is left. With slow rules, that could hold up an upgrade for hours.
func (s *Session) delaysRest() bool {
	now := s.Clock.Now().UnixNano()
	if s.waits.endsAt == 0 {
		s.waits.endsAt = now + int64(cmp.Or(s.Limits.RespTimeout, 10*time.Second))
	}
	return now >= s.waits.endsAt
}

// Leave ends a Session that is at rest, with no word to its Conn, and returns what another needs to go on.
func (s *Session) Leave() Snapshot {
	s.waits.cancel()
	saved := Snapshot{
		Heard: s.waits.heard, Begun: s.losses.begun, Untried: s.trust&untried != 0, Awaited: s.trust&awaited != 0,
		Dropped: s.losses.dropped, Skipped: s.losses.skipped,
	}
	var waiting SavedPart
	saved.Place, waiting.Data = s.cutter.Save()
	if c := s.chunk; c != nil && c.fed > 0 {
		waiting.Lag = c.parts[c.fed-1].lag
	}
	if len(waiting.Data) > 0 {
		saved.Input = append(saved.Input, waiting)
	}
	saved.add(s.chunk)

	arrived := s.stopReader()
	saved.Stopped = s.Clock.Now()
	saved.Silence, saved.Lag = s.in.silenceAndLag(saved.Stopped, arrived.full())
	if arrived != nil {
		_ = s.conn.Received(len(arrived.data), nil) // it returns the error that it is given
		saved.add(arrived)
	}
	if arrivals, known := s.arrivals(); known && arrivals.Unread == 0 {
		saved.Packets = &arrivals.Packets
	}
	end := s.in.end
	saved.Reset = end != nil && !errors.Is(end, io.EOF) && !errors.Is(end, os.ErrDeadlineExceeded)
	return saved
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

// add takes the parts of a chunk that have not been fed, and releases it.
func (saved *Snapshot) add(c *chunk) {
	if c == nil {
		return
	}
	defer c.release()
	for c.fed < len(c.parts) {
		p := c.parts[c.fed]
		saved.Input = append(saved.Input, SavedPart{append([]byte(nil), c.feed()...), p.pause, p.lag})
	}
}

// Reopen returns a Session that is to Resume. It may be woken meanwhile.
func Reopen(conn Conn, options *Options) *Session { return newSession(conn, options) }

// Resume has the Session go on from a Snapshot, but leaves it at rest.
func (s *Session) Resume(session *route.Session, batches route.BatchOptions, saved Snapshot) error {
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
	gap := max(s.Clock.Now().Sub(saved.Stopped), 0)
	s.waits.heard = saved.Heard.Add(gap) // a client that waits for the node is not idle
	if len(saved.Input) > 0 {
		s.chunk = newChunk()
	}
	for _, p := range saved.Input {
		s.chunk.data = append(s.chunk.data, p.Data...)
		s.chunk.parts = append(s.chunk.parts, part{len(s.chunk.data), p.Pause, p.Lag})
	}
	s.rest.Store(resting)
	if saved.Reset {
		s.in.fail(os.NewSyscallError("read", syscall.ECONNRESET))
		return nil
	}
	if err := s.bridgeGap(saved, gap); err != nil {
		s.in.fail(err)
		return nil
	}
	s.startReading()
	return nil
}

// bridgeGap accounts for the time since a Snapshot, in which nobody has read. The system can say when
// one packet came. If several did, any pause between them has passed unseen.
func (s *Session) bridgeGap(saved Snapshot, gap time.Duration) error {
	in := &s.in
	arrivals, known := s.arrivals()
	switch {
	case !known, saved.Packets == nil, saved.Lag > 0, arrivals.Packets-*saved.Packets > 1, arrivals.Unread > maxAheadBytes:
		in.silentBefore, in.lag = saved.Silence, saved.Lag+gap
	case arrivals.Unread == 0:
		in.silentBefore = saved.Silence + gap
	default:
		since := min(arrivals.Silence, gap)
		in.silentBefore, in.listening = saved.Silence+gap-since, s.Clock.Now()
		if err := s.conn.Receive(s.arrive); err != nil {
			return err
		}
		in.silentBefore = since
	}
	return nil
}
