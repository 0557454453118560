// Package channel owns the TCP channels of the Agent Host Protocol (AHP): TCP
// connections carried, each with its own flow control, over one WebSocket or
// byte stream.
//
// A Host opens connections on its own network for its clients. A Client asks a
// host for them, and hands each out as a net.Conn. Both work with other vendors'
// peers. The package depends on nothing else in txco.
package channel

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/txco/txco/channel/internal/mux"
	"github.com/txco/txco/channel/internal/wire"
)

// Limits bound one AHP connection, at either end. A zero field takes its value
// from DefaultLimits.
type Limits struct {
	// MaxChannels bounds the channels that are open at once.
	MaxChannels int
	// WindowBytes bounds what is in flight in one direction of a channel, and
	// MaxFrameBytes one message. Both count as the protocol does, about 8 bytes
	// for every 3 of payload.
	WindowBytes, MaxFrameBytes int64
	// MaxBufferBytes bounds the memory that all the channels hold. Each one's
	// window is set aside from it, so that a crowd of channels get smaller ones.
	// The message being read (16 MiB at most) and unsent answers come on top.
	MaxBufferBytes int64

	// ConnectTimeout bounds a handshake and a host's dial, and how long a client
	// waits to have a connection.
	ConnectTimeout time.Duration
	// SubscribeTimeout is how long a host keeps a channel that is not subscribed to.
	SubscribeTimeout time.Duration
	// LingerTimeout is how long a finished channel has to deliver its last data.
	LingerTimeout time.Duration
	// Keepalive is how long a silent peer is believed to be alive.
	Keepalive time.Duration
}

// DefaultLimits returns the limits that apply unless others are set.
func DefaultLimits() Limits {
	return Limits{
		MaxChannels: 1024,
		WindowBytes: 16 << 20, MaxFrameBytes: 512 << 10, MaxBufferBytes: 512 << 20,
		ConnectTimeout: 10 * time.Second, SubscribeTimeout: 10 * time.Second, LingerTimeout: 10 * time.Second,
		Keepalive: 15 * time.Second,
	}
}

// minChannelBytes is the least buffer that one channel can work with.
const minChannelBytes = 4 << 10

// complete fills in the defaults and checks the result.
func (l Limits) complete() (Limits, error) {
	d := DefaultLimits()
	l = Limits{
		cmp.Or(l.MaxChannels, d.MaxChannels),
		cmp.Or(l.WindowBytes, d.WindowBytes), cmp.Or(l.MaxFrameBytes, d.MaxFrameBytes), cmp.Or(l.MaxBufferBytes, d.MaxBufferBytes),
		cmp.Or(l.ConnectTimeout, d.ConnectTimeout), cmp.Or(l.SubscribeTimeout, d.SubscribeTimeout), cmp.Or(l.LingerTimeout, d.LingerTimeout),
		cmp.Or(l.Keepalive, d.Keepalive),
	}
	switch {
	case l.MaxChannels < 0 || l.WindowBytes < 0 || l.WindowBytes > 1<<40:
		return l, errors.New("the channel limit and the window must be positive, and the window 1 TiB at most")
	case l.MaxFrameBytes < wire.MinFrameBytes || l.MaxFrameBytes > wire.MaxMessageBytes:
		return l, fmt.Errorf("the frame limit must be from %d to %d bytes", wire.MinFrameBytes, wire.MaxMessageBytes)
	case l.MaxBufferBytes < minChannelBytes:
		return l, fmt.Errorf("the buffer limit must be %d bytes or more", minChannelBytes)
	case min(l.ConnectTimeout, l.SubscribeTimeout, l.LingerTimeout, l.Keepalive) < time.Millisecond:
		return l, errors.New("a timeout must be 1ms or more")
	}
	l.MaxChannels = int(min(int64(l.MaxChannels), l.MaxBufferBytes/minChannelBytes))
	return l, nil
}

func (l Limits) link(client bool, memory Memory, handle func(*wire.Message)) mux.Options {
	return mux.Options{
		Client: client, Memory: memory, Handle: handle,
		Limits:    wire.Limits{Window: l.WindowBytes, Frame: l.MaxFrameBytes},
		MaxBuffer: l.MaxBufferBytes, MaxStreams: l.MaxChannels, Linger: l.LingerTimeout,
	}
}

// implementation is what each end tells the other of itself.
type implementation struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
}
