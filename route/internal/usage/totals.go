package usage

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/store"
)

const (
	// storeEvery divides an hour, so that no count is filed under the wrong one.
	storeEvery   = 3 * time.Second
	storeTimeout = 10 * time.Second
	// closeTimeout is short enough for the daemon to end in its time.
	closeTimeout = 2 * time.Second
)

// Counters is what one stack's connections have used since it was last collected.
type Counters struct {
	Runs, Fuel, Denied, DeniedFuel atomic.Int64
	BytesIn, BytesOut, Connections atomic.Int64
	CPU                            atomic.Int64 // in nanoseconds

	holders int // under Totals.mu
}

// Add counts what the usage lines of some runs say.
func (c *Counters) Add(r *Runs) {
	count := int64(r.Count)
	c.Runs.Add(count)
	c.Fuel.Add(count * r.Fuel)
	if r.Status == "denied" {
		c.Denied.Add(count)
		c.DeniedFuel.Add(count * r.Fuel)
	}
}

func (c *Counters) drain() store.Usage {
	micros := c.CPU.Load() / int64(time.Microsecond)
	c.CPU.Add(-micros * int64(time.Microsecond))
	return store.Usage{
		Runs: c.Runs.Swap(0), Fuel: c.Fuel.Swap(0), Denied: c.Denied.Swap(0), DeniedFuel: c.DeniedFuel.Swap(0),
		BytesIn: c.BytesIn.Swap(0), BytesOut: c.BytesOut.Swap(0), Connections: c.Connections.Swap(0), CPUMicros: micros,
	}
}

type owner struct{ tenant, stack string }

// Totals adds what this node's connections use to the store's hourly totals.
type Totals struct {
	store   *store.Store
	logger  *zap.Logger
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex
	counters map[owner]*Counters
	hour     time.Time // in which the counters were last collected
	unsent   map[store.UsageKey]store.Usage

	// sending is a lock that a context can give up on.
	sending chan struct{}
	// batch is sent again, unchanged, until the store is known to have it.
	batch   store.UsageBatch
	failing bool
}

// OpenTotals starts a Totals, which the caller must Close.
func OpenTotals(s *store.Store, logger *zap.Logger) *Totals {
	t := &Totals{
		store: s, logger: logger, sending: make(chan struct{}, 1), batch: store.UsageBatch{Writer: rand.Text()},
		counters: map[owner]*Counters{}, unsent: map[store.UsageKey]store.Usage{}, hour: time.Now().Truncate(time.Hour),
	}
	var ctx context.Context
	ctx, t.stop = context.WithCancel(context.Background())
	// Apart, so that an hour ends on time even while the store does not answer.
	t.workers.Go(func() { every(ctx, time.Hour, t.collect) })
	t.workers.Go(func() { every(ctx, storeEvery, func() { _ = t.Flush(ctx) }) }) // which logs a failure
	return t
}

// every calls do whenever the clock passes a multiple of period, until ctx ends.
func every(ctx context.Context, period time.Duration, do func()) {
	for {
		select {
		case <-time.After(time.Until(time.Now().Truncate(period).Add(period))):
			do()
		case <-ctx.Done():
			return
		}
	}
}

// Hold returns the Counters of a stack, which count until as many calls of Release.
func (t *Totals) Hold(tenant, stack string) *Counters {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.counters[owner{tenant, stack}]
	if c == nil {
		c = new(Counters)
		t.counters[owner{tenant, stack}] = c
	}
	c.holders++
	return c
}

// Release undoes a Hold.
func (t *Totals) Release(c *Counters) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.holders--
}

// collect files what has been counted under its hour.
func (t *Totals) collect() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for o, c := range t.counters {
		if used := c.drain(); used != (store.Usage{}) {
			key := store.UsageKey{Tenant: o.tenant, Stack: o.stack, Hour: t.hour.Unix()}
			t.unsent[key] = t.unsent[key].Plus(used)
		}
		if c.holders == 0 {
			delete(t.counters, o)
		}
	}
	t.hour = time.Now().Truncate(time.Hour)
}

// takeUnsent returns rows in one order for all nodes, whose writes then cannot deadlock.
func (t *Totals) takeUnsent() (rows []store.UsageRow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range slices.SortedFunc(maps.Keys(t.unsent), func(a, b store.UsageKey) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Hour, b.Hour), cmp.Compare(a.Stack, b.Stack))
	}) {
		rows = append(rows, store.UsageRow{UsageKey: key, Usage: t.unsent[key]})
	}
	clear(t.unsent)
	return rows
}

// Flush writes all that has been counted. What it cannot write is kept for the next time.
func (t *Totals) Flush(ctx context.Context) error {
	t.collect()
	select {
	case t.sending <- struct{}{}:
		defer func() { <-t.sending }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := t.sendBatch(ctx)
	if err == nil {
		t.batch.Rows = t.takeUnsent()
		err = t.sendBatch(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return err
	case err != nil && !t.failing:
		t.logger.Warn("cannot store usage totals; keeping them until the store is back", zap.Error(err))
	case err == nil && t.failing:
		t.logger.Info("usage totals are being stored again")
	}
	t.failing = err != nil
	return err
}

func (t *Totals) sendBatch(ctx context.Context) error {
	if len(t.batch.Rows) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := t.store.AddUsage(ctx, t.batch)
	if err == nil {
		t.batch.Rows = nil
		t.batch.Sequence++
	}
	return err
}

// Close writes what is left. If it cannot, it logs each row, so that a bill can still be made.
func (t *Totals) Close() {
	t.stop()
	t.workers.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := t.Flush(ctx)
	if err == nil {
		return
	}
	for i, row := range slices.Concat(t.batch.Rows, t.takeUnsent()) {
		t.logger.Error("usage totals were not stored", zap.String("tenant", row.Tenant), zap.String("stack", row.Stack),
			zap.Time("hour", time.Unix(row.Hour, 0).UTC()), zap.Reflect("usage", row.Usage), zap.Error(err),
			zap.Bool("maybe_stored", i < len(t.batch.Rows))) // its commit may have arrived
	}
}
