package listener

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/route"
)

const (
	// defaultStreamIdle is the idle timeout of a long stream, unless ;idle= gives one.
	defaultStreamIdle = time.Hour
	// A long stream's route is checked every lookEvery, and it is billed every tickEvery.
	lookEvery = 2 * time.Second
	tickEvery = 10 * time.Second
)

var errIdle = fmt.Errorf("nothing moved within the idle timeout: %w", os.ErrDeadlineExceeded)

// sustained is what a stream has while its handler is in Sustain.
type sustained struct {
	cancel     context.CancelCauseFunc
	carryLimit int64
	due        chan struct{} // signals that a run's worth of fuel is owed
	spared     atomic.Bool   // whether a shutdown has begun, and let the stream go on
}

// billIfDue tells a sustained stream's biller when it is needed before its time.
func (s *stream) billIfDue() {
	if long := s.long.Load(); long != nil && s.meter.owed() >= long.carryLimit {
		select {
		case long.due <- struct{}{}:
		default:
		}
	}
}

// progress grows while anything moves. The meter alone stands still for as long as
// a slow client takes to empty the kernel's buffers.
func (s *stream) progress() int64 { return s.meter.bytes() + delivered(s.socket) }

func (l *listener) streamIdle() time.Duration {
	if l.spec.Idle != nil {
		return *l.spec.Idle
	}
	return defaultStreamIdle
}

// sustain is RoutedConn.Sustain.
func (c *conn) sustain(ctx context.Context, work func(context.Context) error) (err error) {
	live, cancel := context.WithCancelCause(ctx)
	long := &sustained{cancel: cancel, carryLimit: c.session().CarryLimit(), due: make(chan struct{}, 1)}
	c.stream.long.Store(long)
	if why := c.stream.stopped.Load(); why != nil {
		cancel(*why)
	}
	c.tellStandIn()
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if err := c.watch(ctx, live, long); err != nil {
			cancel(err)
			c.stream.reset()
		}
	})
	defer func() {
		if live.Err() != nil {
			err = context.Cause(live)
		}
		c.stream.endSustain()
		cancel(nil)
		watcher.Wait()
		c.tellStandIn()
		_ = c.bill(ctx, 1) // the stream is over, whatever its ticks come to
	}()
	return work(live)
}

// endSustain lets a shutdown that has spared the stream catch up with it.
func (s *stream) endSustain() {
	if long := s.long.Swap(nil); long != nil && long.spared.Load() {
		s.drain()
	}
}

// watch bills a stream and checks that it may go on, until live ends or it may not.
func (c *conn) watch(ctx, live context.Context, long *sustained) error {
	idle, period := c.listener.streamIdle(), lookEvery
	if idle > 0 {
		period = min(period, max(idle/4, time.Millisecond))
	}
	look, tick := time.NewTicker(period), time.NewTicker(tickEvery)
	defer look.Stop()
	defer tick.Stop()
	bytes, moved := c.stream.progress(), time.Now()
	for {
		var err error
		select {
		case <-live.Done():
			return nil
		case <-long.due:
			err = c.bill(ctx, long.carryLimit)
		case <-tick.C:
			err = c.bill(ctx, min(max(c.stream.meter.owed(), 1), long.carryLimit))
		case now := <-look.C:
			if latest := c.stream.progress(); latest != bytes {
				bytes, moved = latest, now
			} else if idle > 0 && now.Sub(moved) >= idle {
				return errIdle
			}
			err = c.checkRoute()
		}
		if err != nil {
			return err
		}
	}
}

// bill runs tick events while at least threshold is owed, and returns the first
// error. Even a tick that is denied bills its fuel, so it goes on after one.
func (c *conn) bill(ctx context.Context, threshold int64) (first error) {
	// It leaves what accrues meanwhile, so that a fast stream cannot keep it here.
	meter := &c.stream.meter
	for upTo := meter.total(); upTo-meter.carried.Load() >= max(threshold, 1); {
		before := meter.carried.Load()
		_, err := c.run(ctx, route.Event{Facts: map[string]any{"phase": "tick"}, Billing: true})
		if first == nil {
			first = err
		}
		if meter.carried.Load() == before {
			break
		}
	}
	return first
}
