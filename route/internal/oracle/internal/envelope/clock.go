package envelope

import "time"

// Instant is a reading of the monotonic clock. Taking one costs half of what
// time.Now does, and every run takes two.
type Instant time.Duration

var epoch = time.Now()

// Now returns the present Instant.
func Now() Instant { return Instant(time.Since(epoch)) }

// Age returns the time since t.
func (t Instant) Age() time.Duration { return time.Duration(Now() - t) }

// Time returns what the wall clock showed at t.
func (t Instant) Time() time.Time {
	now := time.Now()
	return now.Add(time.Duration(t) - now.Sub(epoch))
}
