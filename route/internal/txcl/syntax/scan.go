package syntax

import (
	"regexp"
	"slices"
	"strings"
)

// Lexeme is a token as an editor needs it.
type Lexeme struct {
	Token
	Class Class
	// Value is a keyword in upper case, a function's name without its &, or what a string stands for.
	Value    string
	Keys     []string // of a path
	Unclosed bool     // whether a string lacks its last quote
}

// Class is the sort of a Lexeme.
type Class uint8

// The classes.
const (
	StrayClass   Class = iota // what the language has no use for
	HeadingClass              // RULE, SCOPE, SINK or DEF
	ClauseClass               // the keyword that starts a clause
	KeywordClass              // any other keyword
	NameClass                 // of a rule or a sink
	WordClass                 // a variable, an option or an object's key
	FunctionClass
	PathClass
	SymbolClass
	NumberClass
	ConstantClass
	StringClass
	FormatClass // a format string's text, with its quotes
	RegexClass
	CommentClass
)

// Openers returns the keywords that start a declaration or a clause.
func Openers() []string { return slices.Concat(headingKeywords, clauseKeywords) }

// ValueWords returns the words with which a value may start, as they are usually spelt.
func ValueWords() []string {
	words := []string{"exists"}
	for _, constant := range constants {
		words = append(words, strings.ToLower(constant))
	}
	return words
}

const (
	// maxLexemes bounds the memory of a scan, and maxGuesses its time, since each guess may read all the text again.
	maxLexemes = 1 << 19
	maxGuesses = 100
)

// Scan returns a file's tokens and comments. A tree leaves out a clause with a mistake, which is
// the one that is being typed; Scan leaves out nothing. In a file with mistakes, a string that
// seems to lack its last quote ends with its line.
func Scan(src string) []Lexeme {
	tree := ParseUpTo(src, maxLexemes)
	s := &scanner{lexer: lexer{src: src}, sound: tree.Errors == nil, declared: map[Pos]bool{}}
	for _, decl := range tree.Decls {
		s.declared[decl.Extent().Start] = true
	}
	for s.skipComments(); s.pos < len(src) && len(s.lexemes) < maxLexemes; s.skipComments() {
		s.step()
	}
	return s.lexemes
}

type scanner struct {
	lexer
	lexemes  []Lexeme
	sound    bool         // whether the file has no syntax error
	declared map[Pos]bool // where the parser found declarations
	braces   []bool       // those that are open; true for one that opens a part of a format string
	guesses  int
}

func (s *scanner) add(start Pos, class Class, value string) *Lexeme {
	s.lexemes = append(s.lexemes, Lexeme{Token: s.since(start), Class: class, Value: value})
	return &s.lexemes[len(s.lexemes)-1]
}

func (s *scanner) skipComments() {
	s.skipSpace()
	for _, c := range s.comments {
		s.lexemes = append(s.lexemes, Lexeme{Token: Token{c, s.src[c.Start:c.End]}, Class: CommentClass})
	}
	s.comments = nil
}

// quoted matches the start of a string or a regex.
var quoted = regexp.MustCompile(`^(?:b64"|x"|"|/)`)

func (s *scanner) step() {
	afterHeading := len(s.lexemes) > 0 && s.lexemes[len(s.lexemes)-1].Class == HeadingClass
	if afterHeading && s.name() {
		return
	}
	switch t := s.next(); {
	case t.kind == formatToken:
		s.formatText(t.Pos)
	case t.kind == pathToken:
		if s.cutShort(t.Pos, false) {
			t.keys = []string{""}
		}
		s.add(t.Pos, PathClass, "").Keys = t.keys
	case t.kind == wordToken, t.kind == symbolToken && isLetter(t.text[0]):
		s.keywordOrWord(t)
	case t.kind == symbolToken:
		s.symbol(t)
	case t.literal == Number:
		s.add(t.Pos, NumberClass, "")
	case t.literal == Constant:
		s.add(t.Pos, ConstantClass, "")
	case quoted.MatchString(t.text):
		s.text(t)
	default:
		s.cutShort(t.Pos, true)
		s.add(t.Pos, StrayClass, "")
	}
}

// name reads the name after RULE or SINK, which may be a keyword or begin with a digit.
func (s *scanner) name() bool {
	start, heading := Pos(s.pos), s.lexemes[len(s.lexemes)-1].Value
	if heading != "RULE" && heading != "SINK" || !s.sound && s.startsLine(start) {
		return false
	}
	s.skipWhile(func(c byte) bool { return isWord(c) || c == '-' })
	if s.pos == int(start) {
		return false
	}
	s.add(start, NameClass, "")
	return true
}

func (s *scanner) startsLine(at Pos) bool {
	before := strings.TrimRight(s.src[:at], " \t")
	return before == "" || strings.HasSuffix(before, "\n")
}

func (s *scanner) keywordOrWord(t token) {
	upper, ahead := strings.ToUpper(t.text), s.lexer
	ahead.skipSpace()
	isKey := ahead.peek(0) == ':' || t.kind == wordToken && ahead.peek(0) == '='
	class := WordClass
	switch {
	case isKey:
	case slices.Contains(headingKeywords, upper) && (s.declared[t.Pos] || !s.sound && s.startsLine(t.Pos)):
		class, s.braces = HeadingClass, nil
	case slices.Contains(clauseKeywords, upper):
		class, s.braces = ClauseClass, nil
	case t.kind == symbolToken, upper == "FOR", upper == "IN", upper == "IF", upper == "EXISTS":
		class = KeywordClass
	}
	s.add(t.Pos, class, upper)
}

func (s *scanner) symbol(t token) {
	if t.text == "&" {
		if s.sound {
			s.skipWhile(func(c byte) bool { return c <= ' ' })
		}
		name := s.pos
		s.skipWhile(isWord)
		s.after = ""
		s.add(t.Pos, FunctionClass, s.src[name:s.pos])
		return
	}
	s.add(t.Pos, SymbolClass, "")
	switch last := len(s.braces) - 1; {
	case t.text == "{":
		s.braces = append(s.braces, false)
	case t.text == "}" && last >= 0:
		endsPart := s.braces[last]
		s.braces = s.braces[:last]
		if endsPart {
			s.formatText(Pos(s.pos))
		}
	}
}

// text adds a string or a regex.
func (s *scanner) text(t token) {
	class, body := StringClass, int(t.Pos)+len(quoted.FindString(t.text))
	if t.text[0] == '/' {
		class = RegexClass
	}
	again := lexer{src: s.src, pos: body - 1}
	_, closed := again.delimited()
	unclosed := s.cutShort(t.Pos, !closed) || !closed
	if unclosed {
		t.bytes = escapes.Replace(s.src[body:s.pos])
	}
	s.add(t.Pos, class, t.bytes).Unclosed = unclosed
}

// formatText reads a format string up to its next part, or to its end.
func (s *scanner) formatText(start Pos) {
	for s.skipFormatText(); s.peek(0) == '}'; s.skipFormatText() {
		s.pos++
	}
	opensPart := s.peek(0) == '{'
	if s.peek(0) == '"' {
		s.pos++
	}
	cut := s.cutShort(start, s.pos == len(s.src))
	if s.pos > int(start) {
		s.add(start, FormatClass, "")
	}
	s.after, s.afterValue = "", true
	if opensPart && !cut {
		s.pos++
		s.add(Pos(s.pos-1), SymbolClass, "")
		s.braces, s.afterValue = append(s.braces, true), false
	}
}

// openerLine matches a line that is likely to start with a heading or a clause.
var openerLine = regexp.MustCompile(`(?i)\n[ \t]*(` + strings.Join(Openers(), "|") + `)\s`)

// cutShort moves back to the end of the line on which a token starts, if the token seems to have
// run on for want of a quote, and reports whether it did. Such a token swallows a clause, or stops
// at the first quote of the next string.
func (s *scanner) cutShort(start Pos, unclosed bool) bool {
	text := s.src[start:s.pos]
	lineEnd := strings.IndexByte(text, '\n')
	if s.sound || lineEnd < 0 || s.guesses == maxGuesses {
		return false
	}
	if ends := strings.IndexByte("\x00 \t\n,)]}", s.peek(0)) >= 0; ends && !unclosed && !openerLine.MatchString(text) {
		return false
	}
	s.pos = int(start) + lineEnd
	s.guesses++
	return true
}
