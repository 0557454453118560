package syntax

import "strings"

// maxWordBytes bounds a word that is compared for its spelling, which takes the square of its length.
const maxWordBytes = 128

// Closest returns the candidate that word is most likely a misspelling of, or ""
// if none is near.
func Closest(word string, candidates []string) string {
	if len(word) > maxWordBytes {
		return ""
	}
	best, bestDistance := "", min(1+len(word)/4, 3)+1
	for _, c := range candidates {
		if max(len(c)-len(word), len(word)-len(c)) >= bestDistance {
			continue
		}
		if d := distance(strings.ToLower(word), strings.ToLower(c)); d < bestDistance {
			best, bestDistance = c, d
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

// distance counts the insertions, deletions, changes and swaps of neighbours
// that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			d[i][j] = min(d[i-1][j], d[i][j-1], d[i-1][j-1]) + 1
			if a[i-1] == b[j-1] {
				d[i][j] = d[i-1][j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
