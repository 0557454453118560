package txcl

import (
	"strings"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/oracle/internal/txcl/syntax"
)

// Diagnostic is an error or a warning about one file. Line and Column count from
// 1, the latter in characters; both are 0 if it concerns the file as a whole.
type Diagnostic struct {
	Path         string
	Line, Column int
	Warning      bool
	Message      string
	Text         string // the source line, or the part of a long one around Column
	Caret        int    // characters of Text before the place meant
}

// excerptReach is how many bytes of a line are shown on each side of a mistake.
const excerptReach = 100

func diagnose(path, src string, pos syntax.Pos, message string) Diagnostic {
	before, after := src[:pos], src[pos:]
	d := Diagnostic{Path: path, Line: 1 + strings.Count(before, "\n"), Message: message}
	before = before[strings.LastIndexByte(before, '\n')+1:]
	after, _, _ = strings.Cut(after, "\n")
	d.Column = 1 + utf8.RuneCountInString(before)
	if len(before) > excerptReach {
		before = "…" + strings.ToValidUTF8(before[len(before)-excerptReach:], "")
	}
	if len(after) > excerptReach {
		after = strings.ToValidUTF8(after[:excerptReach], "") + "…"
	}
	d.Text, d.Caret = before+after, utf8.RuneCountInString(before)
	return d
}
