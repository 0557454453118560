package sandbox

import (
	"slices"
	"sync"
	"time"
)

// clock is a time that moves only by advance.
type clock struct {
	mu     sync.Mutex
	now    time.Time
	alarms []*alarm // by time, and then as they were set
}

type alarm struct {
	at   time.Time
	ring func()
}

func (c *clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *clock) AfterFunc(d time.Duration, f func()) (stop func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := &alarm{c.now.Add(max(d, 0)), f}
	c.alarms = append(c.alarms, a)
	slices.SortStableFunc(c.alarms, func(a, b *alarm) int { return a.at.Compare(b.at) })
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		i := slices.Index(c.alarms, a)
		if i >= 0 {
			c.alarms = slices.Delete(c.alarms, i, i+1)
		}
		return i >= 0
	}
}

// advance moves to the next alarm and returns it, or else to until and returns nil.
func (c *clock) advance(until time.Time) (ring func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.alarms) == 0 || c.alarms[0].at.After(until) {
		c.now = until
		return nil
	}
	next := c.alarms[0]
	c.now, c.alarms = next.at, c.alarms[1:]
	return next.ring
}

func (c *clock) set(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.alarms {
		a.at = now.Add(a.at.Sub(c.now))
	}
	c.now = now
}
