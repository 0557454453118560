package channel

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/txco/txco/channel/internal/mux"
	"github.com/txco/txco/channel/internal/transport"
	"github.com/txco/txco/channel/internal/wire"
)

// clientLink is a client's side of one AHP connection.
type clientLink struct {
	// Fixed.
	*mux.Link
	limits Limits
	id     string          // unique to the connection, and so are its channels' URIs
	ended  context.Context // is done once Run has returned
	// certificates are the host's, if a Client reached it over TLS.
	certificates []*x509.Certificate

	mu     sync.Mutex
	lastID int64
	calls  map[wire.ID]func(*wire.Message)
}

// openLink starts a link over t, and initializes it within ctx. If that fails, the link has ended.
func openLink(ctx context.Context, t transport.Transport, limits Limits, memory Memory, version string) (*clientLink, error) {
	ended, end := context.WithCancel(context.Background())
	l := &clientLink{limits: limits, id: rand.Text()[:12], ended: ended, calls: map[wire.ID]func(*wire.Message){}}
	l.Link = mux.NewLink(t, limits.link(true, memory, l.handle))
	go func() {
		defer end()
		_ = l.Run() // cause tells why it returned
	}()
	if err := l.initialize(ctx, version); err != nil {
		l.Close(err)
		<-ended.Done()
		return nil, err
	}
	return l, nil
}

// cause returns why the link is closing, or nil.
func (l *clientLink) cause() error {
	err := context.Cause(l.Closing())
	if errors.Is(err, io.EOF) {
		return errors.New("the host closed the connection")
	}
	return err
}

func (l *clientLink) handle(m *wire.Message) {
	switch {
	case m.Method == "":
		if answered := l.forget(m.ID); answered != nil {
			answered(m)
		}
	case m.ID == "": // an agent host tells of much that is not about TCP
	case m.Method == wire.Ping:
		l.Send(m.ID.Result(nil))
	default:
		l.Send(m.ID.Failure(wire.Errorf(wire.MethodNotFound, "this client only uses TCP channels")))
	}
}

func (l *clientLink) nextID() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	return l.lastID
}

func (l *clientLink) forget(id wire.ID) func(*wire.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	answered := l.calls[id]
	delete(l.calls, id)
	return answered
}

// call sends a request and waits for the answer. A result is given to accept on
// the reader, before any later message is acted on.
func (l *clientLink) call(ctx context.Context, method string, params any, accept func(wire.Value) error) error {
	n := l.nextID()
	id, outcome := wire.ID(strconv.FormatInt(n, 10)), make(chan error, 1)
	l.mu.Lock()
	l.calls[id] = func(m *wire.Message) {
		switch {
		case m.Error == nil:
			outcome <- accept(m.Result)
		case m.Error.Code == wire.MethodNotFound:
			outcome <- fmt.Errorf("%w: it has no method %s", ErrIncompatible, method)
		default:
			outcome <- m.Error
		}
	}
	l.mu.Unlock()
	defer func() { l.forget(id) }()
	l.Send(wire.Request(n, method, params))

	var err error
	select {
	case err = <-outcome:
		return err
	case <-ctx.Done():
		err = fmt.Errorf("the host did not answer %s: %w", method, ctx.Err())
	case <-l.Closing().Done():
		err = l.cause()
	}
	select {
	case err = <-outcome: // it came just before the end
	default:
	}
	return err
}

type channelParams struct {
	Channel string `json:"channel"`
}

func (l *clientLink) initialize(ctx context.Context, version string) error {
	params := struct {
		channelParams
		ProtocolVersions []string       `json:"protocolVersions"`
		ClientID         string         `json:"clientId"`
		ClientInfo       implementation `json:"clientInfo"`
	}{channelParams{wire.Root}, protocolVersions, "txco-" + l.id, implementation{"txco", version}}
	err := l.call(ctx, wire.Initialize, params, func(result wire.Value) error {
		chosen := result.Get("protocolVersion").Text()
		if _, err := negotiate([]string{chosen}); err != nil {
			return fmt.Errorf("%w: it chose protocol version %.40q", ErrIncompatible, chosen)
		}
		if !result.Get("tcpConnections").Exists() {
			return fmt.Errorf("%w: it does not offer TCP connections", ErrIncompatible)
		}
		if isTxco(result.Get("serverInfo")) {
			l.PreferBinary()
		}
		return nil
	})
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == wire.UnsupportedVersion {
		return fmt.Errorf("%w: it speaks neither protocol version 1.0.0 nor 0.9.0: %w", ErrIncompatible, err)
	}
	return err
}

// attend returns when the link closes, and shuts it down when ctx ends. A byte
// stream has no pings of its own, so on one it sends the protocol's.
func (l *clientLink) attend(ctx context.Context, ping bool) (undelivered error) {
	var due <-chan time.Time
	if ping {
		tick := time.NewTicker(l.limits.Keepalive / 3)
		defer tick.Stop()
		due = tick.C
	}
	for {
		select {
		case <-due:
			l.Send(wire.Request(l.nextID(), wire.Ping, channelParams{wire.Root}))
		case <-ctx.Done():
			return l.leave()
		case <-l.Closing().Done():
			return nil
		}
	}
}

// leave closes the link, but not while data is on its way: the answer to a ping
// shows that all before it has arrived.
func (l *clientLink) leave() (undelivered error) {
	cause := errors.New("the client was closed")
	defer l.Close(cause)
	flightEnd, err := l.Drain(cause)
	ctx, cancel := context.WithDeadline(context.Background(), flightEnd)
	defer cancel()
	if err == nil && ctx.Err() == nil {
		err = l.call(ctx, wire.Ping, channelParams{wire.Root}, func(wire.Value) error { return nil })
	}
	if err != nil && !errors.Is(err, ErrIncompatible) { // a host that has no ping has still answered
		return fmt.Errorf("the last data may not have reached the host: %s", err.Error())
	}
	return nil
}

func (l *clientLink) dial(ctx context.Context, host string, port uint16) (*Conn, error) {
	uri := fmt.Sprintf("%s/%s-%d", wire.TCPScheme, l.id, l.nextID())
	destination := net.JoinHostPort(host, strconv.Itoa(int(port)))
	stream := l.admit(uri)
	if stream == nil {
		return nil, fmt.Errorf("%q: this client's limit of %d channels is reached", destination, l.limits.MaxChannels)
	}
	if stream.Starved() {
		stream.Drop(&mux.Ending{Reason: mux.Aborted}, nil)
		return nil, fmt.Errorf("%q: there is no memory for another channel; try again when some have closed", destination)
	}

	// The host has a timeout of its own, and its answer says more than ours would.
	ctx, cancel := context.WithTimeout(ctx, 2*l.limits.ConnectTimeout)
	defer cancel()
	err := l.call(ctx, wire.Create, struct {
		channelParams
		Host string `json:"host"`
		Port uint16 `json:"port"`
	}{channelParams{uri}, host, port}, func(wire.Value) error { return nil })
	if refusal := createRefusal(err); refusal != nil {
		stream.Drop(&mux.Ending{Reason: mux.PeerReset}, nil)
		return nil, refusal
	}
	if err == nil {
		err = l.subscribe(ctx, uri, stream)
	}
	if err != nil {
		stream.Reset(&mux.Ending{Reason: mux.Aborted})
		return nil, fmt.Errorf("%q: %w", destination, err)
	}
	return &Conn{stream, addr(uri), addr(destination)}, nil
}

// createRefusal returns a dial's error if err is the host's answer to createTcpConnection, or else nil.
func createRefusal(err error) error {
	switch answer, answered := errors.AsType[*wire.Error](err); {
	case errors.Is(err, ErrIncompatible):
		return err
	case !answered:
		return nil
	case answer.Code == wire.PermissionDenied:
		return fmt.Errorf("%w: %w", ErrDenied, err)
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

// admit opens a stream, or returns nil if that would pass the limit.
func (l *clientLink) admit(uri string) *mux.Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Live() >= l.limits.MaxChannels {
		return nil
	}
	return l.Open(uri)
}

func (l *clientLink) subscribe(ctx context.Context, uri string, stream *mux.Stream) error {
	type flowControl struct {
		Receive wire.Limits `json:"receive"`
	}
	offer := stream.Offer()
	return l.call(ctx, wire.Subscribe, struct {
		channelParams
		FlowControl flowControl `json:"flowControl"`
	}{channelParams{uri}, flowControl{offer}}, func(result wire.Value) error {
		flow := result.Get("flowControl")
		if !flow.Exists() {
			return fmt.Errorf("%w: it has no windowed delivery", ErrIncompatible)
		}
		receive, receiveOK := flow.Get("clientReceive").Limits()
		send, sendOK := flow.Get("hostReceive").Limits()
		if !receiveOK || !sendOK || receive.Window > offer.Window || receive.Frame > offer.Frame {
			return errors.New("the host did not grant windowed delivery within the limits offered")
		}
		send.Frame = min(send.Frame, l.limits.MaxFrameBytes)
		stream.Start(send, receive, nil)
		return nil
	})
}
