package assist

import (
	"slices"
	"sort"
	"strings"

	"github.com/txco/txco/route/internal/txcl/syntax"
)

// file is a text as tokens, each of which knows what surrounds it.
type file struct {
	index    int // in its stack
	text     string
	tokens   []*token
	comments []syntax.Token
	decls    []*decl
}

// token is a lexeme other than a comment. Its methods take nil, which is what lies beyond a declaration's ends.
type token struct {
	syntax.Lexeme
	prev, next *token
	decl       *decl
	clause     string // the keyword of its clause, or ""
	option     *token // in WITH, the first word of the option's name that it follows or is

	// bracket is the innermost that is open after the token, and commas counts those in it so far.
	bracket *token
	commas  int

	partner *token // a bracket's other half
	loop    *token // the FOR in an opening bracket
}

// decl is a scope's heading, a rule, a sink or a function.
type decl struct {
	file        *file
	heading     string // "" for a rule that has none
	first, last *token
	name        *token // may be nil
	exec        *token // the string after EXEC, or nil
	body        *token // the first of a function's value, or nil
}

func read(text string) *file {
	f := &file{text: text}
	var d *decl
	for _, lexeme := range syntax.Scan(text) {
		if lexeme.Class == syntax.CommentClass {
			f.comments = append(f.comments, lexeme.Token)
			continue
		}
		t := &token{Lexeme: lexeme}
		if d == nil || t.is(syntax.HeadingClass) || t.is(syntax.ClauseClass) && d.heading == "DEF" {
			d = &decl{file: f, first: t}
			f.decls = append(f.decls, d)
		}
		d.add(t)
		f.tokens = append(f.tokens, t)
	}
	return f
}

func (d *decl) add(t *token) {
	prev := d.last
	t.decl, t.prev, d.last = d, prev, t
	if prev != nil {
		prev.next = t
		t.clause, t.option, t.bracket, t.commas = prev.clause, prev.option, prev.bracket, prev.commas
	}
	switch {
	case t.is(syntax.HeadingClass):
		d.heading = t.Value
	case t.is(syntax.ClauseClass):
		t.clause, t.option, t.bracket, t.commas = t.Value, nil, nil, 0
	case prev.is(syntax.HeadingClass) && t.is(syntax.NameClass, syntax.NumberClass, syntax.FunctionClass):
		d.name = t
	case prev.says("EXEC") && t.is(syntax.StringClass):
		d.exec = t
	case d.heading == "DEF" && d.body == nil && prev.says("="):
		d.body = t
	case t.is(syntax.WordClass) && t.clause == "WITH" && prev.endsItem():
		t.option = t
	}
	switch {
	case t.says("(", "[", "{"):
		t.bracket, t.commas = t, 0
	case t.bracket == nil:
	case t.says(")", "]", "}"):
		t.partner, t.bracket.partner = t.bracket, t
		t.bracket, t.commas = t.partner.outer()
	case t.says(","):
		t.commas++
	case t.says("FOR"):
		t.bracket.loop = t
	}
}

// before returns the last token that starts before an offset, or nil.
func (f *file) before(offset int) *token {
	if i := sort.Search(len(f.tokens), func(i int) bool { return int(f.tokens[i].Start) >= offset }); i > 0 {
		return f.tokens[i-1]
	}
	return nil
}

// at returns the token that a cursor is on, or just after, or else nil. Symbols do not count.
func (f *file) at(offset int) *token {
	for _, t := range []*token{f.before(offset + 1), f.before(offset)} {
		if t != nil && !t.is(syntax.SymbolClass) && t.span().touches(offset) {
			return t
		}
	}
	return nil
}

func (f *file) inComment(offset int) bool {
	return slices.ContainsFunc(f.comments, func(c syntax.Token) bool { return int(c.Start) < offset && offset <= int(c.End) })
}

// comment returns the text of the comment that lies on the lines just above the declaration.
func (d *decl) comment() string {
	var lines []string
	for above := d.file.text[:d.first.Start]; ; {
		rest, startsLine := strings.CutSuffix(strings.TrimRight(above, " \t"), "\n")
		above = rest[:strings.LastIndexByte(rest, '\n')+1]
		text, isComment := strings.CutPrefix(strings.TrimSpace(rest[len(above):]), "#")
		if !startsLine || !isComment {
			slices.Reverse(lines)
			return oneLine(strings.Join(lines, " "))
		}
		lines = append(lines, text)
	}
}

// params returns the names of a function's parameters.
func (d *decl) params() (names []string) {
	if d.heading != "DEF" {
		return nil
	}
	for t := d.first; t != nil && !t.says(")", "="); t = t.next {
		if t.is(syntax.WordClass) {
			names = append(names, t.Text)
		}
	}
	return names
}

func (t *token) span() Span { return spanOf(t.Span) }

func (t *token) is(classes ...syntax.Class) bool {
	return t != nil && slices.Contains(classes, t.Class)
}

// says reports whether the token is one of some symbols or keywords.
func (t *token) says(texts ...string) bool {
	if t.is(syntax.HeadingClass, syntax.ClauseClass, syntax.KeywordClass) {
		return slices.Contains(texts, t.Value)
	}
	return t.is(syntax.SymbolClass) && slices.Contains(texts, t.Text)
}

func (t *token) endsValue() bool {
	return t.says(")", "]", "}") ||
		t.is(syntax.WordClass, syntax.PathClass, syntax.NumberClass, syntax.ConstantClass, syntax.StringClass, syntax.FormatClass, syntax.RegexClass)
}

// isOperator reports whether a token that follows a value makes it an operand.
func (t *token) isOperator() bool {
	return t.says("IN") || t.is(syntax.SymbolClass) && !t.says(",", ")", "]", "}")
}

// endsItem reports whether a clause's next assignment may start after the token.
func (t *token) endsItem() bool {
	return t != nil && t.bracket == nil && (t.is(syntax.ClauseClass) || t.says(",") || t.endsValue())
}

// continues reports whether the token is a member or an index of the value before it, or the rest of an option's name.
func (t *token) continues() bool {
	if t == nil || !t.prev.endsValue() || t.prev.End != t.Start {
		return false
	}
	return t.says("[") || t.is(syntax.PathClass) && t.Text[0] == '.' && (t.prev == t.option || !t.next.says("="))
}

// isTarget reports whether a path stands where one is written to.
func (t *token) isTarget() bool {
	return t.prev.says("AS") || (t.clause == "SET" || t.clause == "EMIT") && t.prev.endsItem() && !t.continues()
}

// outer returns the bracket around an opening one, and the commas before it there.
func (t *token) outer() (bracket *token, commas int) {
	if t.prev == nil {
		return nil, 0
	}
	return t.prev.bracket, t.prev.commas
}

// call returns the name of the innermost call that is open after the token, or nil, and the argument's index.
func (t *token) call() (name *token, arg int) {
	if t == nil {
		return nil, 0
	}
	for bracket, commas := t.bracket, t.commas; bracket != nil; bracket, commas = bracket.outer() {
		if bracket.says("(") && bracket.prev.is(syntax.FunctionClass) && bracket.prev != t.decl.name {
			return bracket.prev, commas
		}
	}
	return nil, 0
}

// loopVariables returns the variables of each FOR around the token, the innermost first.
func (t *token) loopVariables() (variables []*token) {
	for bracket := t.bracket; bracket != nil; bracket, _ = bracket.outer() {
		if bracket.loop == nil {
			continue
		}
		for v := bracket.loop.next; v.is(syntax.WordClass) || v.says(","); v = v.next {
			if v.is(syntax.WordClass) {
				variables = append(variables, v)
			}
		}
	}
	return variables
}

// content returns the part of a string between its quotes.
func (t *token) content() Span {
	s := t.span()
	s.Start += strings.IndexByte(t.Text, '"') + 1
	if !t.Unclosed {
		s.End--
	}
	return s
}
