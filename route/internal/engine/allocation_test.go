// The race detector allocates by itself, and empties pools at random.
//go:build !race

package engine

import (
	"strings"
	"testing"
)

// What the two sizes have in common, such as a request's headers, is left out by comparing them.
func TestEveryEntryChargesForWhatItAllocates(t *testing.T) {
	eachRule(t, func(rule string, small, large cost) {
		const slack = 4 * smallBytes // less than half of one uncharged copy
		factor := 2
		if strings.Contains(rule, "txco://kv/") { // SQL copies each value, in commits that are bounded by themselves
			factor = 6
		}
		if allocated, charged := large.allocated-small.allocated, large.charged-small.charged; allocated > factor*charged+slack {
			t.Errorf("%s: a larger input allocates %d bytes more, and is charged %d more", rule, allocated, charged)
		}
	})
}
