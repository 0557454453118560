package syntax

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/value"
)

// maxErrors ends the parse of a file that is plainly not a rule.
const maxErrors = 10

// Parse reads a file. After a mistake it goes on at the next clause, so its Rules hold
// the clauses that were sound and may be checked further.
func Parse(src string) *File { return ParseUpTo(src, math.MaxInt) }

// ParseUpTo is Parse, except that it gives up once Tokens has passed maxTokens. The File is
// then good only for telling that.
func ParseUpTo(src string, maxTokens int) *File {
	p := &parser{lexer: lexer{src: src}, maxTokens: maxTokens}
	p.advance()
	p.Scoped = p.atWord("SCOPE")
	if !p.Scoped && !p.atWord("RULE") {
		p.begin(&Rule{})
	}
	for p.tok.kind != endToken && len(p.Errors) < maxErrors {
		p.clauseOrSkip()
	}
	return &p.File
}

// IsScoped reports whether a text begins with SCOPE.
func IsScoped(src string) bool {
	p := &parser{lexer: lexer{src: src}, maxTokens: math.MaxInt}
	p.advance()
	return p.atWord("SCOPE")
}

type parser struct {
	File
	lexer lexer
	tok   token
	end   int // of the token before tok

	maxTokens int

	scope int
	rule  *Rule    // nil between a SCOPE and its first RULE
	seen  []string // its clauses that may not repeat

	// In an expression.
	depth   int
	commas  bool // whether a comma means "and"
	lists   int  // how many are open, in which a word may be a variable
	formats int  // how many format strings are open
}

// abandon unwinds the parse of one clause.
type abandon struct{}

func (p *parser) failAt(pos Pos, format string, args ...any) {
	p.Errors = append(p.Errors, Error{pos, fmt.Sprintf(format, args...)})
	panic(abandon{})
}

// expected fails at the token in hand.
func (p *parser) expected(what, hint string) {
	switch {
	case p.tok.problem != "":
		p.failAt(p.tok.Pos, "%s", p.tok.problem)
	case p.tok.kind == endToken:
		p.failAt(p.tok.Pos, "expected %s, but the file ends%s", what, hint)
	}
	p.failAt(p.tok.Pos, "expected %s, found %s%s", what, shorten(p.tok.text), hint)
}

func (p *parser) advance() token {
	last := p.tok
	p.Tokens += 1 + len(last.path)
	p.end = p.lexer.pos
	if p.Tokens > p.maxTokens {
		p.lexer.pos = len(p.lexer.src)
	}
	p.tok = p.lexer.next()
	if p.tok.kind == endToken {
		p.tok.Pos = Pos(p.end) // point at where the text stops, not at blank lines after it
	}
	return last
}

func (p *parser) at(symbols ...string) bool {
	return p.tok.kind == symbolToken && slices.Contains(symbols, p.tok.text)
}

func (p *parser) accept(symbols ...string) bool {
	found := p.at(symbols...)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(symbol, hint string) {
	if !p.accept(symbol) {
		p.expected(symbol, hint)
	}
}

// atWord reports whether the token in hand is a word that is a keyword only here. It is none
// where it may name an option.
func (p *parser) atWord(keyword string) bool {
	if p.tok.kind != wordToken || !strings.EqualFold(p.tok.text, keyword) {
		return false
	}
	ahead := p.lexer
	next := ahead.next()
	if next.kind == pathToken {
		next = ahead.next()
	}
	return next.kind != symbolToken || next.text != "="
}

func (p *parser) acceptWord(keyword string) bool {
	found := p.atWord(keyword)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) atClauseEnd() bool {
	return p.tok.kind == endToken || p.at(clauseKeywords...) || p.atWord("RULE") || p.atWord("SCOPE")
}

func (p *parser) clauseOrSkip() {
	defer func() {
		switch r := recover(); r.(type) {
		case nil:
		case abandon:
			p.skipClause()
		default:
			panic(r)
		}
	}()
	p.clause()
}

func (p *parser) skipClause() {
	if p.formats > 0 { // where its text ends cannot be told
		p.lexer.pos = len(p.lexer.src)
		p.advance()
	}
	for p.depth, p.commas, p.lists, p.formats = 0, false, 0, 0; !p.atClauseEnd(); p.advance() {
		if p.tok.kind == formatToken {
			p.lexer.pos--
			p.lexer.delimited()
		}
	}
}

func (p *parser) begin(r *Rule) { p.rule, p.seen, p.Rules = r, nil, append(p.Rules, r) }

func (p *parser) scopeHeading() {
	keyword := p.advance()
	if !p.Scoped {
		p.failAt(keyword.Pos, "a file with SCOPE must begin with it, and lie directly in its stack's folder")
	}
	p.rule = nil
	number := p.literalOf(value.Int, "a scope's number, such as 100")
	n, _ := number.Value.Whole()
	if n < 0 || n >= math.MaxInt32 {
		p.failAt(number.Pos, "scope numbers must be from 0 to %d", math.MaxInt32-1)
	}
	p.scope = int(n)
}

// ruleHeading reads the name itself, which may be a keyword or begin with a digit.
func (p *parser) ruleHeading() {
	const longest = 64
	keyword, l := p.tok, &p.lexer
	nameless := p.rule != nil && p.rule.Name == ""
	l.skipSpace()
	start := l.pos
	l.skipWhile(func(c byte) bool { return isWord(c) || c == '-' })
	p.begin(&Rule{Pos: Pos(start), Name: cmp.Or(l.src[start:l.pos], "_"), Scope: p.scope})
	size := l.pos - start
	p.advance()
	switch {
	case size == 0 || size > longest:
		p.failAt(Pos(start), "RULE takes a name of 1 to %d letters, digits, _ and -", longest)
	case nameless:
		p.failAt(keyword.Pos, "the clauses above belong to no rule: put RULE and a name before them")
	case slices.Contains(clauseKeywords, strings.ToUpper(p.rule.Name)) && !p.atClauseEnd():
		p.failAt(Pos(start), "RULE takes a name, as in RULE greet %s …", p.rule.Name)
	}
}

func (p *parser) clause() {
	switch {
	case p.atWord("SCOPE"):
		p.scopeHeading()
		return
	case p.atWord("RULE"):
		p.ruleHeading()
		return
	case p.rule == nil:
		p.rule = &Rule{Name: "_"} // so that this is said once
		p.seen = nil
		p.expected("RULE and a name", "")
	case !p.at(clauseKeywords...):
		p.expected("WHEN, SET, SELECT, WITH, PRIORITY, EXEC or EMIT", p.clauseHint())
	}
	keyword, r := p.advance(), p.rule
	switch keyword.text {
	case "SET":
		if assigns := p.assigns(); r.Select == nil {
			r.Set = append(r.Set, assigns...)
		} else {
			r.SetAfter = append(r.SetAfter, assigns)
		}
	case "WITH":
		r.With = append(r.With, p.options()...)
	case "EMIT":
		r.Emit = append(r.Emit, p.assigns()...)
	case "WHEN":
		p.once(keyword)
		if !p.accept("*") && !p.atClauseEnd() {
			p.commas = true
			r.When = p.expression()
			p.commas = false
		}
	case "SELECT":
		p.once(keyword)
		r.Select = p.picks()
	case "PRIORITY":
		p.once(keyword)
		r.Priority, _ = p.literalOf(value.Int, "a whole number").Value.Whole()
	case "EXEC":
		p.once(keyword)
		r.Exec = p.literalOf(value.String, `a string, such as "txco://noop"`)
	}
}

func (p *parser) clauseHint() string {
	switch p.tok.text {
	case "AND", "and":
		return "; write && for and"
	case "OR", "or":
		return "; write || for or"
	case "=":
		return "; did you mean ==?"
	case "&":
		return "; write && for and, or &band(a, b) for bits"
	}
	if p.tok.kind != wordToken {
		return ""
	}
	return Suggest("", p.tok.text, append([]string{"RULE", "SCOPE"}, keywords...))
}

func (p *parser) once(keyword token) {
	if slices.Contains(p.seen, keyword.text) {
		p.failAt(keyword.Pos, "a second %s: start each rule of a file with RULE and a name", keyword.text)
	}
	p.seen = append(p.seen, keyword.text)
}

func (p *parser) literalOf(kind value.Kind, what string) *Literal {
	if p.tok.kind != literalToken || p.tok.value.Kind() != kind {
		p.expected(what, "")
	}
	t := p.advance()
	return &Literal{p.span(t.Pos), t.value}
}

func (p *parser) path() *Path {
	if p.tok.kind != pathToken || p.tok.problem != "" {
		p.expected("a path, such as .name or @client.ip", "")
	}
	t := p.advance()
	return &Path{Span: p.span(t.Pos), Keys: t.path}
}

func (p *parser) assign(target *Path) Assign {
	p.expect("=", "")
	a := Assign{target, p.expression()}
	p.accept(",")
	return a
}

func (p *parser) assigns() []Assign {
	list := []Assign{p.assign(p.path())}
	for p.tok.kind == pathToken {
		list = append(list, p.assign(p.path()))
	}
	return list
}

func (p *parser) options() (list []Assign) {
	for list == nil || p.tok.kind == wordToken && !p.atClauseEnd() {
		if p.tok.kind != wordToken {
			p.expected("an option's name", "")
		}
		name := p.advance()
		target := &Path{Span: p.span(name.Pos), Keys: value.Path{name.text}}
		if p.tok.kind == pathToken && p.tok.text[0] == '.' {
			target.Keys = append(target.Keys, p.advance().path...)
		}
		if hint := Suggest("", name.text, clauseKeywords); hint != "" && !p.at("=") {
			p.failAt(name.Pos, "unknown keyword %s%s", name.text, hint)
		}
		list = append(list, p.assign(target))
	}
	return list
}

func (p *parser) picks() *Select {
	s := new(Select)
	for more := !p.accept("*"); more; more = p.accept(",") {
		pick := Pick{Source: p.path()}
		pick.Target = pick.Source
		if p.accept("AS") {
			pick.Target = p.path()
		}
		if p.accept("DEFAULT") {
			pick.Default = p.expression()
		}
		s.Picks = append(s.Picks, pick)
	}
	return s
}
