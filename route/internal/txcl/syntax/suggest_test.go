package syntax

import (
	"math/rand/v2"
	"testing"

	"github.com/hbollon/go-edlib"
)

func TestClosestAgreesWithTheEditDistance(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string {
		letters := make([]byte, 1+random.IntN(10))
		for i := range letters {
			letters[i] = "abc"[random.IntN(3)]
		}
		return string(letters)
	}
	for range 20_000 {
		typed, candidates := word(), []string{word(), word(), word()}
		want, fewest := "", min(1+len(typed)/4, maxSlips)+1
		for _, c := range candidates {
			if slips := edlib.OSADamerauLevenshteinDistance(typed, c); slips < fewest {
				want, fewest = c, slips
			}
		}
		if got := Closest(typed, candidates); got != want {
			t.Fatalf("%q among %q: got %q, want %q", typed, candidates, got, want)
		}
	}
}
