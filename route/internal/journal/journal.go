// Package journal is the gate between writes that have been made in memory, and all that could tell
// of them. It gathers every tenant's writes into one Commit at a time, and each connection's
// Watermark says which Commit its output waits for.
//
// What is written is the business of the Journal's Parts, such as kv. They keep their memory under
// the Journal's lock, so that a write joins its Commit, and a failed Commit is undone, in one step.
package journal

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/store"
)

const (
	// commitTimeout bounds a commit, as far as the database can be interrupted.
	commitTimeout = 10 * time.Second
	// maxLinger is how long after one commit the next may wait for more writers.
	maxLinger = 500 * time.Microsecond
)

var (
	errClosed  = fmt.Errorf("%w: the node is stopping", store.ErrUnavailable)
	errTimeout = fmt.Errorf("%w: it was busy or locked for %v, and nothing was changed; try again", store.ErrUnavailable, commitTimeout)
)

// Part is a kind of data whose writes go through a Journal.
type Part interface {
	// TakeLocked returns the writes that have gathered since it was last called, or nil.
	TakeLocked() Batch
	// ForgetLocked drops all that it has of a tenant who has been deleted from the store.
	ForgetLocked(tenant string)
}

// Batch is one Part's writes in one Commit.
type Batch interface {
	Write(context.Context, *store.Tx) error
	// EndLocked follows the Commit. If that has failed, memory must go back to what is on disk.
	EndLocked(failure error)
}

// Options are what a Journal works with.
type Options struct {
	Store  *store.Store
	Logger *zap.Logger
	Errors *errlog.Log
	// Memory returns the account that a tenant's uncommitted bytes count against.
	Memory func(tenant string) *held.Account
}

// Journal is safe for concurrent use. The methods whose names end in Locked need its lock.
type Journal struct {
	// Fixed.
	options   Options
	due       chan struct{} // signals that somebody waits for the Commit that is gathering
	writer    chan struct{} // a lock, taken in turn, for a transaction and the change to memory that follows it
	stop      chan struct{}
	committer sync.WaitGroup

	stalled   atomic.Bool
	gathering atomic.Pointer[Commit] // changed under the lock

	sync.Mutex
	parts    []Part
	lanes    map[string]*Lane
	progress chan struct{} // nil unless a write waits for room
	closed   bool
}

// Open starts a Journal, which the caller must Close.
func Open(options Options) *Journal {
	j := &Journal{options: options, lanes: map[string]*Lane{}}
	j.due, j.writer, j.stop = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
	j.gathering.Store(&Commit{journal: j, number: 1, done: make(chan struct{})})
	options.Store.OnStall(func() { j.report("", store.ErrStalled.Error()) }) // for the operator, even if no rule stores
	j.committer.Go(j.commitLoop)
	return j
}

// Add has each Commit include a Part's writes.
func (j *Journal) Add(p Part) {
	j.Lock()
	defer j.Unlock()
	j.parts = append(j.parts, p)
}

// Close commits what has gathered, and refuses later writes.
func (j *Journal) Close() {
	j.Lock()
	j.closed = true
	j.Unlock()
	close(j.stop)
	j.committer.Wait()
}

// Health returns why a write cannot be expected to reach the disk, or nil.
func (j *Journal) Health() error {
	if err := j.options.Store.Health(); err != nil || !j.stalled.Load() {
		return err
	}
	return store.ErrStalled
}

// RefusalLocked returns why a write by the owner of w must fail at once, or nil. A write that
// followed a lost one would leave a gap among the connection's writes.
func (j *Journal) RefusalLocked(w *Watermark) error {
	if _, err := w.Pending().Result(); err != nil {
		return err
	}
	if j.closed {
		return errClosed
	}
	return j.Health()
}

func (j *Journal) start() {
	select {
	case j.due <- struct{}{}:
	default:
	}
}

func (j *Journal) commitLoop() {
	var writers int32
	lingering := time.NewTimer(0)
	for open := true; open; {
		select {
		case <-j.due:
		case <-j.stop:
			open = false
		}
		c := j.gathering.Load()
		j.linger(c, writers, lingering.C)
		_ = j.Exclusively(context.Background(), j.commit) // whose writers hear of a failure
		if writers = c.waiters.Load(); writers > 1 {
			lingering.Reset(maxLinger)
		}
	}
}

// linger lets a Commit gather until as many wait for it as did for the one before. Clients that have
// just been answered are about to write again, and a commit costs as much as dozens of writes.
func (j *Journal) linger(c *Commit, writers int32, timeout <-chan time.Time) {
	for writers > 1 && c.waiters.Load() < writers {
		select {
		case <-j.due:
		case <-timeout:
			writers = 0
		}
	}
	runtime.Gosched() // so that runs which are ready to write join too
}

// Exclusively calls change between two commits. It is for a transaction that memory must follow.
func (j *Journal) Exclusively(ctx context.Context, change func() error) error {
	select {
	case j.writer <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-j.writer }()
	defer store.Watch(j.setStalled)()
	return change()
}

func (j *Journal) setStalled(stalled bool) {
	j.Lock()
	defer j.Unlock()
	j.stalled.Store(stalled)
	if !stalled {
		j.options.Logger.Info("a stalled commit has ended")
		return
	}
	j.options.Logger.Error("a commit has stalled", zap.Error(store.ErrStalled))
	for _, l := range j.lanes {
		if l.writing+l.gathering > 0 {
			j.report(l.tenant, "writes are waiting, and their replies too, because "+store.ErrStalled.Error())
		}
	}
	j.MadeRoomLocked() // so that those who wait for room learn of it
}

// RemoveTenant calls remove, which deletes a tenant from the store, and has the Parts follow.
func (j *Journal) RemoveTenant(ctx context.Context, tenant string, remove func() error) error {
	forget := func() error {
		if err := remove(); err != nil {
			return err
		}
		j.Lock()
		defer j.Unlock()
		for _, p := range j.parts {
			p.ForgetLocked(tenant)
		}
		delete(j.lanes, tenant)
		return nil
	}
	if j.options.Store.Shared() { // whose own locks order the deletion, and let other tenants' commits go on
		return forget()
	}
	return j.Exclusively(ctx, forget)
}

func (j *Journal) commit() error {
	j.Lock()
	c, batches := j.takeLocked()
	j.Unlock()
	err := j.write(batches)

	j.Lock()
	defer j.Unlock()
	if c.lanes != nil { // or else those who wait for a fold would start one empty commit after another
		defer j.MadeRoomLocked()
	}
	j.endLocked(c, batches, err)
	if err != nil { // and what has gathered meanwhile may rest on it
		c, batches = j.takeLocked()
		j.endLocked(c, batches, err)
	}
	return err
}

// takeLocked ends the gathering of one Commit, and begins that of the next.
func (j *Journal) takeLocked() (c *Commit, batches []Batch) {
	select {
	case <-j.due: // which was for this one
	default:
	}
	c = j.gathering.Load()
	j.gathering.Store(&Commit{journal: j, number: c.number + 1, done: make(chan struct{})})
	for _, l := range c.lanes {
		l.beginLocked()
	}
	for _, p := range j.parts {
		if batch := p.TakeLocked(); batch != nil {
			batches = append(batches, batch)
		}
	}
	return c, batches
}

func (j *Journal) write(batches []Batch) error {
	if batches == nil {
		return nil
	}
	err := j.options.Store.Transact(commitTimeout, func(ctx context.Context, tx *store.Tx) error {
		for _, batch := range batches {
			if err := batch.Write(ctx, tx); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, context.DeadlineExceeded) { // a commit that is cut short has another error
		err = errTimeout
	} else if err != nil && !errors.Is(err, store.ErrUnavailable) {
		j.options.Logger.Error("a commit failed", zap.Error(err))
		err = fmt.Errorf("%w: a commit failed; the operator's log says why", store.ErrUnavailable)
	}
	return err
}

func (j *Journal) endLocked(c *Commit, batches []Batch, failure error) {
	for _, batch := range batches {
		batch.EndLocked(failure)
	}
	for _, l := range c.lanes {
		l.endLocked()
		if failure != nil {
			j.report(l.tenant, "writes were not saved, and so not acknowledged, because "+failure.Error())
		}
	}
	c.err = failure
	c.ended.Store(true)
	close(c.done)
	for _, w := range c.wakers {
		w.Wake()
	}
	c.lanes, c.wakers = nil, nil
}

func (j *Journal) report(tenant, cause string) {
	j.options.Errors.Add(errlog.Report{Tenant: tenant, Kind: errlog.Store, Cause: cause})
}
