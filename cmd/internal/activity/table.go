package activity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/txco/txco/cmd/internal/plain"
)

const (
	gap = "  "
	// comfortableCells is how narrow a column that shrinks may get before others are dropped.
	comfortableCells = 24
)

type column[T any] struct {
	title string
	text  func(T) string
	right bool // whether it is aligned to the right
	// shrinks marks the column whose text is cut when the table is too wide.
	shrinks bool
	// drop ranks the columns that a narrow table leaves out, the highest first. At 0 a column stays.
	drop int
}

// filled is a column with its title and texts, which are safe for a terminal.
type filled[T any] struct {
	column[T]
	texts []string
	cells int
}

// table returns a heading and a line for each item, fitted to so many cells.
func table[T any](columns []column[T], items []T, cells int) []string {
	var shown []filled[T]
	for _, c := range columns {
		f := filled[T]{c, []string{c.title}, len(c.title)}
		for _, item := range items {
			text := cmp.Or(plain.Line(c.text(item)), "-")
			f.texts, f.cells = append(f.texts, text), max(f.cells, cellsOf(text))
		}
		shown = append(shown, f)
	}
	shown = fit(shown, cells)
	lines := make([]string, len(items)+1)
	for i := range lines {
		var texts []string
		for _, f := range shown {
			text := clip(f.texts[i], f.cells)
			padding := strings.Repeat(" ", f.cells-cellsOf(text))
			if f.right {
				texts = append(texts, padding+text)
			} else {
				texts = append(texts, text+padding)
			}
		}
		lines[i] = strings.TrimRight(strings.Join(texts, gap), " ")
	}
	return lines
}

// fit drops columns and narrows the one that shrinks, until they take no more than so many cells.
func fit[T any](columns []filled[T], cells int) []filled[T] {
	for {
		excess := len(gap)*(len(columns)-1) - cells
		for _, c := range columns {
			excess += c.cells
		}
		shrinking := &columns[slices.IndexFunc(columns, func(c filled[T]) bool { return c.shrinks })]
		rank := slices.MaxFunc(columns, func(a, b filled[T]) int { return cmp.Compare(a.drop, b.drop) }).drop
		if excess <= 0 {
			return columns
		}
		if rank == 0 || shrinking.cells-excess >= comfortableCells {
			shrinking.cells = max(shrinking.cells-excess, 1)
			return columns
		}
		columns = slices.DeleteFunc(columns, func(c filled[T]) bool { return c.drop == rank })
	}
}

// cellsOf returns how many of a terminal's cells a text takes.
func cellsOf(text string) (cells int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			cells += 2
		default:
			cells++
		}
	}
	return cells
}

// clip cuts a text to so many cells, and marks the cut.
func clip(text string, cells int) string {
	if cellsOf(text) <= cells {
		return text
	}
	used := 0
	for i, r := range text {
		used += cellsOf(string(r))
		if used >= cells {
			return text[:i] + "…"
		}
	}
	return text
}

// amount writes a number in a few cells: 0, 0.5, 12, 1.2k, 34M.
func amount(n float64) string {
	number, prefix := scale(n)
	return number + prefix
}

// byteAmount is amount for bytes: 0 B, 1.2 kB.
func byteAmount(n float64) string {
	number, prefix := scale(n)
	return number + " " + prefix + "B"
}

func scale(n float64) (number, prefix string) {
	for _, larger := range []string{"k", "M", "G", "T"} {
		if n >= 999.5 {
			n, prefix = n/1000, larger
		}
	}
	if n == 0 || n >= 9.95 {
		return fmt.Sprintf("%.0f", n), prefix
	}
	return fmt.Sprintf("%.1f", n), prefix
}
