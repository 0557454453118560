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

// usualMessageBytes is enough room for a tcp/data at the default frame limit.
const usualMessageBytes = 320 << 10

// Memory is told of messages that are longer than usual.
type Memory interface {
	TryGrow(n int) bool
	Shrink(n int)
}

var errNoRoom = errors.New("there is no memory for so long a message")

type webSocket struct {
	conn   *websocket.Conn
	socket *socket
	memory Memory // may be nil

	// The reader's.
	message *pool.Buffer
	held    int // of memory, for it

	stop       context.CancelFunc
	background sync.WaitGroup
}

func newWebSocket(conn *websocket.Conn, s *socket, keepalive time.Duration) *webSocket {
	conn.SetReadLimit(wire.MaxMessageBytes)
	s.gather(keepalive)
	ctx, stop := context.WithCancel(context.Background())
	w := &webSocket{conn: conn, socket: s, stop: stop}
	w.background.Go(func() { w.flushStrays(ctx) })
	w.background.Go(func() { w.ping(ctx, keepalive/3) })
	return w
}

// flushStrays sends the frames that the library writes by itself.
func (w *webSocket) flushStrays(ctx context.Context) {
	for {
		select {
		case <-w.socket.stray:
			_ = w.socket.flush() // the reader finds out too
		case <-ctx.Done():
			return
		}
	}
}

// ping gives the peer something to hear, and to answer. A late pong is no
// verdict: it may be queued behind data, and the vigil counts that too.
func (w *webSocket) ping(ctx context.Context, every time.Duration) {
	tick := time.NewTicker(every)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			wait, cancel := context.WithTimeout(ctx, every)
			_ = w.conn.Ping(wait)
			cancel()
		case <-ctx.Done():
			return
		}
	}
}

func (w *webSocket) Read() ([]byte, error) {
	w.message.Release()
	w.message = nil
	w.hold(0)
	// The library would close the socket when a context ends; Abort does that.
	kind, r, err := w.conn.Reader(context.Background())
	if err == nil && kind != websocket.MessageText {
		const problem = "AHP messages go in text frames"
		// The library discards the rest of the frame first, with no time limit.
		defer time.AfterFunc(lastWords, w.Abort).Stop()
		_ = w.conn.Close(websocket.StatusUnsupportedData, problem)
		return nil, errors.New(problem)
	}
	for room := usualMessageBytes; err == nil; room = 1 {
		w.message = w.message.Grow(room)
		b := w.message.B
		if !w.hold(len(b) - usualMessageBytes) {
			return nil, errNoRoom
		}
		var n int
		n, err = r.Read(b[len(b):cap(b)])
		if w.message.B = b[:len(b)+n]; err == io.EOF { //nolint:errorlint // the message's end is never wrapped
			return w.message.B, nil
		}
	}
	switch status := websocket.CloseStatus(err); {
	case status == websocket.StatusNormalClosure || status == websocket.StatusGoingAway || status == websocket.StatusNoStatusRcvd:
		err = io.EOF
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	case errors.Is(err, websocket.ErrMessageTooBig):
		err = errTooLarge
	}
	return nil, w.socket.vigil.explain(err)
}

// hold has the Memory count so many bytes for the message, and reports whether it has room.
func (w *webSocket) hold(bytes int) bool {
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

func (w *webSocket) Write(message []byte) error {
	w.socket.expect(len(message))
	return w.socket.vigil.explain(w.conn.Write(context.Background(), websocket.MessageText, message))
}

func (w *webSocket) Flush() error { return w.socket.vigil.explain(w.socket.flush()) }

func (w *webSocket) Close() {
	_ = w.conn.Close(websocket.StatusNormalClosure, "")
	w.socket.Close()
	w.stop()
	w.background.Wait()
	w.socket.vigil.stop()
}

func (w *webSocket) Abort() { w.socket.Conn.Close() }
