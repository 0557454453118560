package channel

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/txco/txco/channel/internal/mux"
	"github.com/txco/txco/channel/internal/transport"
	"github.com/txco/txco/channel/internal/wire"
)

// Bounds on initialize and reconnect, whose answers repeat a part of them.
const (
	maxListed       = 4096    // versions or subscriptions
	maxOpeningBytes = 1 << 20 // as a window would count them
)

var errShutdown = errors.New("the host is shutting down")

// session is a host's side of one AHP connection.
type session struct {
	// Fixed.
	host    *Host
	link    *mux.Link
	logger  *zap.Logger
	connect func(ctx context.Context, host string, port uint16) (net.Conn, error)
	workers sync.WaitGroup // one for each channel

	// The reader's.
	initialized bool
	onRelink    func() // nil if the request is not taken, or has been

	mu       sync.Mutex
	channels map[*mux.Stream]*hostChannel // until each has let go of its destination
}

func (h *Host) serve(ctx context.Context, t transport.Transport, options ConnOptions) error {
	logger := options.Logger
	s := &session{host: h, logger: logger, connect: options.Dial, onRelink: options.onRelink, channels: map[*mux.Stream]*hostChannel{}}
	s.link = mux.NewLink(t, h.options.Limits.link(false, options.Memory, s.handle))
	defer context.AfterFunc(ctx, func() { s.end(context.Cause(ctx)) })()
	disconnected := h.options.Observer.Connected()
	logger.Info("client connected")
	err := s.link.Run()
	s.workers.Wait()
	disconnected()
	if errors.Is(err, io.EOF) || errors.Is(err, errShutdown) {
		err = nil
	}
	logger.Info("client disconnected", zap.Error(err))
	return err
}

// end closes the link, because the client's token has been removed or else for a
// shutdown. It also ends the channels that have left the link and are lingering.
func (s *session) end(cause error) {
	reason := reasonRevoked
	if !errors.Is(cause, errRevoked) {
		reason, cause = reasonShutdown, errShutdown
	}
	s.link.Close(cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	for stream := range s.channels {
		stream.Reset(&mux.Ending{Reason: reason})
	}
}

func (s *session) handle(m *wire.Message) {
	if m.ID == "" || m.Method == "" {
		return // a notification for no channel of ours, or a response to nothing
	}
	var err *wire.Error
	switch opening := m.Method == wire.Initialize || m.Method == wire.Reconnect; {
	case m.Method == wire.Ping:
		s.link.Send(m.ID.Result(nil))
	case opening && s.initialized:
		err = wire.Errorf(wire.InvalidRequest, "the connection is already initialized")
	case opening:
		err = s.open(m)
		s.initialized = err == nil
	case !s.initialized:
		err = wire.Errorf(wire.InvalidRequest, "send initialize first")
	case m.Method == wire.Create:
		err = s.create(m)
	case m.Method == wire.Subscribe:
		err = s.subscribe(m)
	case m.Method == wire.Relink && s.onRelink != nil:
		s.onRelink()
		s.onRelink = nil
		s.link.Send(m.ID.Result(nil))
	default:
		err = wire.Errorf(wire.MethodNotFound, "this host has no method %.80q", m.Method)
	}
	if err == nil {
		return
	}
	s.link.Send(m.ID.Failure(err))
	if err.Code == wire.UnsupportedVersion {
		s.link.Close(errors.New("the client speaks no protocol version that this host does"))
	}
}

type snapshot struct {
	Resource string `json:"resource"`
	State    struct {
		Agents [0]struct{} `json:"agents"`
	} `json:"state"`
	FromSeq int `json:"fromSeq"`
}

var rootSnapshot = snapshot{Resource: wire.Root}

// isTxco reads a peer's description of itself. The subprotocol alone does not show that the peer
// reads binary messages, since some servers agree to any.
func isTxco(info wire.Value) bool { return info.Get("name").Text() == "txco" }

func isTCP(uri string) bool { return strings.HasPrefix(uri, wire.TCPScheme) }

// open answers the request that opens a connection: initialize or reconnect.
func (s *session) open(m *wire.Message) *wire.Error {
	if m.Channel != wire.Root {
		return wire.Errorf(wire.InvalidParams, "the channel of %s is %s", m.Method, wire.Root)
	}
	if m.Size > maxOpeningBytes {
		return wire.Errorf(wire.InvalidParams, "%s must be %d characters at most", m.Method, maxOpeningBytes/2)
	}
	if m.Method == wire.Reconnect {
		return s.reconnect(m)
	}
	offered, ok := m.Params.Get("protocolVersions").Strings(maxListed)
	if !ok {
		return wire.Errorf(wire.InvalidParams, "protocolVersions must be an array of strings")
	}
	version, err := negotiate(offered)
	if err != nil {
		return err
	}
	if isTxco(m.Params.Get("clientInfo")) {
		s.link.PreferBinary()
	}
	subscriptions, err := channelList(m.Params, "initialSubscriptions")
	if err != nil {
		return err
	}
	if slices.ContainsFunc(subscriptions, isTCP) {
		return wire.Errorf(wire.InvalidParams, "a TCP channel cannot be an initial subscription")
	}
	snapshots := []snapshot{}
	if slices.Contains(subscriptions, wire.Root) {
		snapshots = append(snapshots, rootSnapshot)
	}
	s.link.Send(m.ID.Result(struct {
		ProtocolVersion string         `json:"protocolVersion"`
		ServerSeq       int            `json:"serverSeq"`
		ServerInfo      implementation `json:"serverInfo"`
		Snapshots       []snapshot     `json:"snapshots"`
		TCPConnections  struct{}       `json:"tcpConnections"`
	}{ProtocolVersion: version, ServerInfo: implementation{"txco", s.host.options.Version}, Snapshots: snapshots}))
	return nil
}

// reconnect resumes nothing: the root never changes, and every other channel
// ended with its connection.
func (s *session) reconnect(m *wire.Message) *wire.Error {
	subscriptions, err := channelList(m.Params, "subscriptions")
	if err != nil {
		return err
	}
	type windows struct {
		Items [0]struct{} `json:"items"`
	}
	result := struct {
		Type    string      `json:"type"`
		Actions [0]struct{} `json:"actions"`
		Missing []string    `json:"missing"`
		Windows *windows    `json:"windows,omitempty"`
	}{Type: "replay", Missing: slices.DeleteFunc(subscriptions, func(uri string) bool { return uri == wire.Root })}
	if m.Params.Get("windows").Exists() {
		result.Windows = new(windows)
	}
	s.link.Send(m.ID.Result(result))
	return nil
}

// channelList reads an optional list of URIs. The list is not nil.
func channelList(params wire.Value, name string) ([]string, *wire.Error) {
	list, ok := params.Get(name).Strings(maxListed)
	if !ok && params.Get(name).Exists() {
		return nil, wire.Errorf(wire.InvalidParams, "%s must be an array of %d URIs at most", name, maxListed)
	}
	return append([]string{}, list...), nil
}
