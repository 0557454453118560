// Package fairrate holds a tenant's connections to one rate of events between them. When they want
// more, the connections that take most are refused, and the others wait their turn.
package fairrate

import (
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// memory is about how long an event counts towards what a connection has taken lately.
	memory = time.Second
	// maxWait is how long a connection that has taken nothing may wait. One that has taken n events
	// lately may wait for one part in n+1 of it, so a long queue turns the busiest away first.
	maxWait = 3 * time.Second
	// busy is how many events make a connection the likely cause of a shortage.
	busy = 3
)

// Limiter is one tenant's rate. It is safe for concurrent use.
type Limiter struct {
	mu      sync.Mutex
	bucket  *rate.Limiter
	total   Share // of all the connections
	largest Share // of any one, even if it has closed since
}

// New returns a Limiter of so many events a second, with bursts.
func New(perSecond float64, burst int) *Limiter {
	return &Limiter{bucket: rate.NewLimiter(rate.Limit(perSecond), burst)}
}

// Share counts a connection's recent events. The zero Share has had none.
type Share struct {
	events float64
	at     time.Time
}

// fade forgets a part of the events, for the time that has passed.
func (s *Share) fade(now time.Time) {
	s.events *= math.Exp(-float64(now.Sub(s.at)) / float64(memory))
	s.at = now
}

// Take admits an event of a connection, after a wait that may be zero, or else reports false.
func (l *Limiter) Take(own *Share) (wait time.Duration, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for _, share := range []*Share{own, &l.total, &l.largest} {
		share.fade(now)
	}
	reservation := l.bucket.ReserveN(now, 1)
	wait = reservation.DelayFrom(now)
	if wait > l.patience(own) {
		reservation.CancelAt(now)
		return 0, false
	}
	own.events++
	l.total.events++
	l.largest.events = max(l.largest.events, own.events)
	return wait, true
}

// patience returns how long a connection may wait for an event.
func (l *Limiter) patience(own *Share) time.Duration {
	takesMost := own.events >= l.total.events/2
	// With no busy connection to blame, the tenant has too many clients, and a queue would only hide that.
	oneTooMany := own.events == 0 && l.largest.events < busy
	if takesMost || oneTooMany {
		return 0
	}
	return time.Duration(float64(maxWait) / (1 + own.events))
}
