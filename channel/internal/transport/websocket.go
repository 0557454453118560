package transport

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/txco/txco/channel/internal/pool"
	"github.com/txco/txco/channel/internal/wire"
)

const (
	smallMessageBytes = 2 << 10
	// usualMessageBytes is enough room for a tcp/data at the default frame limit.
	usualMessageBytes = 320 << 10
)

// Memory is told of messages that are longer than usual.
type Memory interface {
	TryGrow(n int) bool
	Shrink(n int)
}

var errNoRoom = errors.New("there is no memory for so long a message")

// statusDismissed is the close code, from the range for private use, of a Dismissal.
const statusDismissed = 4000

// maxCloseReason is what a close frame has room for.
const maxCloseReason = 123

// Dismissal reports that the peer has closed the WebSocket for good.
type Dismissal struct{ Reason string }

func (d *Dismissal) Error() string { return d.Reason }

// WebSocket is a Transport. An idle one has no goroutine and no large buffer.
type WebSocket struct {
	// Fixed.
	conn    *websocket.Conn
	socket  *socket
	memory  Memory // may be nil
	binary  bool
	closing context.Context
	stop    context.CancelFunc

	// The reader's.
	message *pool.Buffer
	held    int // of memory, for it
	expect  int // the room to start the next one with

	mu         sync.Mutex
	dismissal  string
	pinger     *time.Timer
	background sync.WaitGroup
}

func newWebSocket(conn *websocket.Conn, s *socket, keepalive time.Duration, memory Memory) *WebSocket {
	conn.SetReadLimit(wire.MaxMessageBytes)
	w := &WebSocket{conn: conn, socket: s, memory: memory, binary: conn.Subprotocol() == wire.Subprotocol}
	w.closing, w.stop = context.WithCancel(context.Background())
	// The library writes pings and pongs by itself. If their flush fails, the reader finds out too.
	s.gather(keepalive, func() { w.inBackground(func() { _ = s.flush() }) })
	every := keepalive / 3
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pinger = time.AfterFunc(every, func() { w.inBackground(func() { w.ping(every) }) })
	return w
}

// inBackground starts work that Close waits for, unless it is too late for that.
func (w *WebSocket) inBackground(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing.Err() == nil {
		w.background.Go(work)
	}
}

// ping gives the peer something to hear, and to answer. A late pong is no
// verdict: it may be queued behind data, and the monitor counts that too.
func (w *WebSocket) ping(every time.Duration) {
	w.pinger.Reset(every)
	ctx, cancel := context.WithTimeout(w.closing, every)
	defer cancel()
	_ = w.conn.Ping(ctx)
}

// Binary implements Transport.
func (w *WebSocket) Binary() bool { return w.binary }

// Read implements Transport.
func (w *WebSocket) Read() ([]byte, error) {
	w.message.Release()
	w.message = nil
	w.hold(0)
	// The library would close the socket when a context ends; Abort does that.
	kind, r, err := w.conn.Reader(context.Background())
	if err == nil && kind != websocket.MessageText && !w.binary {
		return nil, w.refuse("AHP messages go in text frames")
	}
	if err == nil {
		err = w.readMessage(r)
	}
	switch {
	case err != nil:
		return nil, w.explain(err)
	case w.binary && wire.IsBinary(w.message.B) != (kind == websocket.MessageBinary):
		return nil, w.refuse("data alone goes in binary frames")
	}
	return w.message.B, nil
}

// readMessage starts with room for a message like the recent ones.
func (w *WebSocket) readMessage(r io.Reader) error {
	for room := max(w.expect, smallMessageBytes); ; room = 1 {
		w.message = w.message.Grow(room)
		b := w.message.B
		if !w.hold(len(b) - usualMessageBytes) {
			return errNoRoom
		}
		n, err := r.Read(b[len(b):cap(b)])
		w.message.B = b[:len(b)+n]
		if err == io.EOF {
			w.expect = min(max(len(w.message.B)+1, w.expect-w.expect/8), usualMessageBytes)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (w *WebSocket) refuse(problem string) error {
	// The library discards the rest of the frame first, with no time limit.
	defer time.AfterFunc(closeTimeout, w.Abort).Stop()
	_ = w.conn.Close(websocket.StatusUnsupportedData, problem)
	return errors.New(problem)
}

func (w *WebSocket) explain(err error) error {
	closed, _ := errors.AsType[websocket.CloseError](err)
	switch status := closed.Code; {
	case status == websocket.StatusNormalClosure || status == websocket.StatusGoingAway || status == websocket.StatusNoStatusRcvd:
		err = io.EOF
	case status == statusDismissed:
		err = &Dismissal{closed.Reason}
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	case errors.Is(err, websocket.ErrMessageTooBig):
		err = errTooLarge
	}
	return w.socket.monitor.explain(err)
}

// hold has the Memory count so many bytes for the message, and reports whether it has room.
func (w *WebSocket) hold(bytes int) bool {
	more := max(bytes, 0) - w.held
	switch {
	case w.memory == nil || more == 0:
		return true
	case more < 0:
		w.memory.Shrink(-more)
	case !w.memory.TryGrow(more):
		return false
	}
	w.held += more
	return true
}

// Write implements Transport.
func (w *WebSocket) Write(message []byte) error {
	kind := websocket.MessageText
	if wire.IsBinary(message) {
		kind = websocket.MessageBinary
	}
	w.socket.expect(len(message))
	return w.socket.monitor.explain(w.conn.Write(context.Background(), kind, message))
}

// Flush implements Transport.
func (w *WebSocket) Flush() error { return w.socket.monitor.explain(w.socket.flush()) }

// Dismiss has Close give the peer a Dismissal. The reason is ASCII.
func (w *WebSocket) Dismiss(reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dismissal = reason[:min(len(reason), maxCloseReason)]
}

// Close implements Transport.
func (w *WebSocket) Close() {
	w.mu.Lock()
	status, reason := websocket.StatusNormalClosure, w.dismissal
	w.mu.Unlock()
	if reason != "" {
		status = statusDismissed
	}
	_ = w.conn.Close(status, reason)
	w.socket.Close()

	w.mu.Lock()
	w.stop()
	w.mu.Unlock()
	w.background.Wait()
	w.pinger.Stop()
	w.socket.monitor.stop()
}

// Abort implements Transport.
func (w *WebSocket) Abort() { bare(w.socket.Conn).Close() }
