// Package assist answers an editor's questions about a stack: what may be typed at a place, what a
// name means, and where else it is used. It reads tokens rather than trees, since the clause that is
// being typed has no tree. Every place is a byte offset.
package assist

import (
	"regexp"
	"strings"

	"github.com/txco/txco/route/internal/txcl/syntax"
)

// Span is a part of a file's text.
type Span struct{ Start, End int }

func spanOf(s syntax.Span) Span { return Span{int(s.Start), int(s.End)} }

func (s Span) touches(offset int) bool { return s.Start <= offset && offset <= s.End }

// Kind is the sort of thing that a name or a piece of text is.
type Kind uint8

// The kinds.
const (
	Keyword Kind = iota + 1
	Function
	Op
	Option
	Field // under @
	Key
	Variable
	Type // of a layout's field
	Word // one of the few strings that something can be
	Scope
	Rule
	Sink
	String
	Number
	Regex
	Operator
	Comment
)

// Item describes a name.
type Item struct {
	Name   string
	Kind   Kind
	Detail string // one line of plain text, such as a signature
	Doc    string // in Markdown
}

// Stack is the files of one stack, of which the questions concern one.
type Stack struct {
	files []*file
	asked *file
	defs  map[string]*decl
}

// NewStack reads the texts of a stack's files, which have LF alone and no byte-order mark.
// Asked is the index of the one in question.
func NewStack(texts []string, asked int) *Stack {
	s := &Stack{defs: map[string]*decl{}}
	for i, text := range texts {
		f := read(text)
		f.index = i
		s.files = append(s.files, f)
		for _, d := range f.decls {
			if d.heading == "DEF" && d.name != nil && s.defs[d.name.Value] == nil {
				s.defs[d.name.Value] = d
			}
		}
	}
	s.asked = s.files[asked]
	return s
}

var (
	manualLink   = regexp.MustCompile(`\[([^\[\]]+)\]\([\w/.-]*(?:\.md|#)[\w#-]*\)`)
	markdownSign = regexp.MustCompile("[\\\\`*_\\[\\]<>#&|~!]")
)

// unlinked returns a table's description without its links, which lead nowhere outside the manual.
func unlinked(doc string) string { return manualLink.ReplaceAllString(doc, "$1") }

// escaped returns Markdown that shows an author's text as it is.
func escaped(text string) string { return markdownSign.ReplaceAllString(text, `\$0`) }

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
