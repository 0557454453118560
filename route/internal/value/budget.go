package value

import (
	"errors"
	"math"
)

// ErrMemory stops a run that has built too much.
var ErrMemory = errors.New("the run built more than its memory budget allows")

const (
	// maxBuiltDepth leaves room to place the deepest JSON under a path, and
	// still bounds every recursion over a value.
	maxBuiltDepth = 2 * MaxDepth

	// A run is first polled after about firstQuantum bytes of work, and from then on
	// after every workQuantum.
	firstQuantum = 16 << 10
	workQuantum  = 128 << 10
)

// txco needs a 64-bit system. On another, the product of two sizes could wrap and escape the Budget.
const _ int = 1 << 62

// Budget bounds the memory and the time that one run spends on values.
//
// An Arena charges its Budget before each allocation, and panics when the Budget fails. So no
// caller has a result to check, and none can go on past the limit. Try ends the panic.
type Budget struct {
	limit, left int
	small       int // a size that fits however it is escaped
	reserved    int // the most memory that a step has borrowed for a moment
	quantum     int // the work allowed between the latest poll and the next
	credit      int // what is left of quantum
	polledWork  int // the work done before the latest poll
	poll        func() error
}

// NewBudget allows limit bytes, or any number if limit is 0. As work goes by it calls
// poll, if that is not nil, and fails with its error.
func NewBudget(limit int, poll func() error) Budget {
	if limit <= 0 {
		limit = math.MaxInt / 8
	}
	return Budget{limit: limit, left: limit, small: limit / widestEscape, quantum: firstQuantum, credit: firstQuantum, poll: poll}
}

// stop is the panic of a Budget that has failed.
type stop struct{ err error }

// Stopped returns why a Budget failed, if that is what a recovered panic stands for, or else nil.
func Stopped(recovered any) error {
	s, _ := recovered.(stop)
	return s.err
}

// Try calls work, and returns the error of a Budget that fails in it.
func Try(work func()) (err error) {
	defer func() {
		recovered := recover()
		err = Stopped(recovered)
		if recovered != nil && err == nil {
			panic(recovered)
		}
	}()
	work()
	return nil
}

// Left returns the bytes that remain.
func (a *Arena) Left() int { return max(a.Budget.left, 0) }

// Used returns the bytes that have been charged.
func (a *Arena) Used() int { return a.Budget.limit - a.Left() }

// Needs returns the most memory that the run may have in use at once.
func (a *Arena) Needs() int { return a.Used() + a.Budget.reserved }

// Worked returns how many bytes have been read, written or charged.
func (a *Arena) Worked() int { return a.Budget.polledWork + a.Budget.quantum - a.Budget.credit }

// Charge counts n bytes that are about to be allocated. An Arena's own methods call it, so
// it is only for memory that comes from elsewhere, such as a library.
func (a *Arena) Charge(n int) {
	if a != nil {
		a.Budget.charge(n)
	}
}

func (b *Budget) charge(n int) {
	b.left -= n
	b.credit -= n
	if b.left|b.credit < 0 {
		b.check()
	}
}

// Reserve has the node count n bytes that a step uses for a moment and then gives back.
func (a *Arena) Reserve(n int) {
	a.Budget.reserved = max(a.Budget.reserved, min(n, a.Left()))
	a.Poll()
}

// Work notes that about n bytes are to be read, and polls when that is due.
func (a *Arena) Work(n int) {
	if a == nil {
		return
	}
	a.Budget.credit -= n
	if a.Budget.credit < 0 {
		a.Budget.check()
	}
}

// Poll stops the run unless it may go on. It may wait for memory, or for the run's next turn.
func (a *Arena) Poll() { a.Budget.check() }

func (b *Budget) check() {
	if b.left < 0 {
		panic(stop{ErrMemory})
	}
	b.polledWork += b.quantum - b.credit
	b.quantum, b.credit = workQuantum, workQuantum
	if b.poll == nil {
		return
	}
	if err := b.poll(); err != nil {
		panic(stop{err})
	}
}

// Small reports whether a value of this Size or Weight surely fits the budget.
func (a *Arena) Small(size int) bool { return size < a.Budget.small }

// Limit stops the run unless v, written out in full, fits the budget. Shared parts make a
// value cheap to build however large it is.
func (a *Arena) Limit(v Value) {
	if a == nil || v.node == nil || a.Small(v.Weight()) && v.node.depth <= maxBuiltDepth {
		return
	}
	size := v.Size()
	if !a.Small(size) && size <= a.Budget.limit {
		size = a.EncodedSize(v)
	}
	if size > a.Budget.limit || v.node.depth > maxBuiltDepth {
		panic(stop{ErrMemory})
	}
}

// EncodedSize estimates the bytes of v as JSON, which takes a look at all of it.
func (a *Arena) EncodedSize(v Value) int {
	a.Work(v.Size())
	return v.Size() + v.escapes()
}
