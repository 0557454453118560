package listener

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
)

var errNoResident = errors.New("the earlier txco that still had the connection has gone")

// standIn serves a conn whose socket is the link to a resident in an earlier Server. That conn has
// the resident's Session, its slot and its close line.
type standIn struct {
	*conn
	channels atomic.Pointer[map[string]int] // the resident's latest count, as in a checkRequest

	// These are serve's.
	partial bytes.Buffer // of a request
	told    *error       // the latest reason to stop that the resident has been sent

	mu      sync.Mutex
	resting bool // whether it has been asked to
	running bool // whether serve is
}

func (s *standIn) rests() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resting = true
	_ = s.stream.socket.SetReadDeadline(longAgo) // on a closed socket, the read has ended
	return !s.running
}

func (s *standIn) proceed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resting = false
	if !s.running {
		s.running = true
		go s.serve() // which the roster waits for
	}
}

func (s *standIn) leave() (*Moving, error) {
	saved := s.save()
	saved.Link, saved.Sustained = linkVersion, s.stream.long.Load() != nil
	saved.Channels = *s.channels.Load()
	s.listener.server.roster.remove(s.conn)
	return saved.with(s.stream.socket.(*net.TCPConn))
}

// serve answers requests until it comes to rest, or the connection ends.
func (s *standIn) serve() {
	rested := false
	defer func() {
		if !rested {
			s.finish(recover())
		}
	}()
	for s.err == nil {
		// Whoever wants a rest or the end cuts the read short.
		_ = s.stream.socket.SetReadDeadline(time.Time{}) // on a closed socket, the read will say so
		if rested = s.comeToRest(); rested {
			return
		}
		s.err = s.answerNext()
	}
}

func (s *standIn) comeToRest() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = !s.resting || s.partial.Len() > 0
	return !s.running
}

// answerNext returns why the connection has ended, or nil.
func (s *standIn) answerNext() error {
	if why := s.stream.stopped.Load(); why != s.told {
		s.told = why
		return s.send(&reply{Stop: newRemoteError(*why)})
	}
	var req request
	err := readFrame(s.stream.socket, &s.partial, &req)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNoResident, err)
	}
	meter := &s.stream.meter
	s.stream.count(max(req.BytesIn-meter.in.Load(), 0), max(req.BytesOut-meter.out.Load(), 0))
	meter.add(req.FuelCharged - meter.charged.Load())
	s.setSustained(req.Sustained)

	var r reply
	switch {
	case req.End != nil:
		return s.noteEnd(req.End)
	case req.Event != nil:
		r.Result, err = s.runRemote(req.Event)
	case req.Check != nil:
		s.channels.Store(&req.Check.Channels)
		r.Forbidden = slices.DeleteFunc(req.Check.Destinations, s.mayReach)
		r.Gone = slices.DeleteFunc(req.Check.Vias, s.hasVia)
		err = s.session().Check()
	case req.Report != nil:
		s.session().Report(req.Report.Kind, req.Report.Cause, req.Report.Detail)
	case req.Dial != nil:
		r.DialedFrom, err = s.openBridge(req.Dial)
	default:
		err = errors.ErrUnsupported
	}
	r.FuelCarried, r.Error = meter.carried.Load(), newRemoteError(err)
	return s.send(&r)
}

// setSustained has a shutdown spare the connection for as long as it would spare the resident.
func (s *standIn) setSustained(on bool) {
	if on {
		s.stream.long.CompareAndSwap(nil, &sustained{cancel: func(error) {}})
	} else {
		s.stream.endSustain()
	}
}

func (s *standIn) send(r *reply) error {
	_ = s.stream.socket.SetWriteDeadline(deadline(s.listener.server.opts.RespTimeout)) // on a closed socket, the write will say so
	if err := writeFrame(s.stream.socket, r); err != nil {
		return fmt.Errorf("%w: %w", errNoResident, err)
	}
	return nil
}

// runRemote returns once what the run has written is durable, as every run does.
func (s *standIn) runRemote(remote *route.RemoteEvent) (route.RemoteResult, error) {
	ev, err := remote.Event()
	if err != nil {
		return route.RemoteResult{}, err
	}
	res, err := s.runHere(s.listener.server.ctx, ev)
	return route.NewRemoteResult(res), err
}

func (s *standIn) noteEnd(end *endRequest) error {
	for _, key := range slices.Sorted(maps.Keys(end.Notes)) {
		var text string
		if json.Unmarshal(end.Notes[key], &text) == nil {
			s.annotate(zap.String(key, text))
		} else {
			s.annotate(zap.Reflect(key, end.Notes[key]))
		}
	}
	if s.reportUnread(end.Unread) {
		s.annotate(zap.Int("unread_bytes", end.Unread))
	}
	return end
}

// hasVia keeps an old link from outlasting its agent's token, of which the earlier Server hears nothing.
func (s *standIn) hasVia(via string) bool {
	has := s.listener.server.opts.HasVia(s.target().Tenant, via)
	if !has {
		s.session().Report(errlog.Unreachable, "a relay or a channel from before an upgrade was reset, because the node no longer has its agent or upstream", via)
	}
	return has
}
