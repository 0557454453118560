package value

import (
	"errors"
	"math"
)

// ErrMemory is a Budget's error once a run has built too much.
var ErrMemory = errors.New("the run built more than its memory budget allows")

const (
	itemBytes   = 32
	memberBytes = 48

	// maxBuiltDepth leaves room to place the deepest JSON under a path, and
	// still bounds every recursion over a value.
	maxBuiltDepth = 2 * MaxDepth

	// workQuantum is roughly how many bytes a run handles between two looks at
	// the clock.
	workQuantum = 256 << 10
)

// Budget bounds the memory and time that one run spends on values. Once it has
// failed it stays failed and operations give junk quickly, so callers may check
// Err after a whole step. A nil Budget allows everything.
type Budget struct {
	limit, used int
	small       int // a size that fits however it is escaped
	work        int
	interrupted func() error
	err         error
}

// NewBudget allows limit bytes, or any number if limit is 0. It polls
// interrupted, if not nil, as work goes by.
func NewBudget(limit int, interrupted func() error) Budget {
	if limit <= 0 {
		limit = math.MaxInt / 8
	}
	return Budget{limit: limit, small: limit/widestEscape - sizeOverhead, interrupted: interrupted}
}

// Err returns why the budget failed, or nil.
func (b *Budget) Err() error {
	if b == nil {
		return nil
	}
	return b.err
}

// Take charges n bytes that are about to be allocated, and reports whether to
// go ahead.
func (b *Budget) Take(n int) bool {
	if b == nil {
		return true
	}
	if n > b.limit-b.used {
		b.fail(ErrMemory)
		return false
	}
	b.used += n
	return b.Work(n)
}

// TakeItems is Take for an array of n elements.
func (b *Budget) TakeItems(n int) bool { return b.Take(min(n, math.MaxInt/itemBytes) * itemBytes) }

// TakeMembers is Take for an object of n keys.
func (b *Budget) TakeMembers(n int) bool { return b.Take(n * memberBytes) }

// Work notes that about n bytes are to be read, and reports whether to go ahead.
func (b *Budget) Work(n int) bool {
	if b.work += n; b.work > workQuantum {
		b.Poll()
	}
	return b.err == nil
}

// Left returns the bytes that remain.
func (b *Budget) Left() int { return b.limit - b.used }

// Poll fails the budget if the run has been interrupted.
func (b *Budget) Poll() {
	b.work = 0
	if b.interrupted != nil {
		b.fail(b.interrupted())
	}
}

// Holds reports whether v, written out in full, fits the budget. Shared parts
// make a value cheap to build however large it is.
func (b *Budget) Holds(v Value) bool {
	// For a parsed container, this counts the whole text that it lies in.
	if n := v.node; b != nil && n != nil && n.size+len(v.text) < b.small && n.depth <= maxBuiltDepth {
		return b.err == nil
	}
	return b.holdsLarge(v)
}

func (b *Budget) holdsLarge(v Value) bool {
	size := v.Size()
	if b != nil && size > b.small && size <= b.limit && b.Work(size) {
		size += v.escapes()
	}
	return b.holds(size, v.depth())
}

// held returns v, or null if the budget does not hold it.
func (b *Budget) held(v Value) Value {
	if !b.Holds(v) {
		return NewNull()
	}
	return v
}

func (b *Budget) holds(size int, depth int32) bool {
	if b == nil {
		return true
	}
	if size > b.limit || depth > maxBuiltDepth {
		b.fail(ErrMemory)
	}
	return b.err == nil
}

func (b *Budget) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}
