// Package mux owns the delivery of many streams over one connection, the same
// for a host as for a client: windows, fragments, and whose turn it is to send.
//
// A Link has one reader, which never waits on a stream, since a window's memory is
// reserved when the window is granted, and one writer, which
// sends control messages first and then takes the streams in turn. One mutex
// guards the Link and all its streams.
package mux

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/txco/txco/channel/internal/pool"
	"github.com/txco/txco/channel/internal/transport"
	"github.com/txco/txco/channel/internal/wire"
)

// Bounds on the messages that no window covers.
const (
	maxControlBytes = 4 << 20 // waiting to be sent
	controlRate     = 20000   // received in a second; the reader slows down beyond it
)

const (
	// batchBytes is how much the writer gathers before it writes, given the data.
	batchBytes = 128 << 10
	// closeTimeout is how long a closing Link waits for its peer.
	closeTimeout = time.Second
)

var errBacklog = errors.New("the other end sends requests and does not read the answers")

// Options configures a Link.
type Options struct {
	// Client is set for the side that subscribes and unsubscribes.
	Client bool
	// Limits are the most that a stream is given to receive by.
	Limits wire.Limits
	// MaxBuffer bounds the bytes that all streams hold together, and MaxStreams
	// is how many that must suffice for.
	MaxBuffer  int64
	MaxStreams int
	// Memory, if not nil, bounds them together with those of other Links.
	Memory Memory
	// Linger bounds the wait of a closed stream for its peer.
	Linger time.Duration
	// Handle is called on the reader for each message that is not for an open
	// stream. It must not wait.
	Handle func(*wire.Message)
}

// Link is one AHP connection.
type Link struct {
	// Fixed.
	options   Options
	transport transport.Transport
	closing   context.Context // its cause is why
	close     context.CancelCauseFunc

	// The reader's.
	pace     *rate.Limiter
	credited bool // whether the latest message moved a window on

	mu           sync.Mutex
	work         sync.Cond // the writer waits here
	streams      map[string]*Stream
	control      [][]byte
	controlBytes int
	turns        []*Stream // the streams with something to send, in order
	budget       budget
	chat         chat
	binary       bool // whether data is sent so
	live         int  // the streams that have not ended, detached ones too
	// flightEnd is when data that detached streams left uncredited has had its linger time.
	flightEnd time.Time
	// idle, if not nil, is closed when live falls to zero.
	idle chan struct{}
}

// NewLink returns a Link over t, which it will close. The caller must Run it.
func NewLink(t transport.Transport, options Options) *Link {
	l := &Link{
		options: options, transport: t, streams: map[string]*Stream{},
		pace: rate.NewLimiter(controlRate, controlRate), budget: newBudget(options),
	}
	l.closing, l.close = context.WithCancelCause(context.Background())
	l.work.L = &l.mu
	return l
}

// Run serves the Link until it fails or is closed, and returns why. By then
// every stream has ended.
func (l *Link) Run() error {
	var workers sync.WaitGroup
	workers.Go(l.readLoop)
	written := make(chan struct{})
	workers.Add(1)
	context.AfterFunc(l.closing, func() { // which spares an idle Link a goroutine
		defer workers.Done()
		l.windUp(written)
	})
	l.writeLoop()
	close(written)
	workers.Wait()
	return context.Cause(l.closing)
}

// windUp ends a closing Link's streams, and its transport once the writer has finished or had its time.
func (l *Link) windUp(written <-chan struct{}) {
	cause := context.Cause(l.closing)
	l.mu.Lock()
	for _, s := range l.streams {
		s.endLocked(&Ending{Reason: Disconnected, Cause: cause})
	}
	l.work.Signal()
	l.mu.Unlock()

	select {
	case <-written:
	case <-time.After(closeTimeout):
	}
	l.transport.Abort()
}

// Close ends the Link, after the control messages that are queued.
func (l *Link) Close(cause error) { l.close(cause) }

// Closing ends as soon as the Link begins to.
func (l *Link) Closing() context.Context { return l.closing }

// Send queues a message that no window covers.
func (l *Link) Send(message []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sendLocked(message)
}

func (l *Link) sendLocked(message []byte) {
	if l.closing.Err() != nil {
		return
	}
	if l.controlBytes > maxControlBytes {
		l.close(errBacklog)
		return
	}
	l.control, l.controlBytes = append(l.control, message), l.controlBytes+len(message)
	l.work.Signal()
}

func (l *Link) readLoop() {
	for {
		text, err := l.transport.Read()
		if err != nil {
			l.close(err)
			return
		}
		if l.closing.Err() != nil {
			continue // read on, for the peer's side of the close
		}
		m, problem := l.decode(text)
		switch {
		case problem != nil && l.options.Client:
			// It may have been data, and a stream must not go on with a hole in it.
			l.close(fmt.Errorf("the host sent a malformed message: %s", problem.Message))
		case problem != nil:
			l.Send(m.ID.Failure(problem))
			if s := l.Stream(m.Channel); s != nil && m.ID == "" { // for the same reason
				s.Reset(&Ending{Reason: Violation, Cause: problem})
			}
		case m.ID == "" && m.Method != "" && l.deliver(&m):
			if m.Method != wire.Credit || l.credited {
				continue // a window paces these
			}
		default:
			m.Payload.Release()
			m.Payload = nil
			l.options.Handle(&m)
		}
		_ = l.pace.Wait(l.closing) // fails only once the Link is closing
	}
}

func (l *Link) decode(text []byte) (wire.Message, *wire.Error) {
	if l.transport.Binary() && wire.IsBinary(text) {
		return wire.DecodeBinary(text)
	}
	return wire.Decode(text)
}

// PreferBinary has data sent in binary messages, if the transport has agreed on those.
func (l *Link) PreferBinary() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.binary = l.transport.Binary()
}

// deliver gives a notification to its stream, and reports whether there is one.
func (l *Link) deliver(m *wire.Message) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.streams[m.Channel]
	if s == nil {
		return false
	}
	if m.Size == 0 && m.Payload != nil {
		m.Size = s.channel.DataSize(len(m.Payload.B))
	}
	before := s.out.consumed
	defer func() { l.credited = s.out.consumed > before }()
	if err := s.receiveLocked(m); err != nil {
		s.resetLocked(&Ending{Reason: Violation, Cause: err})
	}
	m.Payload.Release() // nil if the stream took it
	return true
}

func (l *Link) writeLoop() {
	defer l.transport.Close()
	for gathered := 0; ; {
		message, batch, open := l.next(gathered == 0)
		var err error
		if message != nil {
			gathered += len(message.B)
			err = l.transport.Write(message.B)
			message.Release()
		}
		if err == nil && (message == nil || gathered >= batch) {
			gathered, err = 0, l.transport.Flush()
		}
		if err != nil {
			l.close(err)
		}
		if err != nil || !open {
			return
		}
	}
}

// next returns the message to send now, or nil if there is none and the writer
// is not to wait, or the Link has closed. Batch is how much to gather.
func (l *Link) next(wait bool) (message *pool.Buffer, batch int, open bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		switch {
		case len(l.control) > 0:
			text := shift(&l.control)
			l.controlBytes -= len(text)
			return &pool.Buffer{B: text}, l.batchLocked(), true
		case l.closing.Err() != nil:
			return nil, 0, false
		case len(l.turns) > 0:
			if message := shift(&l.turns).takeTurnLocked(); message != nil {
				return message, l.batchLocked(), true
			}
		case wait:
			l.work.Wait()
		default:
			return nil, 0, true
		}
	}
}

// shift removes the first item of a queue.
func shift[T any](queue *[]T) T {
	var zero T
	q := *queue
	first := q[0]
	q[0] = zero
	if len(q) == 1 {
		*queue = q[:0] // keep the room
	} else {
		*queue = q[1:]
	}
	return first
}
