package listener

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/txco/txco/channel/ending"
)

// A relay waits for input with a small buffer. When that fills it moves data in
// bulk, which takes a large buffer or a pipe, until the next moment to count it.
const (
	idleRelayBytes = 2 << 10
	// copiedBytes is how much of a bulk is copied before any is spliced. A splice
	// hides the bytes, and those that end a session tell whether it ended well.
	copiedBytes = 256 << 10
	bulkBytes   = 4 << 20
	maxBulkTime = time.Second
)

var (
	errBroken = errors.New("the relay broke")
	errYield  = errors.New("the flow's read was cut short, and nothing is lost")
)

// side is one of a relay's two connections.
type side struct {
	net.Conn
	ending.Side
	goodbye *ending.Goodbye // which both sides share
}

func (s *side) Write(p []byte) (int, error) {
	s.goodbye.Carrying(p)
	n, err := s.Conn.Write(p)
	if err != nil {
		s.goodbye.Lost(len(p) - n)
	}
	return n, err
}

// sentCloseNotify reports whether s is a client that has ended its input with TLS's closing
// alert. That input is complete, and the client need not stay for the alert in return.
func (s *side) sentCloseNotify() bool {
	near, ok := s.Conn.(*stream)
	return ok && near.sentCloseNotify()
}

// relayCounts are the bytes from the client and to it.
type relayCounts struct{ in, out int64 }

// flow is one direction of a relay.
type flow struct {
	from, to *side
	// move moves up to bulkBytes, and fewer only at the end or with an error.
	move     func() (int64, error)
	bulkTime time.Duration
	yields   bool // whether a deadline on its read ends run with errYield
}

func newFlow(from, to *side, bulkTime time.Duration) flow {
	return flow{from: from, to: to, move: func() (int64, error) { return copyBulk(to, from) }, bulkTime: bulkTime}
}

// relay is RoutedConn.Relay.
func (c *conn) relay(ctx context.Context, far net.Conn) (in, out int64, _ error) {
	return c.relayFrom(ctx, far, 0, 0)
}

// relayFrom goes on with a relay that has carried so many bytes.
func (c *conn) relayFrom(ctx context.Context, far net.Conn, in, out int64) (_, _ int64, _ error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	inward, outward := c.flows(far)
	sides := []*side{inward.from, inward.to}
	for _, s := range sides {
		ending.ResetOnClose(s.Socket, true)
		_ = s.SetDeadline(time.Time{}) // a write that timed out would be taken for the end of a bulk
	}
	counts := &relayCounts{in, out}
	m := c.newMovable(far, counts)
	aborted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(aborted)
		if m.keep() {
			c.stream.reset()
			ending.Abort(far)
		}
	})
	c.resident.relay.Store(m)
	carry := func(f flow, total *int64) {
		if err := m.run(f, total); err != nil {
			fail(fmt.Errorf("%w: %w", errBroken, err))
		}
	}
	var other sync.WaitGroup
	other.Go(func() { carry(inward, &counts.in) })
	carry(outward, &counts.out)
	other.Wait()
	in, out = counts.in, counts.out
	if c.stream.gone.Load() {
		return in, out, errMoved
	}
	if !stop() {
		<-aborted
		return in, out, c.relayFailure(context.Cause(ctx), inward.from.goodbye)
	}
	for _, s := range sides {
		ending.ResetOnClose(s.Socket, false)
	}
	return in, out, far.Close()
}

// relayFailure returns the error of a relay that was reset for cause. It is nil if the
// reset only followed the end of a TLS session between the two sides.
func (c *conn) relayFailure(cause error, goodbye *ending.Goodbye) error {
	goodbye.Lost(c.stream.countUnread())
	if !errors.Is(cause, errBroken) || !goodbye.Said() {
		return cause
	}
	c.stream.unread.Store(0) // it was the client's alert
	_ = c.stream.readFailed(io.EOF)
	return nil
}

func (c *conn) flows(far net.Conn) (inward, outward flow) {
	near, bulkTime := &c.stream, maxBulkTime
	if idle := c.listener.streamIdle(); idle > 0 {
		bulkTime = min(bulkTime, idle/4)
	}
	farSocket, _ := far.(*net.TCPConn)
	nearSocket, _ := near.socket.(*net.TCPConn)
	goodbye := new(ending.Goodbye)
	client := &side{near, ending.Side{Socket: near.socket}, goodbye}
	destination := &side{far, ending.Side{Socket: far}, goodbye}
	inward, outward = newFlow(client, destination, bulkTime), newFlow(destination, client, bulkTime)

	// Between plain sockets the kernel splices, out of the stream's sight. What the
	// head has read ahead is less than copiedBytes, and so has gone by then.
	if farSocket != nil && nearSocket != nil && c.listener.tls == nil {
		inward.move = func() (int64, error) {
			n, err := copyBulk(far, nearSocket)
			near.count(n, 0)
			return n, err
		}
		outward.move = func() (int64, error) {
			n, err := copyBulk(nearSocket, far)
			near.count(0, n)
			return n, err
		}
	}
	return inward, outward
}

func copyBulk(to, from net.Conn) (int64, error) { return io.Copy(to, io.LimitReader(from, bulkBytes)) }

// bulk moves data until the input ends or fails, or its deadline passes.
func (f flow) bulk() (total int64, err error) {
	total, err = io.Copy(f.to, io.LimitReader(f.from, copiedBytes))
	for more := total == copiedBytes; more && err == nil; {
		var moved int64
		moved, err = f.move()
		total += moved
		more = moved == bulkBytes
	}
	return total, err
}

// run copies until the input ends, and passes that on as a half-close.
func (f flow) run() (total int64, _ error) {
	buffer := make([]byte, idleRelayBytes)
	for {
		n, readErr := f.from.Read(buffer)
		if n > 0 {
			if _, err := f.to.Write(buffer[:n]); err != nil {
				return total, err
			}
		}
		total += int64(n)
		switch {
		case errors.Is(readErr, io.EOF):
			return total, f.finish()
		case f.yields && errors.Is(readErr, os.ErrDeadlineExceeded):
			return total, errYield
		case readErr != nil:
			return total, readErr
		}
		if n < len(buffer) {
			continue
		}

		_ = f.from.SetReadDeadline(time.Now().Add(f.bulkTime)) // on a closed socket, the read will say so
		moved, err := f.bulk()
		total += moved
		// Our own deadline costs no data, but one on the write would.
		if err != nil && (!errors.Is(err, os.ErrDeadlineExceeded) || f.interrupted()) {
			return total, err
		}
		if err != nil && f.yields {
			return total, errYield
		}
		_ = f.from.SetReadDeadline(time.Time{})
	}
}

// finish passes on the end of the input, if that is what it was.
func (f flow) finish() error {
	if _, err := f.from.Judge(); err != nil && !f.from.sentCloseNotify() { // anything but a socket is a channel, whose reads tell
		return err
	}
	half, ok := f.to.Conn.(interface{ CloseWrite() error })
	if !ok {
		return fmt.Errorf("a %T cannot be half-closed", f.to.Conn)
	}
	// TLS's closing alert is one more write, and so may be the one that is told of a reset.
	if near, ok := f.to.Conn.(*stream); !ok || near.endTLS() == nil {
		f.to.Shutting()
	}
	if err := half.CloseWrite(); err != nil && !f.to.sentCloseNotify() {
		return err
	}
	return nil
}

// interrupted reports whether the head has set deadlines of its own.
func (f flow) interrupted() bool {
	near, ok := f.to.Conn.(*stream)
	return ok && near.draining.Load()
}
