package syntax

import (
	"cmp"
	"fmt"
	"strings"
)

// Hint is the end of a message, which says what to do about a mistake.
type Hint struct {
	Text string
	Fix  Fix
}

func (h Hint) String() string { return h.Text }

// Or returns h, or a Hint of the given text if h is empty.
func (h Hint) Or(text string) Hint { return cmp.Or(h, Hint{Text: text}) }

// Fix is an edit that mends a mistake: New takes the place of Old. The zero Fix is none.
type Fix struct {
	Old, New string
	// From is where to look for Old, if that is beyond the place of the mistake.
	From Pos
}

// Errorf returns an Error, with the Fix of any Hint or Error among the arguments.
func Errorf(pos Pos, format string, args ...any) Error {
	e := Error{Pos: pos, Message: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		switch arg := arg.(type) {
		case Hint:
			e.Fix = arg.Fix
		case Error:
			e.Fix = arg.Fix
		}
	}
	return e
}

func (e Error) Error() string { return e.Message }

// Replaced returns the part of src that e's Fix replaces: the first Old in the rest of the line that is
// not part of a longer word. It reports false if there is none, as when Old is written with escapes.
func (e Error) Replaced(src string) (Span, bool) {
	old, from := e.Fix.Old, max(e.Pos, e.Fix.From)
	if old == "" {
		return Span{}, false
	}
	line, _, _ := strings.Cut(src[from:], "\n")
	splitsWord := func(i int) bool { return 0 < i && i < len(line) && isWord(line[i-1]) && isWord(line[i]) }
	for i := range len(line) {
		if !splitsWord(i) && strings.HasPrefix(line[i:], old) && !splitsWord(i+len(old)) {
			return Span{from + Pos(i), from + Pos(i+len(old))}, true
		}
	}
	return Span{}, false
}

// End returns where the token that e points at ends, or its line if that is sooner.
// A function's name counts as one token with its &.
func (e Error) End(src string) Pos {
	line, _, _ := strings.Cut(src[e.Pos:], "\n")
	l := lexer{src: line, after: "=~"} // so that a slash opens a regex
	switch t := l.next(); {
	case t.kind == formatToken:
		l.pos--
		l.delimited()
	case t.text == "&":
		l.skipWhile(isWord)
	}
	return e.Pos + Pos(min(l.pos, len(line)))
}
