package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
)

// maxShown is how many violations of one check are printed.
const maxShown = 5

// tally is what a soak has counted, and what it has found wrong.
type tally struct {
	mu         sync.Mutex
	out        io.Writer
	counts     map[string]int64
	violations map[string]int64 // by check
}

func (t *tally) count(what string, n int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what] += n
}

// peak keeps the greatest n in place of a count.
func (t *tally) peak(what string, n int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what] = max(t.counts[what], n)
}

func (t *tally) counted(what string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[what]
}

func (t *tally) say(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprintf(t.out, format+"\n", args...)
}

// violate records a failed check, and reports whether it was printed.
func (t *tally) violate(check, format string, args ...any) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.violations[check]++
	shown := t.violations[check] <= maxShown
	if shown {
		fmt.Fprintf(t.out, "VIOLATION of %s: %s\n", check, fmt.Sprintf(format, args...))
	}
	return shown
}

// report prints the counts, and fails if there was a violation.
func (t *tally) report() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(t.out, "%14d  %s\n", t.counts[what], what)
	}
	if len(t.violations) > 0 {
		return fmt.Errorf("violations, by check: %v", t.violations)
	}
	return nil
}
