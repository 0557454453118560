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
	bulkBytes      = 4 << 20
	maxBulkTime    = time.Second
)

var errBroken = errors.New("the relay broke")

// side is one of a relay's two connections.
type side struct {
	net.Conn
	ending.Side
}

// flow is one direction of a relay.
type flow struct {
	from, to *side
	// bulk moves up to bulkBytes, and fewer only at the end or with an error.
	bulk     func() (int64, error)
	bulkTime time.Duration
}

// relay is RoutedConn.Relay.
func (c *conn) relay(ctx context.Context, far net.Conn) (in, out int64, _ error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	inward, outward := c.flows(far)
	sides := []*side{inward.from, inward.to}
	for _, s := range sides {
		ending.ResetOnClose(s.Socket, true)
		_ = s.SetDeadline(time.Time{}) // a write that timed out would be taken for the end of a bulk
	}
	aborted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(aborted)
		c.stream.reset()
		ending.Abort(far)
	})
	carry := func(f flow) int64 {
		n, err := f.run()
		if err != nil {
			fail(fmt.Errorf("%w: %w", errBroken, err))
		}
		return n
	}
	var other sync.WaitGroup
	other.Go(func() { in = carry(inward) })
	out = carry(outward)
	other.Wait()
	if !stop() {
		<-aborted
		return in, out, context.Cause(ctx)
	}
	for _, s := range sides {
		ending.ResetOnClose(s.Socket, false)
	}
	return in, out, far.Close()
}

func (c *conn) flows(far net.Conn) (inward, outward flow) {
	near, bulkTime := &c.stream, maxBulkTime
	if idle := c.listener.streamIdle(); idle > 0 {
		bulkTime = min(bulkTime, idle/4)
	}
	farSocket, _ := far.(*net.TCPConn)
	nearSocket, _ := near.socket.(*net.TCPConn)
	client, destination := &side{near, ending.Side{Socket: near.socket}}, &side{far, ending.Side{Socket: far}}
	inward = flow{client, destination, func() (int64, error) { return copyBulk(far, near) }, bulkTime}
	outward = flow{destination, client, func() (int64, error) { return copyBulk(near, far) }, bulkTime}

	// Between plain sockets the kernel splices, out of the stream's sight.
	if farSocket != nil && nearSocket != nil && c.listener.tls == nil {
		inward.bulk = func() (int64, error) {
			if len(near.replay) > 0 {
				return 0, nil
			}
			n, err := copyBulk(far, nearSocket)
			near.received(int(n))
			return n, err
		}
		outward.bulk = func() (int64, error) {
			n, err := copyBulk(nearSocket, far)
			near.sent(int(n))
			return n, err
		}
	}
	return inward, outward
}

func copyBulk(to, from net.Conn) (int64, error) { return io.Copy(to, io.LimitReader(from, bulkBytes)) }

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
		if errors.Is(readErr, io.EOF) {
			return total, f.finish()
		} else if readErr != nil {
			return total, readErr
		}
		if n < len(buffer) {
			continue
		}

		var err error
		_ = f.from.SetReadDeadline(time.Now().Add(f.bulkTime)) // on a closed socket, the read will say so
		for moved := int64(bulkBytes); moved == bulkBytes && err == nil; total += moved {
			moved, err = f.bulk()
		}
		// Our own deadline costs no data, but one on the write would.
		if err != nil && (!errors.Is(err, os.ErrDeadlineExceeded) || f.interrupted()) {
			return total, err
		}
		_ = f.from.SetReadDeadline(time.Time{})
	}
}

// finish passes on the end of the input, if that is what it was.
func (f flow) finish() error {
	if _, err := f.from.Judge(); err != nil { // anything but a socket is a channel, whose reads tell
		return err
	}
	half, ok := f.to.Conn.(interface{ CloseWrite() error })
	if !ok {
		return fmt.Errorf("a %T cannot be half-closed", f.to.Conn)
	}
	f.to.Shutting()
	return half.CloseWrite()
}

// interrupted reports whether the head has set deadlines of its own.
func (f flow) interrupted() bool {
	near, ok := f.to.Conn.(*stream)
	return ok && near.draining.Load()
}
