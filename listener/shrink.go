package listener

import "runtime"

// minSurge is how many more connections it takes to be worth a collection.
const minSurge = 1000

// stackShrinker returns the memory of connections that have gone idle. A run
// doubles its goroutine's stack, and only a collection halves it again. The
// collector is not paced by unused stack, so it lags behind a wave of clients.
//
// A collection is due each time the open connections pass their record by a
// quarter. The record never falls, so no client can ask for more of them.
type stackShrinker struct {
	record int
	due    chan struct{}
}

// observe is told the number of open connections, by one caller at a time.
func (s *stackShrinker) observe(open int) {
	if open >= s.record+max(minSurge, s.record/4) {
		s.record = open
		notify(s.due)
	}
}

// run makes the collections until stop is closed.
func (s *stackShrinker) run(stop <-chan struct{}) {
	for {
		select {
		case <-s.due:
			runtime.GC()
		case <-stop:
			return
		}
	}
}
