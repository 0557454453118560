// Package transport owns the ways that AHP messages travel: as WebSocket text
// frames, or as lines of a byte stream.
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

// vigil closes a stream that has been silent for too long. Any byte counts, so a
// slow link that is busy with one large message is not taken for dead.
type vigil struct {
	stream  io.ReadCloser
	limit   time.Duration
	timer   *time.Timer
	expired atomic.Bool
}

// watch starts a vigil. A limit of 0 never expires.
func watch(stream io.ReadCloser, limit time.Duration) *vigil {
	v := &vigil{stream: stream, limit: limit}
	if limit > 0 {
		v.timer = time.AfterFunc(limit, func() {
			v.expired.Store(true)
			stream.Close()
		})
	}
	return v
}

func (v *vigil) Read(p []byte) (int, error) {
	n, err := v.stream.Read(p)
	if n > 0 {
		v.alive()
	}
	return n, err
}

func (v *vigil) alive() {
	if v.timer != nil {
		v.timer.Reset(v.limit)
	}
}

func (v *vigil) stop() {
	if v.timer != nil {
		v.timer.Stop()
	}
}

// explain returns ErrSilent in place of an error that the vigil caused.
func (v *vigil) explain(err error) error {
	if err != nil && v.expired.Load() {
		return ErrSilent
	}
	return err
}
