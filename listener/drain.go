package listener

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/txco/txco/listener/tcp"
)

// pacer owns the goroutine that closes connections for CloseGradually.
type pacer struct {
	mu      sync.Mutex
	cancel  context.CancelFunc // nil unless connections are being closed, or have been
	running sync.WaitGroup
}

func (p *pacer) stopLocked() {
	if p.cancel != nil {
		p.cancel()
		p.cancel = nil
	}
	p.running.Wait()
}

func (p *pacer) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopLocked()
}

// SetDraining starts or stops turning new connections away with "503 draining".
// Open connections carry on. Stopping also ends CloseGradually, but cannot undo a shutdown.
func (s *Server) SetDraining(draining bool) {
	s.pacer.mu.Lock()
	defer s.pacer.mu.Unlock()
	if !draining {
		s.pacer.stopLocked()
	}
	s.roster.setPaused(draining)
}

// Draining reports whether new connections are turned away, by SetDraining or
// by shutdown.
func (s *Server) Draining() bool { return s.roster.isDraining() }

// CloseGradually turns new connections away, and closes the open ones as a shutdown would, but at
// even intervals over period. It returns at once. A later call sets a new pace for those that are left.
func (s *Server) CloseGradually(period time.Duration) {
	p := &s.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopLocked()
	s.roster.setPaused(true)
	ctx, cancel := context.WithCancel(s.ctx)
	p.cancel = cancel
	p.running.Go(func() { s.closeInTurn(ctx, period) })
}

// Closing reports whether CloseGradually is in force.
func (s *Server) Closing() bool {
	s.pacer.mu.Lock()
	defer s.pacer.mu.Unlock()
	return s.pacer.cancel != nil
}

func (s *Server) closeInTurn(ctx context.Context, period time.Duration) {
	began, conns := time.Now(), closingOrder(s.roster.list())
	for i, c := range conns {
		due := began.Add(period / time.Duration(len(conns)) * time.Duration(i+1))
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(due)):
			c.shutDown(max(s.opts.DrainTimeout, drainGrace))
		}
	}
}

// closingOrder puts the oldest connections first. Long streams go last, because closing
// one resets it, and it may yet end by itself.
func closingOrder(conns []*conn) []*conn {
	slices.SortFunc(conns, func(a, b *conn) int { return cmp.Compare(a.started, b.started) })
	var others, long []*conn
	for _, c := range conns {
		if c.stream.long.Load() != nil {
			long = append(long, c)
		} else {
			others = append(others, c)
		}
	}
	return append(others, long...)
}

// shutDown takes one connection through the steps of a shutdown. It does not wait for them.
func (c *conn) shutDown(timeout time.Duration) {
	if c.stream.ended.Load() {
		return
	}
	c.stream.drain()
	time.AfterFunc(timeout/2, c.makeWayForClose)
	time.AfterFunc(timeout, func() {
		if !c.stream.ended.Swap(true) {
			c.abort(tcp.ErrShutdown)
			c.stream.reset()
		}
	})
}

// drainOrSpare drains a stream, unless it is in Sustain. Then it is drained when Sustain returns.
func (s *stream) drainOrSpare() {
	if long := s.long.Load(); long != nil {
		long.spared.Store(true)
		if s.long.Load() == long { // so Sustain has yet to look at spared
			return
		}
	}
	s.drain()
}

// endLongStreams lets the streams that a shutdown has spared go on until just enough of
// ctx is left to bill them and run their close events.
func (s *Server) endLongStreams(ctx context.Context) {
	end, _ := ctx.Deadline()
	ctx, cancel := context.WithDeadline(ctx, end.Add(-min(drainGrace, s.opts.DrainTimeout/2)))
	defer cancel()
	s.roster.waitForOpen(ctx)
	for _, c := range s.roster.list() {
		if c.stream.long.Load() != nil {
			c.stream.drain()
		}
	}
}
