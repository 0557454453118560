package store

import (
	"context"
	"sync"
	"time"
)

// abandonAfter is how long a read may outlast its caller: enough to dial past dead hosts.
const abandonAfter = 10 * time.Second

// finisher lets reads run on after their callers have given up. pgx ends the
// connection of a query or a dial that is cancelled, so a rule with a short timeout
// would otherwise empty the pool for every tenant, and never fill it again.
type finisher struct {
	slots   chan struct{}
	open    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

func newFinisher(reads int) *finisher {
	f := &finisher{slots: make(chan struct{}, reads)}
	f.open, f.stop = context.WithCancel(context.Background())
	return f
}

// close ends the reads that are left.
func (f *finisher) close() {
	if f != nil {
		f.stop()
		f.running.Wait()
	}
}

// finish returns the result of read, or ctx's error if that ends first. With no
// finisher, read ends with ctx.
func finish[T any](ctx context.Context, f *finisher, read func(context.Context) ([]T, error)) ([]T, error) {
	if f == nil {
		return read(ctx)
	}
	select {
	case f.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var found []T
	done := make(chan error, 1)
	own, cancel := context.WithCancel(f.open)
	f.running.Go(func() {
		defer func() { cancel(); <-f.slots }()
		var err error
		found, err = read(own)
		done <- err
	})
	select {
	case err := <-done:
		return found, err
	case <-ctx.Done():
		timer := time.AfterFunc(abandonAfter, cancel)
		context.AfterFunc(own, func() { timer.Stop() })
		return nil, ctx.Err()
	}
}
