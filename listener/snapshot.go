package listener

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/segmentio/encoding/json" // encoding/json took a third of the time that clients wait
	"go.uber.org/zap"

	"github.com/txco/txco/channel/ending"
	"github.com/txco/txco/listener/internal/line"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/processor"
)

// snapshotVersion rises with any change after which an earlier release would misread a snapshot.
const snapshotVersion = 1

// compileTimeout is how long an adopted connection waits for its stack to be compiled.
const compileTimeout = time.Minute

// snapshot is a connection between two events. It is a stored format: every later release reads it.
// A duration is written as text, such as "1m30s", which encoding/json cannot read.
type snapshot struct {
	Version  int            `json:"version"`
	ID       string         `json:"id"`
	Listener string         `json:"listener"`
	Handler  string         `json:"handler"`
	Started  time.Time      `json:"started"`
	Client   netip.AddrPort `json:"client"`
	Local    netip.AddrPort `json:"local"`
	// Idle is the listener's own timeout, for a Server that has no such listener.
	Idle *time.Duration `json:"idle,omitempty"`

	TLS          bool     `json:"tls,omitempty"`
	SNI          []byte   `json:"sni,omitempty"`
	ALPN         []byte   `json:"alpn,omitempty"`
	TLSVersion   []byte   `json:"tls_version,omitempty"`
	Certificates [][]byte `json:"certificates,omitempty"` // the client's own first

	// Replay has been read ahead of a passthrough, and not yet metered.
	Replay      []byte `json:"replay,omitempty"`
	BytesIn     int64  `json:"bytes_in"`
	BytesOut    int64  `json:"bytes_out"`
	FuelCharged int64  `json:"fuel_charged"`
	FuelCarried int64  `json:"fuel_carried"`

	Session route.Snapshot `json:"session"`
	Lines   *line.Snapshot `json:"lines,omitempty"`
	Relay   *relaySnapshot `json:"relay,omitempty"`
	// Link is the version of a link to a resident, if the socket is one.
	Link      int  `json:"link,omitempty"`
	Sustained bool `json:"sustained,omitempty"` // as in a request
	// Channels is as in a checkRequest.
	Channels map[string]int `json:"channels,omitempty"`
}

// save closes the connection's Session, and returns all that does not depend on its handler.
func (c *conn) save() *snapshot {
	s, seen := &c.stream, c.session().TLS()
	saved := &snapshot{
		Version: snapshotVersion, ID: c.id, Listener: c.listener.spec.Name, Handler: c.listener.spec.Handler,
		Started: time.Unix(0, c.started).UTC(), Client: s.client, Local: s.local, Idle: c.listener.spec.Idle,
		TLS: seen.Enabled, SNI: []byte(seen.SNI), ALPN: []byte(seen.ALPN), TLSVersion: []byte(seen.Version),
		BytesIn: s.meter.in.Load(), BytesOut: s.meter.out.Load(), FuelCharged: s.meter.charged.Load(), FuelCarried: s.meter.carried.Load(),
		Session: c.session().Leave(),
	}
	if chain := c.certificates.Load(); chain != nil {
		for _, certificate := range *chain {
			saved.Certificates = append(saved.Certificates, certificate.Raw)
		}
	}
	return saved
}

func (saved *snapshot) with(sockets ...*net.TCPConn) (*Moving, error) {
	text, err := json.Marshal(saved)
	return &Moving{Snapshot: text, Sockets: sockets}, err
}

var connID = regexp.MustCompile(`^[0-9a-f]{1,64}$`)

func readSnapshot(m Moving) (*snapshot, error) {
	saved := new(snapshot)
	err := json.Unmarshal(m.Snapshot, saved)
	switch {
	case saved.Version > snapshotVersion:
		return nil, fmt.Errorf("its snapshot has version %d, and this txco knows up to %d", saved.Version, snapshotVersion)
	case err != nil:
		return nil, err
	case saved.Version < 1 || !connID.MatchString(saved.ID) || len(m.Sockets) == 0 || (saved.Lines != nil) != (saved.Handler == defaultHandler):
		return nil, errors.New("its snapshot is incomplete")
	}
	return saved, nil
}

// adoptee is a connection that has come from another Server. It is being read, but has no Session yet.
type adoptee struct {
	*conn
	saved    *snapshot
	sockets  []*net.TCPConn
	observed route.TLS
}

// Adopt takes over what another Server's HandOver returned, sockets and all. The connections are read
// at once, but run nothing until Proceed. It waits for no stack, since pauses would go unmeasured meanwhile.
func (s *Server) Adopt(moving []Moving) {
	s.adoptees = append(s.adoptees, gather(moving, func(m Moving) *adoptee {
		m.Complete()
		a, err := s.reopen(m)
		if err != nil {
			s.abandon(m.Sockets, err)
		}
		return a
	})...)
}

// Proceed sets the adopted connections going, those that have waited longest first. It comes after
// the last Adopt and before Serve, and waits for their stacks to be compiled.
func (s *Server) Proceed() {
	resumed := gather(s.adoptees, func(a *adoptee) *adoptee {
		err := s.resume(a)
		if err == nil {
			return a
		}
		if a.lines != nil {
			a.lines.StopReading()
		}
		s.abandon(a.sockets, err)
		return nil
	})
	s.adoptees = nil
	// Only now is everyone in their topics again.
	slices.SortFunc(resumed, func(a, b *adoptee) int { return a.saved.Lines.WaitsSince().Compare(b.saved.Lines.WaitsSince()) })
	for _, a := range resumed {
		a.proceed()
	}
}

// abandon closes a connection that cannot be taken over, in good order.
func (s *Server) abandon(sockets []*net.TCPConn, why error) {
	s.opts.Logger.Warn("a connection cannot be taken over, and is closed", zap.Error(why))
	for _, socket := range sockets {
		// The end of a relay's socket would pass for the end of the other side's data.
		ending.ResetOnClose(socket, len(sockets) > 1)
		_ = socket.Close()
	}
}

func (s *Server) reopen(m Moving) (*adoptee, error) {
	saved, err := readSnapshot(m)
	if err != nil {
		return nil, err
	}
	l, err := s.listenerFor(saved)
	if err != nil {
		return nil, err
	}
	c := newConn(l, m.Sockets[0])
	observed, err := c.restore(saved)
	if err != nil {
		return nil, err
	}
	if saved.Lines != nil {
		c.lines = line.Reopen(lineConn{c}, &l.lines, saved.Lines)
	}
	return &adoptee{conn: c, saved: saved, sockets: m.Sockets, observed: observed}, nil
}

// resume gives a connection its Session, and leaves it at rest.
func (s *Server) resume(a *adoptee) error {
	c, l, saved, observed := a.conn, a.listener, a.saved, a.observed
	var reader route.Reader
	if saved.Lines != nil {
		reader = mailReader{c}
	}
	session, err := s.opts.Router.Resume(s.ctx, c.describe(observed, reader), saved.Session, compileTimeout)
	if err != nil {
		return err
	}
	c.stream.session.Store(session)
	if s.opts.Observer != nil {
		c.stream.observer = s.opts.Observer.Routed(l.spec.Name, session.Target().Tenant)
	}
	_, resumes := l.handler.(relayResumer)
	switch {
	case saved.Lines != nil:
		c.stream.writeErr = saved.Lines.Deaf.Err()
		err = c.lines.Resume(session, c.batchOptions(), saved.Lines)
	case saved.Relay != nil && resumes && len(a.sockets) == 2:
		c.resident.inherited, c.resident.resume = a.sockets[1], func() { c.resumeRelay(saved.Relay) }
		c.resident.noteDialed(a.sockets[1], "")
	case saved.Link == linkVersion:
		c.resident, c.standIn = nil, &standIn{conn: c}
		c.standIn.setSustained(saved.Sustained)
		c.standIn.channels.Store(&saved.Channels)
	default:
		err = errors.New("its handler cannot go on")
	}
	if err != nil {
		session.Close()
		return err
	}
	c.serving.Store(true)
	s.roster.adopt(c)
	awaitsTLS := l.spec.StartTLS && !saved.TLS
	if l.spec.ClientCA != "" && !awaitsTLS && (observed.Client == nil || c.isDistrusted(l.tls.Load().ClientCAs)) {
		c.kill(errRevoked)
	}
	return nil
}

// listenerFor returns the listener that accepted a connection or, if there is none like it now, one
// that has no socket.
func (s *Server) listenerFor(saved *snapshot) (*listener, error) {
	s.ending.Lock()
	defer s.ending.Unlock()
	all := slices.Concat(s.listeners, s.dropped)
	if i := slices.IndexFunc(all, func(l *listener) bool { return l.spec.Name == saved.Listener && l.spec.Handler == saved.Handler }); i >= 0 {
		return all[i], nil
	}
	l, err := s.newListener(Spec{Name: saved.Listener, Addr: "localhost:0", Handler: saved.Handler, Idle: saved.Idle}.withDefaults(), processor.RealClock{})
	if err == nil {
		s.dropped = append(s.dropped, l)
	}
	return l, err
}

// restore gives a new conn what save took from another, short of its Session.
func (c *conn) restore(saved *snapshot) (route.TLS, error) {
	s := &c.stream
	c.id, c.started = saved.ID, saved.Started.UnixNano()
	s.client, s.local, s.replay = saved.Client, saved.Local, saved.Replay
	s.meter.in.Store(saved.BytesIn)
	s.meter.out.Store(saved.BytesOut)
	s.meter.charged.Store(saved.FuelCharged)
	s.meter.carried.Store(saved.FuelCarried)
	s.conn = s.socket // which has been set to reset on close

	observed := route.TLS{Enabled: saved.TLS, SNI: string(saved.SNI), ALPN: string(saved.ALPN), Version: string(saved.TLSVersion)}
	chain, err := x509.ParseCertificates(slices.Concat(saved.Certificates...))
	if len(chain) > 0 {
		observed.Client = chain[0]
		c.certificates.Store(&chain)
	}
	return observed, err
}
