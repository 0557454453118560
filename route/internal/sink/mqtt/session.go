package mqtt

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"time"

	"github.com/txco/txco/route/internal/sink"
)

const (
	keepAlive = time.Minute
	// maxWindow is small enough for its acknowledgements to wait in the socket while messages are written.
	maxWindow = 1000
	// goodbyeTimeout bounds the writing of a DISCONNECT.
	goodbyeTimeout = 100 * time.Millisecond
)

// errLost marks the failure of a connection, as opposed to an answer from the broker.
var errLost = errors.New("the connection to the broker ended")

// session is one connection to a broker. After any failure it must be closed.
type session struct {
	// Fixed once it has started.
	conn      net.Conn
	version   version
	limits    limits
	stopPings context.CancelFunc
	pinger    sync.WaitGroup

	mu sync.Mutex // held for each exchange
	r  *bufio.Reader
	w  *bufio.Writer
}

// startSession sends a CONNECT and awaits its answer. It takes over conn, even if it fails.
func startSession(ctx context.Context, conn net.Conn, v version, hello []byte) (*session, error) {
	s := &session{
		conn: conn, version: v, r: bufio.NewReader(conn), w: bufio.NewWriter(conn),
		limits: limits{window: maxWindow, packetSize: math.MaxUint32, keepAlive: keepAlive},
	}
	if err := s.exchange(ctx, func() error { return s.greet(hello) }); err != nil {
		return nil, err
	}
	pinging, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stopPings = stop
	s.pinger.Go(func() { s.ping(pinging) })
	return s, nil
}

func (s *session) close() {
	s.stopPings()
	s.pinger.Wait()
	_ = s.conn.SetWriteDeadline(time.Now().Add(goodbyeTimeout))
	_, _ = s.conn.Write([]byte{disconnect, 0})
	_ = s.conn.Close()
}

// exchange gives the connection to talk, and closes it if that fails or ctx ends first.
func (s *session) exchange(ctx context.Context, talk func() error) error {
	defer context.AfterFunc(ctx, func() { _ = s.conn.Close() })()
	s.mu.Lock()
	defer s.mu.Unlock()
	err := talk()
	if err == nil {
		return nil
	}
	_ = s.conn.Close()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// await sends what has been written, unless an answer is at hand, and returns the next packet, which must be of a kind.
func (s *session) await(kind byte) (packet, error) {
	if s.r.Buffered() == 0 {
		_ = s.w.Flush() // If the broker has hung up, the read fails too, or finds out why.
	}
	p, err := readPacket(s.r)
	switch {
	case errors.Is(err, errProtocol):
		return p, err
	case err != nil:
		return p, fmt.Errorf("%w (%w)", errLost, err)
	case p.kind == disconnect:
		return p, fmt.Errorf("%w: %w", errLost, p.reasonAt(0))
	case p.kind != kind || kind != pingresp && len(p.body) < 2:
		return p, errProtocol
	}
	return p, nil
}

func (s *session) greet(hello []byte) error {
	_, _ = s.w.Write(hello)
	p, err := s.await(connack)
	switch {
	case errors.Is(err, errLost):
		return fmt.Errorf("%w; check the URL's port, and whether it needs mqtts:// or secrets.client_cert", err)
	case err != nil:
		return err
	case p.reasonAt(1) != 0:
		return fmt.Errorf("the broker refused the connection: %w", p.reasonAt(1))
	case s.version == version5 && len(p.body) > 2:
		return s.limits.narrow(p.body[2:])
	}
	return nil
}

// ping keeps an idle connection open, until ctx ends or the broker fails to answer.
func (s *session) ping(ctx context.Context) {
	interval := s.limits.keepAlive / 2
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		err := s.exchange(ctx, func() error {
			defer time.AfterFunc(interval, func() { _ = s.conn.Close() }).Stop()
			_, _ = s.w.Write([]byte{pingreq, 0})
			_, err := s.await(pingresp)
			return err
		})
		if err != nil {
			return
		}
	}
}

// publish sends messages in order, as many at a time as the broker allows, and succeeds once it has accepted each.
func (s *session) publish(messages []message) error {
	var header []byte
	for _, m := range messages {
		header = s.version.appendPublishHeader(header[:0], m, 0)
		if size := len(header) + len(m.payload); uint32(size) > s.limits.packetSize {
			return sink.Refuse("the message takes %d bytes, and the broker allows %d; raise its maximum packet size", size, s.limits.packetSize)
		}
	}
	topics := map[uint16]string{} // of the messages that await acknowledgement, by packet id
	for sent := 0; sent < len(messages) || len(topics) > 0; {
		if sent == len(messages) || len(topics) == s.limits.window {
			if err := s.awaitAck(topics); err != nil {
				return err
			}
			continue
		}
		m, id := messages[sent], uint16(sent%math.MaxUint16+1)
		header = s.version.appendPublishHeader(header[:0], m, id)
		_, _ = s.w.Write(header)
		_, _ = s.w.Write(m.payload)
		topics[id] = m.topic
		sent++
	}
	return nil
}

// awaitAck removes from topics the next message that the broker accepts.
func (s *session) awaitAck(topics map[uint16]string) error {
	p, err := s.await(puback)
	if err != nil {
		return err
	}
	id := binary.BigEndian.Uint16(p.body)
	topic, awaited := topics[id]
	if !awaited {
		return errProtocol
	}
	if r := p.reasonAt(2); r.failed() {
		return fmt.Errorf("the broker refused a message to %.200q: %w", topic, r)
	}
	delete(topics, id)
	return nil
}
