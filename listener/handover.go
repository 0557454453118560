package listener

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/channel/ending"
)

const (
	// restWithin is how long connections that are at rest wait for those that are not.
	restWithin = 200 * time.Millisecond
	// maxRestRounds is how often they go back to work meanwhile. After that they wait for good.
	maxRestRounds = 8
	// acceptingRounds is how often new connections are served while a handshake is waited for.
	acceptingRounds = 2
	restPoll        = time.Millisecond
)

// PrepareHandOver makes the sockets that HandOver will need, while connections are still served, and
// returns most of those that will go over. It fails if there are too few descriptors for that.
func (s *Server) PrepareHandOver() (sockets []*net.TCPConn, _ error) {
	s.ending.Lock()
	defer s.ending.Unlock()
	for _, c := range s.roster.list() {
		switch {
		case !c.serving.Load() || c.standIn != nil:
		case c.lines != nil && !c.stream.isSecured():
			sockets = append(sockets, c.stream.socket.(*net.TCPConn))
		default:
			far, err := s.pairs.add()
			if err != nil {
				s.pairs.close()
				return nil, fmt.Errorf("%w; each connection with TLS or a handler needs two more descriptors, so raise ulimit -n", err)
			}
			sockets = append(sockets, far)
		}
	}
	return sockets, nil
}

// CancelHandOver undoes PrepareHandOver.
func (s *Server) CancelHandOver() {
	s.ending.Lock()
	defer s.ending.Unlock()
	s.pairs.close()
}

// HandOver ends Serve without a drain, and returns the connections for another Server to Adopt.
// That may be in another process. What cannot go stays here: see Linger. It calls atRest before any
// leaves, and returns since when they have waited. If a shutdown has begun or ctx ends first, it
// changes nothing and reports false.
func (s *Server) HandOver(ctx context.Context, atRest func()) (moving []Moving, since time.Time, _ bool) {
	s.ending.Lock()
	defer s.ending.Unlock()
	if s.roster.isShuttingDown() {
		return nil, since, false
	}
	s.pacer.stop() // which must not close what has gone over
	pairs := &s.pairs
	defer pairs.close()
	since, rested := s.restAll(ctx)
	if !rested {
		return nil, since, false
	}
	atRest()
	left := gather(s.roster.list(), func(c *conn) *Moving {
		m, err := c.leave(pairs)
		if err == nil {
			return m
		}
		c.listener.log.Error("a connection cannot be handed over, and is reset", zap.String("conn", c.id), zap.Error(err))
		c.stream.reset()
		s.roster.remove(c)
		return nil
	})
	for _, m := range left {
		moving = append(moving, *m)
	}
	s.closeListeners()
	close(s.handedOver)
	return moving, since, true
}

// gather converts items on every processor, since clients are waiting, and returns the results that are not nil.
func gather[From, To any](items []From, convert func(From) *To) []*To {
	results, workers := make([]*To, len(items)), 4*runtime.GOMAXPROCS(0)
	var all sync.WaitGroup
	for first := range workers {
		all.Go(func() {
			for i := first; i < len(items); i += workers {
				results[i] = convert(items[i])
			}
		})
	}
	all.Wait()
	return slices.DeleteFunc(results, func(result *To) bool { return result == nil })
}

// restAll returns once every connection is at rest and none is being accepted, or reports that ctx has ended.
//
// A connection may be in a handshake, a slow op or a write to a slow client, each of which has its
// timeout. The others do not wait for that: they go back to work until it has come to rest.
func (s *Server) restAll(ctx context.Context) (since time.Time, _ bool) {
	slow := map[*conn]bool{} // those that have been late, and would be again if they went on
	for round := 1; ctx.Err() == nil; round++ {
		since = time.Now()
		s.stopAccepting()
		all := s.roster.list()
		late := s.awaitRestFor(ctx, restWithin, all)
		if round == maxRestRounds {
			late = s.awaitRest(ctx, late)
		}
		if len(late) == 0 {
			return since, true
		}
		s.opts.Logger.Info("the upgrade waits for busy connections", zap.Int("connections", len(late)), zap.String("conn", late[0].id))
		for _, c := range late {
			slow[c] = true
		}
		for _, c := range all {
			if !slow[c] {
				c.proceed()
			}
		}
		// If new connections are always late, they must stop coming.
		if round <= acceptingRounds || !slices.ContainsFunc(late, func(c *conn) bool { return !c.serving.Load() }) {
			s.startAccepting()
		}
		s.awaitLate(ctx, restWithin<<round, late, slow)
	}
	for _, c := range s.roster.list() {
		c.proceed()
	}
	s.startAccepting()
	return since, false
}

// awaitLate waits until each late connection has come to rest. Slow ones that are at rest wait for
// the others only so long, and then go back to work and are slow no more.
func (s *Server) awaitLate(ctx context.Context, patience time.Duration, late []*conn, slow map[*conn]bool) {
	for {
		late = s.awaitRestFor(ctx, patience, late)
		if len(late) == 0 || ctx.Err() != nil {
			return
		}
		for c := range slow {
			if c.rests() {
				c.proceed()
				delete(slow, c)
			}
		}
	}
}

func (s *Server) awaitRestFor(ctx context.Context, timeout time.Duration, conns []*conn) []*conn {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.awaitRest(ctx, slices.Clone(conns))
}

// awaitRest asks connections to rest, and returns those that have neither done so nor ended when ctx does.
func (s *Server) awaitRest(ctx context.Context, conns []*conn) []*conn {
	for {
		conns = slices.DeleteFunc(conns, func(c *conn) bool { return c.rests() || !s.roster.holds(c) })
		if len(conns) == 0 || ctx.Err() != nil {
			return conns
		}
		time.Sleep(restPoll)
	}
}

// rests asks the connection to run no further event, and reports whether the last one is over.
func (c *conn) rests() bool {
	switch {
	case !c.serving.Load():
		return false
	case c.stream.stopped.Load() != nil: // it is ending, and must do so here
		c.proceed()
		return false
	case c.lines != nil:
		return c.lines.Rest()
	}
	return c.handlerRests()
}

func (c *conn) proceed() {
	switch {
	case !c.serving.Load():
	case c.lines != nil:
		c.lines.Proceed()
	default:
		c.handlerProceeds()
	}
}

// Moving is a connection on its way from one Server to another.
type Moving struct {
	// Snapshot is JSON, in a stored format. It is nil until Complete if pauses end the connection's
	// messages. Only a reader can measure those, so the old Server reads for as long as it can.
	Snapshot []byte
	Sockets  []*net.TCPConn

	complete func() (*Moving, error)
}

// Complete gives m its Snapshot, if it has none yet. One that cannot be written is empty.
func (m *Moving) Complete() {
	if m.complete != nil {
		whole, _ := m.complete() // whose adopter will say that it is unreadable
		*m = *whole
	}
}

// leave takes a connection that is at rest out of the Server. It returns nil if nothing of it goes over.
func (c *conn) leave(pairs *pairs) (*Moving, error) {
	if c.lines == nil {
		return c.handlerLeaves(pairs)
	}
	lines := c.lines.Leave()
	saved := c.save()
	saved.Lines = lines
	var near *net.TCPConn
	far := c.stream.socket.(*net.TCPConn)
	if c.stream.isSecured() {
		var err error
		near, far, err = pairs.take()
		if err != nil {
			c.lines.StopReading()
			return nil, err
		}
		ending.ResetOnClose(near, true) // This process may die before it has served its end.
	} else {
		c.listener.server.roster.remove(c)
	}
	complete := func() (*Moving, error) {
		c.lines.Complete(lines)
		saved.Replay = c.stream.replay
		if near != nil && c.lines.UsesPauses() {
			lines.Packets = new(uint32) // the pump sends on all that is unread, to a socket that has had nothing
		}
		if near != nil {
			go c.pump(near) // which the roster waits for
		}
		return saved.with(far)
	}
	if c.lines.UsesPauses() {
		return &Moving{Sockets: []*net.TCPConn{far}, complete: complete}, nil
	}
	return complete()
}

// Linger follows HandOver, and waits for what has stayed behind: the TLS of connections that have
// gone over, handlers' connections, and bridges. Once ctx has ended, they have the time of a drain.
func (s *Server) Linger(ctx context.Context) {
	if s.roster.wait(ctx, s.roster.countAllLocked) > 0 {
		s.roster.waitForAll(s.ctx, s.opts.DrainTimeout+lingerTimeout)
	}
	s.abort()
	s.roster.waitForAll(context.Background(), abandonTimeout)
	s.workers.Wait()
}
