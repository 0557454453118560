package line

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

// retireAfter is the longest that a worker waits for work.
const retireAfter = time.Second

// Workers take Sessions through their steps, in the order that they were woken. A run needs a large
// stack, and so only workers run rules, and an idle connection has none.
//
// A step may wait for long. So a worker that leaves Sessions in the queue first calls another
// worker, who takes over if the first blocks.
type Workers struct {
	all sync.WaitGroup

	mu       sync.Mutex
	called   *sync.Cond
	queue    []*Session
	head     int  // the index of the first in the queue
	idle     int  // the workers that wait to be called
	calling  bool // whether a worker has been called, and has yet to look at the queue
	shift    int  // counts the times that the idle have been retired
	retiring bool // whether a timer is set for that
	closed   bool
}

// NewWorkers returns Workers, which the caller must Close.
func NewWorkers() *Workers {
	w := new(Workers)
	w.called = sync.NewCond(&w.mu)
	return w
}

func (w *Workers) add(s *Session) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == cap(w.queue) && w.head >= len(w.queue)/2 {
		w.queue, w.head = slices.Delete(w.queue, 0, w.head), 0
	}
	w.queue = append(w.queue, s)
	w.callLocked()
}

func (w *Workers) callLocked() {
	switch {
	case w.calling || w.head == len(w.queue):
		return
	case w.idle > 0:
		w.idle--
		w.called.Signal()
	default:
		w.all.Go(w.work)
	}
	w.calling = true
}

func (w *Workers) work() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for shift := w.shift; ; {
		w.calling = false
		for w.head < len(w.queue) {
			s := w.queue[w.head]
			w.queue[w.head] = nil
			w.head++
			w.callLocked()
			w.mu.Unlock()
			s.takeStep()
			w.mu.Lock()
		}
		if w.closed || w.shift != shift {
			return
		}
		if !w.retiring {
			w.retiring = true
			time.AfterFunc(retireAfter, func() { w.retire(false) })
		}
		w.idle++
		w.called.Wait()
		w.letReadersGoFirstLocked()
	}
}

// letReadersGoFirstLocked has the readers that are ready fill the queue. Otherwise a worker would wake
// and sleep again for each of them.
func (w *Workers) letReadersGoFirstLocked() {
	w.mu.Unlock()
	defer w.mu.Lock()
	runtime.Gosched()
}

// Close has workers end as soon as they find no work. Sessions can still take their steps.
func (w *Workers) Close() { w.retire(true) }

func (w *Workers) retire(forGood bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = w.closed || forGood
	w.shift++
	w.idle, w.retiring = 0, false
	w.called.Broadcast()
}

// Wait waits for the workers to end. It follows Close, and the end of every Session.
func (w *Workers) Wait() { w.all.Wait() }
