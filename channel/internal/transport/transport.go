// Package transport owns the ways that AHP messages travel: as WebSocket
// messages, or as lines of a byte stream.
package transport

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/txco/txco/channel/internal/wire"
)

// Transport carries whole messages. One goroutine may Read while another calls
// Write, Flush and Close, and any may Abort.
type Transport interface {
	// Read returns the next message, valid until the next Read. It returns io.EOF
	// if the peer closed in good order.
	Read() ([]byte, error)
	// Write takes a copy of a message, which may wait for Flush.
	Write(message []byte) error
	Flush() error
	// Binary reports whether both ends have agreed on wire.Subprotocol.
	Binary() bool
	// Close ends the transport in good order, which may wait for the peer until
	// Abort. It must be called in the end.
	Close()
	// Abort makes every call return.
	Abort()
}

var (
	// ErrSilent reports a peer that has given no sign of life.
	ErrSilent = errors.New("nothing heard from the other end within the keep-alive time")

	errTooLarge = fmt.Errorf("a message is over %d bytes", wire.MaxMessageBytes)
)

// monitor closes a stream that has been silent for too long. Any byte counts, so a
// slow link that is busy with one large message is not taken for dead.
type monitor struct {
	stream  io.ReadCloser
	limit   time.Duration
	timer   *time.Timer
	expired atomic.Bool
}

// watch starts a monitor. A limit of 0 never expires.
func watch(stream io.ReadCloser, limit time.Duration) *monitor {
	m := &monitor{stream: stream, limit: limit}
	if limit > 0 {
		m.timer = time.AfterFunc(limit, func() {
			m.expired.Store(true)
			stream.Close()
		})
	}
	return m
}

func (m *monitor) Read(p []byte) (int, error) {
	n, err := m.stream.Read(p)
	if n > 0 {
		m.alive()
	}
	return n, err
}

func (m *monitor) alive() {
	if m.timer != nil {
		m.timer.Reset(m.limit)
	}
}

func (m *monitor) stop() {
	if m.timer != nil {
		m.timer.Stop()
	}
}

// explain returns ErrSilent in place of an error that the monitor caused.
func (m *monitor) explain(err error) error {
	if err != nil && m.expired.Load() {
		return ErrSilent
	}
	return err
}
