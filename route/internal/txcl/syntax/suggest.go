package syntax

import "strings"

const (
	// maxWordBytes bounds a word that is compared for its spelling.
	maxWordBytes = 128
	maxSlips     = 3
)

// Closest returns the candidate that word is most likely a misspelling of, or ""
// if none is near.
func Closest(word string, candidates []string) (best string) {
	if len(word) > maxWordBytes {
		return ""
	}
	slips := min(1+len(word)/4, maxSlips)
	word = strings.ToLower(word)
	for _, c := range candidates {
		for isWithin(slips, word, strings.ToLower(c)) {
			best = c
			slips-- // so that only a nearer one replaces it
		}
	}
	return best
}

// Suggest returns "; did you mean …?" if word is near a candidate, or else the zero Hint.
// The prefix is written before the word, and before the candidate.
func Suggest(prefix, word string, candidates []string) Hint {
	if c := Closest(word, candidates); c != "" {
		return DidYouMean(prefix+word, prefix+c)
	}
	return Hint{}
}

// DidYouMean returns the Hint to replace what is written with what was probably meant.
func DidYouMean(written, meant string) Hint {
	return Hint{"; did you mean " + meant + "?", Fix{Old: written, New: meant}}
}

// isWithin reports whether so many insertions, deletions, changes and swaps of neighbours can turn a
// into b. With few slips that is far quicker than working out the distance.
func isWithin(slips int, a, b string) bool {
	if max(len(a)-len(b), len(b)-len(a)) > slips {
		return false
	}
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return true
	}
	slips--
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return isWithin(slips, a[1:], b) || isWithin(slips, a, b[1:]) || isWithin(slips, a[1:], b[1:]) || swapped && isWithin(slips, a[2:], b[2:])
}
