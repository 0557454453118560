package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	// inspectEvery is how soon an idle store notices a fault, or its end.
	inspectEvery = time.Second
	// verifyRest is how many times its own length passes between one reading of the
	// whole file and the next, since another program's writes may ask for many.
	verifyRest = 20
)

// Why a SQLite store is failing. Tenants may read these, so they name no path.
var (
	errGone    = fmt.Errorf("%w: its files were deleted or replaced, so nothing can be saved; put them back, or stop txco and restore a backup into a new data directory", ErrUnavailable)
	errDamaged = fmt.Errorf("%w: %s is damaged, so nothing can be saved; stop txco and restore a backup into a new data directory", ErrUnavailable, FileName)
	errFull    = fmt.Errorf("%w: its disk is full; free some space in the data directory, and try again", ErrUnavailable)
	errLocked  = fmt.Errorf("%w: another program has locked %s, and nothing was changed; end that program, and try again", ErrUnavailable, FileName)
)

// StallAfter is how long a commit may take before the store counts as failing.
const StallAfter = 3 * time.Second

// ErrStalled reports such a commit.
var ErrStalled = fmt.Errorf("%w: a commit has not ended within %v; check the store's disk", ErrUnavailable, StallAfter)

// Watch calls stalled with true if stop has not been called within StallAfter, and then with false
// once it is. The last part of that time is counted by itself, so that a commit has a chance to end
// after the whole process has been paused.
func Watch(stalled func(bool)) (stop func()) {
	const lastPart = StallAfter / 6
	stopped, over := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(StallAfter-lastPart, func() {
		defer close(over)
		select {
		case <-stopped:
		case <-time.After(lastPart):
			stalled(true)
			<-stopped
			stalled(false)
		}
	})
	return func() {
		if !timer.Stop() {
			close(stopped)
			<-over
		}
	}
}

// OnStall has report called whenever a transaction that writes to a SQLite file has taken StallAfter.
func (s *Store) OnStall(report func()) {
	if h := s.health(); h != nil {
		h.onStall.Store(&report)
	}
}

func (h *health) setStalled(stalled bool) {
	if !stalled {
		h.stalls.Add(-1)
		return
	}
	if report := h.onStall.Load(); report != nil {
		(*report)()
	}
	h.stalls.Add(1)
}

// health returns nil unless the store is a SQLite file.
func (s *Store) health() *health {
	local, _ := s.dialect.(sqlite)
	return local.health
}

// Health returns why a SQLite store cannot keep what it is given, or nil.
func (s *Store) Health() error {
	switch h := s.health(); {
	case h == nil:
		return nil
	case h.stalls.Load() > 0:
		return ErrStalled
	default:
		return *h.reported.Load()
	}
}

// health watches over a SQLite store on disk. SQLite itself goes on committing
// to a file that has been deleted or cut short.
type health struct {
	// Fixed.
	logger   *zap.Logger
	checkers *sql.DB    // keeps no idle connection, whose cache would hide damage
	pin      *sql.Conn  // keeps the write-ahead log from being removed and made anew
	files    *diskFiles // nil until the store is open
	reserve  reserve
	stop     context.CancelFunc

	watcher  sync.WaitGroup
	reported atomic.Pointer[error] // the fault that was logged last
	stalls   atomic.Int32          // the transactions under way that have taken StallAfter
	onStall  atomic.Pointer[func()]

	// mu is held during a commit, to tell the store's own writes from another program's.
	mu      sync.Mutex
	seen    diskState // when the files were last looked at
	suspect bool      // the file needs verifying
	// The faults, gravest first. The first two refuse every write.
	gone, damaged, unwritable error
}

func newHealth(connector driver.Connector, logger *zap.Logger) *health {
	h := &health{logger: logger, stop: func() {}}
	h.reported.Store(new(error))
	h.checkers = sql.OpenDB(guardedConnector{connector, h})
	h.checkers.SetMaxIdleConns(0)
	return h
}

// guardedConnector opens no connection to files other than the store's. One to an
// empty file would delete the write-ahead log.
type guardedConnector struct {
	driver.Connector
	health *health
}

func (c guardedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	if err := c.health.checkFiles(); err != nil {
		return nil, err
	}
	return c.Connector.Connect(ctx)
}

// start watches the files of s, until close.
func (h *health) start(ctx context.Context, s *Store, name string) (err error) {
	h.pin, err = h.checkers.Conn(ctx)
	if err != nil {
		return err
	}
	_, err = h.pin.ExecContext(ctx, `SELECT 1 FROM migrations`) // a read takes the lock that pins
	if err != nil {
		return err
	}
	h.files, err = openDiskFiles(name)
	if err != nil {
		return err
	}
	h.seen, err = h.files.stat()
	if err != nil {
		return err
	}
	h.suspect = true // of what befell it while it was closed
	life, stop := context.WithCancel(context.Background())
	h.stop = stop
	h.watcher.Go(func() { h.watch(life, s) })
	return nil
}

// stopWatching comes before the store's connections close.
func (h *health) stopWatching() {
	h.stop()
	h.watcher.Wait()
}

// close comes after them, because closing a file drops the process's locks on it.
func (h *health) close() (err error) {
	if h.pin != nil {
		err = h.pin.Close()
	}
	err = errors.Join(err, h.checkers.Close())
	if h.files != nil {
		err = errors.Join(err, h.files.db.Close())
	}
	return err
}

func (h *health) watch(ctx context.Context, s *Store) {
	nextVerify := time.Now().Add(inspectEvery / 2) // so that a large store is no slower to start
	tick := time.NewTicker(inspectEvery)
	defer tick.Stop()
	for {
		h.inspect(ctx, s)
		if began := time.Now(); began.After(nextVerify) {
			h.verify(ctx, s)
			nextVerify = time.Now().Add(verifyRest * time.Since(began))
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

// inspect looks at the files and their disk, and tries whether writes that failed work again.
func (h *health) inspect(ctx context.Context, s *Store) {
	if h.check() != nil {
		return
	}
	if !hasRoom(h.files.name, minFreeBytes) {
		h.setUnwritable(errFull)
		return
	}
	if s.Health() == nil {
		h.reserve.refill()
		return
	}
	err := s.transact(ctx, func(t *Tx) error { return t.exec(ctx, writePage) })
	if err == nil {
		h.setUnwritable(nil)
	}
}

// verify has SQLite read the whole file, if it is suspect.
func (h *health) verify(ctx context.Context, s *Store) {
	h.mu.Lock()
	due := h.suspect
	h.suspect = false
	h.mu.Unlock()
	if !due {
		return
	}
	var verdict string
	err := h.checkers.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict)

	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case err == nil && verdict == "ok":
		if h.damaged != nil {
			s.dropIdle() // their caches may hold damaged pages
		}
		h.damaged = nil
	case err == nil || errors.Is(storageFault(err), errDamaged):
		h.damaged = errDamaged
	default:
		h.suspect = true
	}
	_ = h.checkLocked(false) // which reports the verdict, unless the file has changed again
}

// check returns why nothing may be written, or nil.
func (h *health) check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.checkLocked(false)
}

// checkFiles returns what is plainly wrong with the files, or nil. It does not wait for a commit.
func (h *health) checkFiles() error {
	if h.files == nil {
		return nil
	}
	_, err := h.files.stat()
	return err
}

// checkLocked is check. With committed, a change to the file is the store's own.
func (h *health) checkLocked(committed bool) error {
	if h.files == nil {
		return nil
	}
	now, err := h.files.stat()
	if err == nil && (now.dbBytes != h.seen.dbBytes || !now.dbModified.Equal(h.seen.dbModified) || now.walBytes < h.seen.walBytes) {
		h.suspect = h.suspect || !committed
		err = h.files.checkHeader(now.dbBytes, now.dbBytes < h.seen.dbBytes)
	}
	if err == nil {
		h.seen = now
	}
	if errors.Is(err, errDamaged) {
		h.damaged, h.gone = err, nil
		h.suspect = true // so that a repair is noticed
	} else {
		h.gone = err
	}
	h.reportLocked()
	return cmp.Or(h.gone, h.damaged)
}

// commit commits tx, and fails unless that went to files which the next start will find.
func (h *health) commit(tx *sql.Tx) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.checkLocked(false); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	if err := h.checkLocked(true); err != nil {
		return fmt.Errorf("%w; this change may or may not have been made", err)
	}
	return nil
}

// failed takes note of a failure that SQLite reported.
func (h *health) failed(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if errors.Is(err, errDamaged) {
		h.suspect = h.suspect || h.damaged == nil
		h.damaged = err
	} else {
		h.unwritable = cmp.Or(h.unwritable, err) // a second wording is not a second fault
	}
	_ = h.checkLocked(false) // which reports it, or its graver cause
}

func (h *health) setUnwritable(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unwritable = err
	h.reportLocked()
}

// reportLocked logs and publishes the gravest fault, if that has changed.
func (h *health) reportLocked() {
	fault := cmp.Or(h.gone, h.damaged, h.unwritable)
	if errors.Is(fault, *h.reported.Load()) {
		return
	}
	h.reported.Store(&fault)
	if fault == nil {
		h.logger.Info("store recovered", zap.String("file", h.files.name))
	} else {
		h.logger.Error("store failing", zap.String("file", h.files.name), zap.Error(fault))
	}
}
