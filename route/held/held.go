// Package held bounds the memory and the descriptors that a process holds for its clients.
//
// A Pool is the bound on memory. Each tenant has an Account in it, and each connection
// a Hold in its tenant's. An Account may grow only in proportion to what it leaves
// free, so no tenant can take it all:
//
//   - Small Holds may come to as much as is free. A sixteenth of the Pool is kept for them.
//   - Large Holds may come to as much as is free beyond that, and then wait.
//   - One of them, the lead, may go on to four times as much. So Holds that each have a part
//     of what they need finish one after another, and do not wait for each other.
package held

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// Small is the most that a Hold has while it counts as small.
	Small = 256 << 10

	leadFactor = 4
	// stallAfter is how long others wait behind a lead that gets no further.
	stallAfter = 2 * time.Second
	maxWait    = 10 * time.Second
)

// ErrNoRoom reports that memory was refused.
var ErrNoRoom = errors.New("the node holds all that --max-held-bytes allows for this tenant; try again, send less at once, or raise it")

// Pool is a bound on memory. A nil Pool, and the nil Accounts and Holds that it gives,
// allow everything.
type Pool struct {
	limit int

	mu      sync.Mutex // guards the Accounts and Holds too
	used    int
	windows int // how many have been granted and not released
	waiters []*waiter
}

// NewPool returns a Pool of limit bytes.
func NewPool(limit int) *Pool { return &Pool{limit: limit} }

// Stats is a Pool's state at one moment.
type Stats struct{ Limit, Used, Waiting int }

// Stats returns the Pool's state.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Stats{p.limit, p.used, len(p.waiters)}
}

// Account is what one tenant holds.
type Account struct {
	pool        *Pool
	used, small int
	waiting     int       // what its waiters hold
	lead        *Hold     // or nil
	moved       time.Time // when the lead last grew
}

// Account returns a new Account, which needs no closing.
func (p *Pool) Account() *Account {
	if p == nil {
		return nil
	}
	return &Account{pool: p}
}

// Hold is what one connection or request holds. It is safe for concurrent use.
type Hold struct {
	account *Account
	bytes   int
}

// Hold returns an empty Hold, which its owner must Close.
func (a *Account) Hold() *Hold {
	if a == nil {
		return nil
	}
	return &Hold{account: a}
}

// Close gives back all that h holds.
func (h *Hold) Close() {
	h.locked(func(p *Pool) {
		h.addLocked(-h.bytes)
		p.settleLocked()
	})
}

func (h *Hold) locked(do func(*Pool)) {
	if h != nil {
		p := h.account.pool
		p.mu.Lock()
		defer p.mu.Unlock()
		do(p)
	}
}

// Add counts n bytes that exist already. It reports false if they are more than a small
// Hold would have been granted, and so should not be kept for long.
func (h *Hold) Add(n int) bool {
	within := true
	h.locked(func(*Pool) {
		within = h.bytes+n > Small || h.fitsSmallLocked(n)
		h.addLocked(n)
	})
	return within
}

// Shrink gives n bytes back.
func (h *Hold) Shrink(n int) {
	if n > 0 {
		h.locked(func(p *Pool) {
			h.addLocked(-min(n, h.bytes))
			p.settleLocked()
		})
	}
}

// TryGrow takes n more bytes if that needs no wait, and reports whether it did.
func (h *Hold) TryGrow(n int) bool {
	grown := true
	h.locked(func(*Pool) { grown = h.growLocked(n) })
	return grown
}

// Grow takes n more bytes, and waits for them while that may help. It fails with ErrNoRoom,
// or with ctx's error.
func (h *Hold) Grow(ctx context.Context, n int) error {
	var w *waiter
	h.locked(func(p *Pool) {
		if !h.growLocked(n) {
			w = &waiter{h, n, time.Now(), make(chan error, 1)}
			p.waiters = append(p.waiters, w)
			p.settleLocked()
		}
	})
	if w == nil {
		return nil
	}
	look := time.NewTicker(stallAfter / 8)
	defer look.Stop()
	for done := ctx.Done(); ; {
		select {
		case err := <-w.verdict:
			return err
		case <-look.C:
			h.locked((*Pool).settleLocked)
		case <-done:
			h.locked(func(p *Pool) { p.dismissLocked(w, ctx.Err()) })
			done = nil
		}
	}
}

// Window sets aside from least to most bytes for a stream, which cannot give them back
// before its end. The more windows there are, the smaller the next. It returns 0 if there
// is no room for least.
func (h *Hold) Window(least, most int) (granted int, release func()) {
	if h == nil {
		return most, func() {}
	}
	a, p := h.account, h.account.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	// These parts add up to under half of the Pool for a thousand windows.
	granted = max(least, min(most, p.limit/16/(p.windows+2)))
	if !p.fits(a.used, p.used, granted, 1) {
		granted = least
	}
	if !p.fits(a.used, p.used, granted, leadFactor) {
		return 0, func() {}
	}
	a.used, p.used, p.windows = a.used+granted, p.used+granted, p.windows+1
	return granted, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		a.used, p.used, p.windows = a.used-granted, p.used-granted, p.windows-1
		p.settleLocked()
	}
}

// fits reports whether an Account that has own of what is used may have n more for large work.
func (p *Pool) fits(own, used, n, factor int) bool {
	return (own+n)/factor <= p.limit-p.limit/16-used-n
}

func (h *Hold) fitsSmallLocked(n int) bool {
	a, p := h.account, h.account.pool
	return h.bytes+n <= Small && a.small+n <= p.limit-p.used-n
}

func (h *Hold) growLocked(n int) bool {
	a, p := h.account, h.account.pool
	switch {
	case n == 0, h.fitsSmallLocked(n), p.fits(a.used, p.used, n, 1):
	case h.bytes+n > Small && (a.lead == nil || a.lead == h) && p.fits(a.used, p.used, n, leadFactor):
		a.lead = h
	default:
		return false
	}
	h.addLocked(n)
	if a.lead == h {
		a.moved = time.Now()
	}
	return true
}

func (h *Hold) addLocked(n int) {
	a := h.account
	if h.bytes <= Small {
		a.small -= h.bytes
	}
	h.bytes += n
	a.used += n
	a.pool.used += n
	if h.bytes <= Small {
		a.small += h.bytes
		if n < 0 && a.lead == h {
			a.lead = nil
		}
	}
}

type waiter struct {
	hold    *Hold
	bytes   int
	since   time.Time
	verdict chan error
}

// dismissLocked ends a wait, unless it has ended.
func (p *Pool) dismissLocked(w *waiter, verdict error) {
	if i := slices.Index(p.waiters, w); i >= 0 {
		p.waiters = slices.Delete(p.waiters, i, i+1)
		w.verdict <- verdict
	}
}

// settleLocked grants the waiters what it can, and refuses those who would wait in vain.
func (p *Pool) settleLocked() {
	if len(p.waiters) == 0 {
		return
	}
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		granted := w.hold.growLocked(w.bytes)
		if granted {
			w.verdict <- nil
		}
		return granted
	})

	waiting, now := 0, time.Now()
	for _, w := range p.waiters {
		w.hold.account.waiting = 0
	}
	for _, w := range p.waiters {
		w.hold.account.waiting += w.hold.bytes
		waiting += w.hold.bytes
	}
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		a := w.hold.account
		var refused bool
		switch {
		case now.Sub(w.since) >= maxWait:
			refused = true
		case w.hold.bytes+w.bytes <= Small:
		case a.lead != nil && a.lead != w.hold:
			refused = now.Sub(a.moved) >= stallAfter
		default: // It is next in line: is there room once all who are not waiting have finished?
			refused = !p.fits(a.waiting, waiting, w.bytes, leadFactor)
		}
		if refused {
			a.waiting, waiting = a.waiting-w.hold.bytes, waiting-w.hold.bytes
			w.verdict <- ErrNoRoom
		}
		return refused
	})
}
