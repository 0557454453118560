package txcl

import (
	"slices"
	"strconv"

	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// source is a file as it is compiled.
type source struct {
	*resolve.File
	path, text       string
	at               location
	sound            bool         // whether it has no syntax error
	errors, warnings int          // that have been reported
	lineStarts       []syntax.Pos // nil until line needs them
}

// place returns a position as "file:line".
func (s *source) place(pos syntax.Pos) string { return s.path + ":" + strconv.Itoa(s.line(pos)) }

// line returns the number of the line that holds a position, from 1.
func (s *source) line(pos syntax.Pos) int {
	if s.lineStarts == nil {
		s.lineStarts = []syntax.Pos{0}
		for i := range len(s.text) {
			if s.text[i] == '\n' {
				s.lineStarts = append(s.lineStarts, syntax.Pos(i+1))
			}
		}
	}
	line, _ := slices.BinarySearch(s.lineStarts, pos+1)
	return line
}
