package value

import "bytes"

// shortNeedle is the length up to which bytes.Index is quick for any text. With a longer
// needle, a text can be chosen on which it takes the product of their lengths.
const shortNeedle = 32

// Finder finds one string in texts, in time that is linear in their lengths.
type Finder struct {
	arena  *Arena
	needle []byte
	// borders is the table of Knuth, Morris and Pratt: for each prefix of a long needle, the
	// length of the longest shorter prefix that it ends with.
	borders []int32
}

// Finder returns a Finder for a needle, which must not change while that is in use.
func (a *Arena) Finder(needle []byte) Finder {
	f := Finder{arena: a, needle: needle}
	if len(needle) <= shortNeedle {
		return f
	}
	a.Charge(4 * len(needle))
	f.borders = make([]int32, len(needle))
	for i := 1; i < len(needle); i++ {
		f.borders[i] = f.advance(f.borders[i-1], needle[i])
	}
	return f
}

// advance returns how much of the needle matches once c follows so many matching bytes.
func (f *Finder) advance(matched int32, c byte) int32 {
	for matched > 0 && f.needle[matched] != c {
		matched = f.borders[matched-1]
	}
	if f.needle[matched] == c {
		matched++
	}
	return matched
}

// Index returns where the needle first occurs in text, or -1.
func (f *Finder) Index(text []byte) int {
	at := f.index(text)
	if at < 0 {
		f.arena.Work(len(text))
	} else {
		f.arena.Work(at + len(f.needle))
	}
	return at
}

func (f *Finder) index(text []byte) int {
	if f.borders == nil {
		return bytes.Index(text, f.needle)
	}
	matched := int32(0)
	for i, c := range text {
		matched = f.advance(matched, c)
		if int(matched) == len(f.needle) {
			return i + 1 - len(f.needle)
		}
	}
	return -1
}
