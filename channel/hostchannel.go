package channel

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/txco/txco/channel/hostname"

	"go.uber.org/zap"

	"github.com/txco/txco/channel/internal/mux"
	"github.com/txco/txco/channel/internal/policy"
	"github.com/txco/txco/channel/internal/wire"
)

const maxURIBytes = 8 << 10

// The ways for a channel to end that only a host knows of.
const (
	reasonDenied       mux.Reason = "denied"
	reasonUnreachable  mux.Reason = "unreachable"
	reasonUnclaimed    mux.Reason = "subscribe_timeout"
	reasonShutdown     mux.Reason = "shutdown"
	reasonRevoked      mux.Reason = "revoked"
	reasonChannelLimit mux.Reason = "limit"
)

// hostChannel is a channel and its destination.
type hostChannel struct {
	stream    *mux.Stream
	uri, host string
	port      uint16
	created   time.Time
	closed    func(reason string) // tells the observer
	orderly   bool                // whether it ended well, even if with a reset
	// unclaimed is set once the destination has answered, and runs until subscribe.
	unclaimed atomic.Pointer[time.Timer]
}

const maxHostBytes = 254

func parseCreate(m *wire.Message) (*hostChannel, *wire.Error) {
	host := m.Params.Get("host").Text()
	port, whole := m.Params.Get("port").Int()
	switch {
	case !isTCP(m.Channel) || len(m.Channel) > maxURIBytes:
		return nil, wire.Errorf(wire.InvalidParams, "channel must be an %s URI of %d bytes at most", wire.TCPScheme, maxURIBytes)
	case len(host) > maxHostBytes || !hostname.Valid(host):
		return nil, wire.Errorf(wire.InvalidParams, "host must be a DNS name or an IP address, with no scheme, port or brackets")
	case !whole || port < 1 || port > 65535:
		return nil, wire.Errorf(wire.InvalidParams, "port must be a whole number from 1 to 65535")
	}
	return &hostChannel{uri: m.Channel, host: strings.Clone(host), port: uint16(port), created: time.Now()}, nil
}

// create starts a channel's worker, which answers the request once it has dialed.
func (s *session) create(m *wire.Message) *wire.Error {
	c, err := parseCreate(m)
	if err != nil {
		return err
	}
	c.stream = s.link.Open(c.uri)
	if c.stream == nil {
		return wire.Errorf(wire.AlreadyExists, "this channel's URI is in use")
	}
	c.closed = s.host.options.Observer.Opened(c.bytes)
	if c.stream.Starved() {
		c.stream.Drop(&mux.Ending{Reason: reasonChannelLimit}, nil)
		s.logClosed(c)
		return wire.Errorf(wire.OpenFailed, "the host has no memory for another channel; try again when some have closed")
	}
	if most := s.host.options.Limits.MaxChannels; !s.admit(c, most) {
		c.stream.Drop(&mux.Ending{Reason: reasonChannelLimit}, nil)
		s.logClosed(c)
		return wire.Errorf(wire.OpenFailed, "the host's limit of %d channels for each client is reached", most)
	}
	id := m.ID
	s.workers.Go(func() { s.serveChannel(c, id) })
	return nil
}

// admit counts a channel in, if there is room. A client may open one as soon as
// it has seen another end, so those that have ended take no room, even if their
// workers have yet to notice.
func (s *session) admit(c *hostChannel, most int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := len(s.channels)
	if open >= most && open < 2*most+64 {
		for stream := range s.channels {
			if stream.Ended().Err() != nil {
				open--
			}
		}
	}
	if open < most {
		s.channels[c.stream] = c
	}
	return open < most
}

func (s *session) serveChannel(c *hostChannel, id wire.ID) {
	defer func() {
		s.mu.Lock()
		delete(s.channels, c.stream)
		s.mu.Unlock()
		s.logClosed(c)
	}()
	conn := s.dial(c, id)
	if conn == nil {
		return
	}
	timer := time.AfterFunc(s.host.options.Limits.SubscribeTimeout, func() { c.stream.Reset(&mux.Ending{Reason: reasonUnclaimed}) })
	defer timer.Stop()
	c.unclaimed.Store(timer)
	s.link.Send(id.Result(nil))
	// Join reads nothing until the subscription opens a window.
	c.orderly = c.stream.Join(conn) == nil
}

// dial connects to the destination, or else ends the channel and answers the request.
func (s *session) dial(c *hostChannel, id wire.ID) net.Conn {
	ctx, cancel := context.WithTimeout(c.stream.Ended(), s.host.options.Limits.ConnectTimeout)
	defer cancel()
	conn, err := s.connect(ctx, c.host, c.port)
	if err == nil {
		return conn
	}
	// The system's own words are for the log: they describe the host's network.
	reason, answer := reasonUnreachable, wire.Errorf(wire.OpenFailed, "could not connect to %s", c.destination())
	if errors.Is(err, policy.ErrDenied) || errors.Is(err, ErrDenied) {
		reason, answer = reasonDenied, wire.Errorf(wire.PermissionDenied, "%s is not in the host's allow list", c.destination())
	}
	if unavailable, ok := errors.AsType[*UnavailableError](err); ok {
		answer = wire.Errorf(wire.OpenFailed, "not available for now: %s", unavailable.Reason)
		if unavailable.RateLimited {
			reason = reasonChannelLimit
		}
	}
	c.stream.Drop(&mux.Ending{Reason: reason, Cause: err}, id.Failure(answer))
	return nil
}

func (c *hostChannel) destination() string {
	return net.JoinHostPort(c.host, strconv.Itoa(int(c.port)))
}

func (c *hostChannel) bytes() (in, out int64) {
	_, in, out = c.stream.Summary()
	return in, out
}

func (s *session) logClosed(c *hostChannel) {
	ending, received, sent := c.stream.Summary()
	switch {
	case c.orderly:
		ending = &mux.Ending{Reason: mux.Finished}
	case errors.Is(ending.Cause, errRevoked): // the link has ended it, as disconnected
		ending = &mux.Ending{Reason: reasonRevoked}
	}
	c.closed(string(ending.Reason))
	s.logger.Info("channel closed",
		zap.String("channel", c.uri),
		zap.String("destination", c.destination()),
		zap.String("reason", string(ending.Reason)),
		zap.Int64("bytes_in", received),
		zap.Int64("bytes_out", sent),
		zap.Int64("duration_ms", time.Since(c.created).Milliseconds()),
		zap.Error(ending.Cause))
}

func (s *session) subscribe(m *wire.Message) *wire.Error {
	if m.Channel == "" {
		return wire.Errorf(wire.InvalidParams, "subscribe needs a channel")
	}
	if m.Channel == wire.Root {
		s.link.Send(m.ID.Result(struct {
			Snapshot snapshot `json:"snapshot"`
		}{rootSnapshot}))
		return nil
	}
	stream := s.link.Stream(m.Channel)
	s.mu.Lock()
	c := s.channels[stream]
	s.mu.Unlock()
	if c == nil || c.unclaimed.Load() == nil {
		return wire.Errorf(wire.NotFound, "this connection has no such channel open")
	}
	offer, ok := m.Params.Get("flowControl").Get("receive").Limits()
	if !ok {
		return wire.Errorf(wire.InvalidParams, "a TCP channel needs flowControl.receive, with a positive windowBytes and a maximumFrameBytes of %d or more", wire.MinFrameBytes)
	}
	type flowControl struct {
		ClientReceive wire.Limits `json:"clientReceive"`
		HostReceive   wire.Limits `json:"hostReceive"`
	}
	limits := s.host.options.Limits
	flow := flowControl{wire.Limits{Window: min(offer.Window, limits.WindowBytes), Frame: min(offer.Frame, limits.MaxFrameBytes)}, stream.Offer()}
	if !stream.Fits(min(flow.ClientReceive.Frame, flow.HostReceive.Frame)) {
		return wire.Errorf(wire.InvalidParams, "this channel's URI leaves no room for data within the frame limit")
	}
	c.unclaimed.Load().Stop()
	stream.Start(flow.ClientReceive, flow.HostReceive, m.ID.Result(struct {
		FlowControl flowControl `json:"flowControl"`
	}{flow}))
	return nil
}
