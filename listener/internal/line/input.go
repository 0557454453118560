package line

import (
	"slices"
	"sync"
	"time"

	"github.com/txco/txco/route/framing"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

const (
	// The reader stops while so many bytes wait for a worker. TCP then slows the client.
	maxAheadBytes = 16 << 10
	// maxParts bounds the pauses that a chunk tells apart.
	maxParts = 256
)

// longAgo is a deadline that fails a blocked read at once.
var longAgo = time.Unix(1, 0)

// input is what the reader hands to the worker. The reader notes when bytes arrive, whatever the
// rules are doing, since a pause may be what ends a message.
type input struct {
	reader sync.WaitGroup

	mu       sync.Mutex
	taken    sync.Cond // wakes a reader that has stopped for want of room
	arrived  *chunk    // nil if nothing has
	end      error     // what came after all the bytes
	stopping bool

	hold *held.Hold // counts full chunks; nil during the connect run, and after Leave

	// listening is since when the reader has been ready for the next bytes, and zero while it is
	// stopped. lag is how long rules last kept it stopped, until it has caught up with the client.
	listening, stopped time.Time
	lag                time.Duration
	silentBefore       time.Duration // how much of the present pause another Session has seen
}

// chunk is the bytes of one or more reads.
type chunk struct {
	data  []byte
	parts []part
	hold  *held.Hold // has the capacity of data, if it is not nil

	// The worker's.
	follows int64 // the bytes that were waiting before it
	fed     int   // the parts that the cutter has been given
	usedUp  bool  // whether the cutter has no whole message left either
	flushes bool  // whether it has no bytes, and stands for the end of the unfinished message
}

// part is bytes that arrived with no pause among them.
type part struct {
	end   int           // in the chunk's data
	pause time.Duration // before them
	lag   time.Duration // the longest pause that may have passed unseen
	// waited is how long the reader waited for them after a lag. A short wait may have been for a
	// processor, and so does not show that the client had been silent.
	waited time.Duration
}

// hides reports whether a pause of some length may have passed unseen in or before p.
func (p part) hides(quiet time.Duration) bool { return p.lag >= quiet && p.waited < quiet }

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func newChunk() *chunk { return chunks.Get().(*chunk) }

func (c *chunk) release() {
	c.hold.Shrink(cap(c.data))
	if cap(c.data) > maxPooled { // it has held a snapshot's long message
		return
	}
	*c = chunk{data: c.data[:0], parts: c.parts[:0]}
	chunks.Put(c)
}

func (c *chunk) full() bool { return c != nil && len(c.data) >= maxAheadBytes }

// rest returns the bytes that the cutter has not been given.
func (c *chunk) rest() []byte {
	if c.fed == 0 {
		return c.data
	}
	return c.data[c.parts[c.fed-1].end:]
}

// feed returns the bytes of the next part.
func (c *chunk) feed() []byte {
	rest := c.rest()
	c.fed++
	return rest[:len(rest)-len(c.rest())]
}

// startReading leaves it to the reader to say when it listens. The wait for a processor is no pause.
func (s *Session) startReading() {
	s.in.end, s.in.stopping, s.in.listening = nil, false, time.Time{}
	s.in.reader.Go(s.read)
}

// read is the reader. An idle connection pays for its stack, so it does little.
func (s *Session) read() {
	for arrive := s.arrive; s.in.awaitRoom(s.Clock); {
		if err := s.conn.Receive(arrive); err != nil {
			s.in.fail(err)
			s.Wake()
			return
		}
	}
}

func (s *Session) arrive(data []byte) {
	s.in.add(data, s.Clock.Now())
	s.Wake()
}

// awaitRoom reports whether the reader is to go on.
func (in *input) awaitRoom(clock processor.Clock) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.arrived.full() && !in.stopping {
		in.taken.Wait()
	}
	if in.listening.IsZero() {
		in.listening = clock.Now()
	}
	return !in.stopping
}

func (in *input) add(data []byte, now time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.arrived == nil {
		in.arrived = newChunk()
	}
	c, waited := in.arrived, now.Sub(in.listening)
	p := part{pause: in.silentBefore + waited, lag: in.lag}
	if waited >= framing.MinQuiet && in.lag > 0 { // so the reader seems to have caught up
		p.pause, p.lag, p.waited = p.pause+in.lag, in.lag+waited, waited
		in.lag = 0
	}
	in.silentBefore = 0
	c.data = append(c.data, data...)
	if len(c.parts) == 0 || max(p.pause, p.lag) >= framing.MinQuiet {
		c.addPart(p)
	}
	c.parts[len(c.parts)-1].end = len(c.data)
	in.listening = now
	if c.full() {
		in.listening, in.stopped, c.hold = time.Time{}, now, in.hold
		c.hold.Add(cap(c.data))
	}
}

// addPart makes room, if it must, by forgetting where the shortest pause was.
func (c *chunk) addPart(p part) {
	if len(c.parts) == maxParts {
		shortest := 1
		for i := 2; i < maxParts; i++ {
			if c.parts[i].pause < c.parts[shortest].pause {
				shortest = i
			}
		}
		before, gone := &c.parts[shortest-1], c.parts[shortest]
		before.end, before.lag, before.waited = gone.end, max(before.lag, gone.lag, gone.pause), 0
		c.parts = slices.Delete(c.parts, shortest, shortest+1)
	}
	c.parts = append(c.parts, p)
}

func (in *input) fail(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.end = err
}

// take returns what has arrived, or nil. The worker says whether it has run anything since its last
// call: if not, the reader has stopped only for the moment that handing over takes.
func (in *input) take(clock processor.Clock, ran bool) *chunk {
	in.mu.Lock()
	defer in.mu.Unlock()
	c := in.arrived
	in.arrived = nil
	if c.full() {
		if ran {
			in.lag = max(in.lag, clock.Now().Sub(in.stopped))
		}
		in.taken.Signal()
	}
	return c
}

func (in *input) countIn(hold *held.Hold) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.hold = hold
}

// silence returns since when the client is known to have sent nothing, which may be zero, and the
// end of its input if that has come. It reports false if there is input to take.
func (in *input) silence() (since time.Time, silent bool, end error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.listening, in.arrived == nil, in.end
}

// StopReading ends the reader, and returns how many bytes it had read that no worker has taken.
func (s *Session) StopReading() (unread int) {
	if c := s.stopReader(); c != nil {
		unread = len(c.data)
		c.release()
	}
	return unread
}

// stopReader ends the reader, and returns what has arrived, or nil.
func (s *Session) stopReader() *chunk {
	in := &s.in
	in.mu.Lock()
	in.stopping = true
	in.taken.Signal()
	in.mu.Unlock()
	_ = s.conn.SetReadDeadline(longAgo) // on a closed socket, the read has ended
	in.reader.Wait()
	_ = s.conn.SetReadDeadline(time.Time{})
	return in.take(s.Clock, false)
}
