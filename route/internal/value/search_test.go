package value

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestAFinderFindsWhatBytesIndexDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(n int) []byte {
		out := bytes.Repeat([]byte("ab"), n/2)
		for range random.IntN(3) {
			out[random.IntN(len(out))] = 'a'
		}
		return out
	}
	for range 2000 {
		haystack, needle := text(200), text(2+random.IntN(3*shortNeedle))
		finder := Heap.Finder(needle)
		if got, want := finder.Index(haystack), bytes.Index(haystack, needle); got != want {
			t.Fatalf("%s in %s is at %d, not %d", needle, haystack, want, got)
		}
	}
}
