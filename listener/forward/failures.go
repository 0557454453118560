package forward

import (
	"iter"
	"maps"
	"sync"
	"time"

	"github.com/txco/txco/route/processor"
)

const (
	// passOverFor is how long a destination that has failed comes last.
	passOverFor = 30 * time.Second
	// maxFailures bounds the destinations that are remembered for one tenant.
	maxFailures = 1024
	// maxKeyBytes is more than any real address and name take.
	maxKeyBytes = 1024
)

// failures remembers the destinations that could not be reached lately.
type failures struct {
	mu    sync.Mutex
	until map[string]map[processor.Destination]time.Time // by tenant
}

// order yields the destinations in the order to try them: those that have failed lately go last.
func (f *failures) order(destinations []processor.Destination) iter.Seq[processor.Destination] {
	return func(yield func(processor.Destination) bool) {
		var last []processor.Destination
		for _, to := range destinations {
			if f.passesOver(to) {
				last = append(last, to)
			} else if !yield(to) {
				return
			}
		}
		for _, to := range last {
			if !yield(to) {
				return
			}
		}
	}
}

// passesOver lets one caller try a destination whose time is up, and holds the rest back meanwhile.
func (f *failures) passesOver(to processor.Destination) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	until, failed := f.until[to.Tenant][to]
	if failed && time.Now().After(until) {
		f.until[to.Tenant][to] = time.Now().Add(passOverFor)
		return false
	}
	return failed
}

// note records how a dial went.
func (f *failures) note(to processor.Destination, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	failed := f.until[to.Tenant]
	if err == nil || len(to.Address)+len(to.Via) > maxKeyBytes {
		delete(failed, to)
		return
	}
	if failed == nil {
		failed = map[processor.Destination]time.Time{}
		f.until[to.Tenant] = failed
	}
	now := time.Now()
	if len(failed) >= maxFailures {
		maps.DeleteFunc(failed, func(_ processor.Destination, until time.Time) bool { return now.After(until) })
	}
	if len(failed) < maxFailures {
		failed[to] = now.Add(passOverFor)
	}
}

func newFailures() *failures {
	return &failures{until: map[string]map[processor.Destination]time.Time{}}
}
