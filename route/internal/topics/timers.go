package topics

import (
	"maps"
	"slices"
	"time"

	"github.com/txco/txco/route/internal/envelope"
)

// timer is under its Space's lock.
type timer struct {
	name string
	at   time.Time
	stop func() bool
	due  bool
}

// timersAfterLocked returns how many timers there would be with c applied.
func (b *Mailbox) timersAfterLocked(c envelope.Changes) (count int) {
	for _, after := range c.Timers {
		if after > 0 {
			count++
		}
	}
	for _, t := range b.timers {
		if _, changed := c.Timers[t.name]; !changed {
			count++
		}
	}
	return count
}

func (b *Mailbox) setTimersLocked(timers map[string]time.Duration) {
	for _, name := range slices.Sorted(maps.Keys(timers)) {
		if i := slices.IndexFunc(b.timers, func(t *timer) bool { return t.name == name }); i >= 0 {
			b.timers[i].stop()
			b.timers = slices.Delete(b.timers, i, i+1)
		}
		if timers[name] > 0 && !b.sealed {
			b.startLocked(name, timers[name])
		}
	}
}

func (b *Mailbox) startLocked(name string, after time.Duration) {
	clock := b.space.Clock
	t := &timer{name: name, at: clock.Now().Add(after)}
	t.stop = clock.AfterFunc(after, func() { b.ring(t) })
	b.timers = append(b.timers, t)
}

// ring makes t due, unless it has been replaced. It goes last, so that timers run in the order that they rang.
func (b *Mailbox) ring(t *timer) {
	b.space.lock()
	defer b.space.mu.Unlock()
	if i := slices.Index(b.timers, t); i >= 0 {
		t.due = true
		b.timers = append(slices.Delete(b.timers, i, i+1), t)
		b.wakeLocked()
	}
}

// dueLocked removes the first timer that is due and returns its name, or "".
func (b *Mailbox) dueLocked() string {
	for i, t := range b.timers {
		if t.due {
			b.timers = slices.Delete(b.timers, i, i+1)
			return t.name
		}
	}
	return ""
}

// Standing returns the Mailbox's topics, and its timers with the time that each has left.
func (b *Mailbox) Standing() (topics []string, timers map[string]time.Duration) {
	b.space.lock()
	defer b.space.mu.Unlock()
	now := b.space.Clock.Now()
	timers = map[string]time.Duration{}
	for _, t := range b.timers {
		timers[t.name] = max(t.at.Sub(now).Round(time.Millisecond), time.Millisecond)
	}
	return b.joinedLocked(), timers
}
