package value

import (
	"errors"
	"math"
)

// ErrMemory is an Arena's error once a run has built too much.
var ErrMemory = errors.New("the run built more than its memory budget allows")

const (
	itemBytes   = 32
	memberBytes = 48

	// maxBuiltDepth leaves room to place the deepest JSON under a path, and
	// still bounds every recursion over a value.
	maxBuiltDepth = 2 * MaxDepth

	// A run is first polled after about firstQuantum bytes of work, and from then on
	// after every workQuantum.
	firstQuantum = 16 << 10
	workQuantum  = 128 << 10
)

// Budget bounds the memory and time that one run spends on values. Once it has
// failed it stays failed and operations give junk quickly, so callers may check
// Err after a whole step.
type Budget struct {
	limit, left int
	small       int // a size that fits however it is escaped
	credit      int // the work that may be done before the next poll; negative after a failure
	asked       int // the most that has been charged and about to be, at a poll
	poll        func() error
	err         error
}

// NewBudget allows limit bytes, or any number if limit is 0. As work goes by it calls
// poll, if that is not nil, and fails with its error.
func NewBudget(limit int, poll func() error) Budget {
	if limit <= 0 {
		limit = math.MaxInt / 8
	}
	return Budget{limit: limit, left: limit, small: limit / widestEscape, credit: firstQuantum, poll: poll}
}

// NewArena returns an Arena with a budget of limit bytes.
func NewArena(limit int) *Arena {
	a := &Arena{Budget: NewBudget(limit, nil)}
	a.Reset()
	return a
}

// Err returns why the budget failed, or nil.
func (a *Arena) Err() error {
	switch {
	case a == nil:
		return nil
	case a.Budget.err == nil && a.Budget.left < 0:
		return ErrMemory
	}
	return a.Budget.err
}

// Failed reports whether there is an Err.
func (a *Arena) Failed() bool { return a.Budget.err != nil || a.Budget.left < 0 }

// Left returns the bytes that remain.
func (a *Arena) Left() int { return max(a.Budget.left, 0) }

// Used returns the bytes that have been charged.
func (a *Arena) Used() int { return a.Budget.limit - a.Left() }

// Needs returns the bytes that have been charged, or that Fits has allowed for.
func (a *Arena) Needs() int { return max(a.Used(), a.Budget.asked) }

// Fits reports whether n more bytes may be allocated, and fails the budget if not.
func (a *Arena) Fits(n int) bool {
	if a == nil {
		return true
	}
	if n > a.Budget.left {
		a.fail(ErrMemory)
	} else if a.Used()+n > a.Budget.asked+workQuantum {
		a.Budget.asked = a.Used() + n
		return a.Poll()
	}
	return a.Budget.err == nil
}

// FitsItems is Fits for an array of n elements.
func (a *Arena) FitsItems(n int) bool { return a.Fits(min(n, math.MaxInt/itemBytes) * itemBytes) }

// Take charges n bytes, and reports whether to go ahead.
func (a *Arena) Take(n int) bool {
	if a == nil {
		return true
	}
	a.Budget.left -= n
	a.Budget.credit -= n
	return a.Budget.left|a.Budget.credit >= 0 || a.Poll()
}

// charge is Take for what has been made already. It leaves a poll that is due to the next Work.
func (a *Arena) charge(n int) {
	a.Budget.left -= n
	a.Budget.credit -= n
	if a.Budget.left < 0 {
		a.Budget.credit = -1
	}
}

// TakeItems is Take for an array of n elements.
func (a *Arena) TakeItems(n int) bool { return a.Take(min(n, math.MaxInt/itemBytes) * itemBytes) }

// Work notes that about n bytes are to be read, and reports whether to go ahead.
func (a *Arena) Work(n int) bool {
	a.Budget.credit -= n
	return a.Budget.credit >= 0 || a.Poll()
}

// HasCredit is Work, except that it reports false when it is time to Poll.
func (a *Arena) HasCredit(n int) bool {
	a.Budget.credit -= n
	return a.Budget.credit >= 0
}

// Poll asks whether the run may go on.
func (a *Arena) Poll() bool {
	b := &a.Budget
	if b.left < 0 {
		b.left = 0
		a.fail(ErrMemory)
	}
	if b.err == nil && b.poll != nil {
		b.err = b.poll()
	}
	b.credit = workQuantum
	if b.err != nil {
		b.credit = -1
	}
	return b.err == nil
}

// Small reports whether a value of this Size or Weight surely fits the budget.
func (a *Arena) Small(size int) bool { return size < a.Budget.small }

// Holds reports whether v, written out in full, fits the budget, and fails the
// budget if not. Shared parts make a value cheap to build however large it is.
func (a *Arena) Holds(v Value) bool {
	return a == nil || v.node == nil || v.Weight() < a.Budget.small && v.node.depth <= maxBuiltDepth || a.holdsLarge(v)
}

func (a *Arena) holdsLarge(v Value) bool {
	size := v.Size()
	if !a.Small(size) && size <= a.Budget.limit {
		size = a.EncodedSize(v)
	}
	if size > a.Budget.limit || v.node.depth > maxBuiltDepth {
		a.fail(ErrMemory)
	}
	return !a.Failed()
}

// EncodedSize estimates the bytes of v as JSON, which takes a look at all of it.
func (a *Arena) EncodedSize(v Value) int {
	if !a.Work(v.Size()) {
		return 0
	}
	return v.Size() + v.escapes()
}

func (a *Arena) fail(err error) {
	if a.Budget.err == nil {
		a.Budget.err, a.Budget.credit = err, -1
	}
}
