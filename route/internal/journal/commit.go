package journal

import (
	"context"
	"sync/atomic"
)

// Commit is the writes that reach the disk together. Commits end in order, and once one has failed,
// so has any later one that had begun to gather.
type Commit struct {
	journal *Journal
	number  uint64
	done    chan struct{}
	waiters atomic.Int32
	ended   atomic.Bool
	err     error // set before ended

	// Under the Journal's lock.
	lanes  []*Lane
	wakers []Waker
}

// Waker is told that a Commit has ended. Wake must not block.
type Waker interface{ Wake() }

// Result reports whether c has ended, and why it failed. A nil Commit has succeeded.
func (c *Commit) Result() (ended bool, _ error) {
	switch {
	case c == nil:
		return true, nil
	case c.ended.Load():
		return true, c.err
	}
	return false, nil
}

// Notify has c begin as soon as it can, and wakes w when it has ended.
func (c *Commit) Notify(w Waker) {
	c.journal.Lock()
	defer c.journal.Unlock()
	if c.ended.Load() {
		w.Wake()
		return
	}
	c.wakers = append(c.wakers, w)
	c.hurry()
}

// Wait has c begin as soon as it can, and returns once it is on disk, has failed, or ctx has ended.
func (c *Commit) Wait(ctx context.Context) error {
	if ended, err := c.Result(); ended {
		return err
	}
	c.hurry()
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// hurry starts a Commit that is still gathering. None starts before somebody waits for it, so a
// client's pipelined writes share one.
func (c *Commit) hurry() {
	if c.journal.gathering.Load() == c {
		c.waiters.Add(1)
		c.journal.start()
	}
}

// Watermark is the latest Commit that has a write which one connection or request has made or
// read. Nothing that it says may leave the node before that is on disk. The zero Watermark waits
// for nothing, and it is safe for concurrent use.
type Watermark struct{ latest atomic.Pointer[Commit] }

// RaiseLocked makes w wait for c too, which may be nil. A failure is never forgotten.
func (w *Watermark) RaiseLocked(c *Commit) {
	if old := w.latest.Load(); c != nil && (old == nil || old.number < c.number && old.err == nil) {
		w.latest.Store(c)
	}
}

// GiveUp takes the pending Commit for one that has failed, unless it has ended. So nobody waits for it again.
func (w *Watermark) GiveUp(why error) {
	c := w.latest.Load()
	c.journal.Lock()
	defer c.journal.Unlock()
	if c = w.latest.Load(); !c.ended.Load() {
		failed := &Commit{journal: c.journal, number: c.number, err: why}
		failed.ended.Store(true)
		w.latest.Store(failed)
	}
}

// Pending returns the Commit to wait for, which may have failed, or nil if all is on disk.
func (w *Watermark) Pending() *Commit {
	c := w.latest.Load()
	if ended, err := c.Result(); ended && err == nil {
		return nil
	}
	return c
}

// Wait waits for the pending Commit, if there is one.
func (w *Watermark) Wait(ctx context.Context) error { return w.Pending().Wait(ctx) }
