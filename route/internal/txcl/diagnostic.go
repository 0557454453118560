package txcl

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/txcl/syntax"
)

// Diagnostic is an error or a warning about a stack's source.
type Diagnostic struct {
	// Stack is filled in by lang.Compile.
	Stack string `json:"stack"`
	// Path is empty if the stack as a whole is meant.
	Path string `json:"path,omitempty"`
	// Line and Column count from 1, the latter in characters. Both are 0 if the file as a whole is meant.
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Warning bool   `json:"warning,omitempty"`
	Message string `json:"message"`
	// Text is the source line, or part of a long one, and Caret the number of its
	// characters before the place meant.
	Text  string `json:"text,omitempty"`
	Caret int    `json:"caret,omitempty"`

	// Length is how many characters are meant, from Column on. Like Fix, it is for editors.
	Length int `json:"-"`
	// Fix is nil unless it is plain what the author meant.
	Fix *Fix `json:"-"`

	unless string // see Reconcile
}

// Fix is an edit that mends a mistake: New takes the place of Old, which starts at Line and Column.
type Fix struct {
	Line, Column int
	Old, New     string
}

// Render returns d as compilers print such things, calling the file by the given
// name. It is safe to write to a terminal, and has no last newline.
func (d Diagnostic) Render(file string) string {
	if d.Line > 0 {
		file = fmt.Sprintf("%s:%d:%d", file, d.Line, d.Column)
	}
	if d.Warning {
		file += ": warning"
	}
	out := printable(file + ": " + d.Message)
	if d.Text != "" {
		out += "\n    " + printable(d.Text) + "\n    " + strings.Repeat(" ", max(0, min(d.Caret, len(d.Text)))) + "^"
	}
	return out
}

// printable replaces, one for one, the characters that a terminal would obey.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// excerptReach is how many bytes of a line are shown on each side of a mistake.
const excerptReach = 100

// lineAndColumn counts both from 1, the latter in characters.
func lineAndColumn(src string, pos syntax.Pos) (line, column int) {
	before := src[:pos]
	return 1 + strings.Count(before, "\n"), 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
}

func diagnose(path, src string, e syntax.Error) Diagnostic {
	d := Diagnostic{Path: path, Message: e.Message, Length: utf8.RuneCountInString(src[e.Pos:e.End(src)])}
	d.Line, d.Column = lineAndColumn(src, e.Pos)
	if span, found := e.Replaced(src); found {
		line, column := lineAndColumn(src, span.Start)
		d.Fix = &Fix{line, column, e.Fix.Old, e.Fix.New}
	}
	before, after := src[:e.Pos], src[e.Pos:]
	before = before[strings.LastIndexByte(before, '\n')+1:]
	after, _, _ = strings.Cut(after, "\n")
	if len(before) > excerptReach {
		before = "…" + strings.ToValidUTF8(before[len(before)-excerptReach:], "")
	}
	if len(after) > excerptReach {
		after = strings.ToValidUTF8(after[:excerptReach], "") + "…"
	}
	d.Text, d.Caret = before+after, utf8.RuneCountInString(before)
	return d
}
