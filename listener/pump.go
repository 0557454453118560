package listener

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/channel/ending"
	"github.com/txco/txco/route/held"
)

const (
	pumpPoll = 10 * time.Millisecond
	// pumpPatience is how long the node has to read what a client sent before its connection broke.
	pumpPatience = time.Minute
)

// pump carries a connection's bytes through its TLS, whose keys cannot leave the process, to and
// from the Server that has the rest of it now. It passes on a reset as one.
func (c *conn) pump(near *net.TCPConn) {
	defer c.listener.server.roster.remove(c)
	c.stream.observer = nil
	c.stream.session.Store(nil)
	_ = c.stream.SetDeadline(time.Time{}) // on a closed socket, the next read will say so
	abort := func() {
		c.stream.reset()
		ending.Abort(near)
	}
	inward, outward := c.flows(near)
	var reading sync.WaitGroup
	var finished atomic.Bool // whether the node has said all
	reading.Go(func() {
		if _, err := inward.run(); err != nil && !finished.Load() {
			awaitSent(near)
			abort()
		}
	})
	defer reading.Wait()
	defer context.AfterFunc(c.listener.server.ctx, abort)()
	if err := c.pumpOut(outward); err != nil {
		abort()
		return
	}
	finished.Store(true)
	ending.ResetOnClose(c.stream.socket, false)
	ending.ResetOnClose(near, false)
	defer time.AfterFunc(lingerTimeout, func() { c.stream.stopReading(net.ErrClosed) }).Stop()
	_ = near.SetWriteDeadline(time.Now().Add(lingerTimeout))
	reading.Wait()
	_ = errors.Join(near.Close(), c.stream.socket.Close()) // nobody is left to tell
}

// awaitSent waits until a socket has sent what it holds, which a reset would drop.
func awaitSent(socket *net.TCPConn) {
	giveUp := time.Now().Add(pumpPatience)
	for unsent(socket) > 0 && time.Now().Before(giveUp) {
		time.Sleep(pumpPoll)
	}
}

// pumpOut passes on what the node says, and then its end. Each write has the time that the node's own
// would. A client that has left is no failure here, since what it sent before that has yet to be run.
func (c *conn) pumpOut(outward flow) error {
	replies := newReceiver(outward.from.Conn)
	for {
		data, err := replies.receive()
		_ = c.stream.SetWriteDeadline(deadline(c.listener.server.opts.RespTimeout)) // on a closed socket, the write will say so
		if errors.Is(err, io.EOF) {
			return outward.finish()
		} else if err != nil {
			return err
		}
		_, err = c.stream.Write(data)
		replies.release()
		if err != nil && !peerLeft(err) {
			return err
		}
	}
}

// pairs makes pairs of connected sockets. They are TCP on loopback, since a Unix socket has no reset,
// and a client may take an orderly close for an acknowledgement.
type pairs struct {
	taking sync.Mutex       // only take is called concurrently
	socket *net.TCPListener // nil until it is needed
	spare  [][2]*net.TCPConn
}

// add makes a spare one, and returns the end that is to go over.
func (p *pairs) add() (far *net.TCPConn, _ error) {
	pair, err := p.connect()
	if err != nil {
		return nil, err
	}
	p.spare = append(p.spare, pair)
	if held.Descriptors(pair[1]) == held.Critical {
		return nil, held.ErrNoDescriptors
	}
	return pair[1], nil
}

func (p *pairs) take() (near, far *net.TCPConn, err error) {
	p.taking.Lock()
	defer p.taking.Unlock()
	var pair [2]*net.TCPConn
	if last := len(p.spare) - 1; last >= 0 {
		pair, p.spare = p.spare[last], p.spare[:last]
	} else {
		pair, err = p.connect()
	}
	return pair[0], pair[1], err
}

func (p *pairs) connect() (pair [2]*net.TCPConn, err error) {
	if p.socket == nil {
		p.socket, err = net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback})
	}
	if err == nil {
		pair[0], err = net.DialTCP("tcp4", nil, p.socket.Addr().(*net.TCPAddr))
	}
	if err != nil {
		return pair, fmt.Errorf("make a pair of sockets on loopback: %w", err)
	}
	pair[1], err = acceptFrom(p.socket, pair[0].LocalAddr().String())
	if err != nil {
		return pair, errors.Join(err, pair[0].Close())
	}
	ending.ResetOnClose(pair[1], true) // as a client's own socket is, for which it stands
	return pair, nil
}

// acceptFrom closes other programs' connections until it has the one from an address.
func acceptFrom(port *net.TCPListener, address string) (*net.TCPConn, error) {
	for {
		socket, err := port.AcceptTCP()
		if err != nil || socket.RemoteAddr().String() == address {
			return socket, err
		}
		_ = socket.Close()
	}
}

func (p *pairs) close() {
	for _, pair := range p.spare {
		_ = errors.Join(pair[0].Close(), pair[1].Close()) // they have carried nothing
	}
	if p.socket != nil {
		_ = p.socket.Close()
	}
	p.socket, p.spare = nil, nil
}
