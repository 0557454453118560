package syntax

import (
	"fmt"
	"slices"

	"github.com/txco/txco/route/internal/value"
)

// maxErrors ends the parse of a file that is plainly not a rule.
const maxErrors = 10

// Parse reads one rule. After a mistake it goes on at the next clause, so the
// Rule holds the clauses that were sound and may be checked further.
func Parse(src string) (*Rule, []Error) {
	p := &parser{lexer: lexer{src: src}}
	p.advance()
	for p.tok.kind != endToken && len(p.errors) < maxErrors {
		p.clauseOrSkip()
	}
	return &p.rule, p.errors
}

type parser struct {
	lexer  lexer
	tok    token
	end    int // of the token before tok
	depth  int
	seen   []string // clauses that may not repeat
	rule   Rule
	errors []Error
}

// abandon unwinds the parse of one clause.
type abandon struct{}

func (p *parser) failAt(pos Pos, format string, args ...any) {
	p.errors = append(p.errors, Error{pos, fmt.Sprintf(format, args...)})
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
	p.rule.Tokens += 1 + len(last.path)
	p.end = p.lexer.pos
	if p.tok = p.lexer.next(); p.tok.kind == endToken {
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

func (p *parser) atClauseEnd() bool { return p.tok.kind == endToken || p.at(clauseKeywords...) }

// nest bounds recursion. Call the result on the way out.
func (p *parser) nest() (leave func()) {
	if p.depth++; p.depth > value.MaxDepth {
		p.failAt(p.tok.Pos, "nested deeper than %d", value.MaxDepth)
	}
	return func() { p.depth-- }
}

func (p *parser) clauseOrSkip() {
	defer func() {
		switch r := recover(); r.(type) {
		case nil:
		case abandon:
			for p.depth = 0; !p.atClauseEnd(); {
				p.advance()
			}
		default:
			panic(r)
		}
	}()
	p.clause()
}

func (p *parser) clause() {
	if !p.at(clauseKeywords...) {
		p.expected("WHEN, SET, SELECT, WITH, PRIORITY, EXEC or EMIT", p.clauseHint())
	}
	keyword, r := p.advance(), &p.rule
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
			r.When = p.or()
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
	}
	if p.tok.kind != wordToken {
		return ""
	}
	return Suggest("", p.tok.text, keywords)
}

func (p *parser) once(keyword token) {
	if slices.Contains(p.seen, keyword.text) {
		p.failAt(keyword.Pos, "a second %s: one file is one rule, so put the next rule in a file of its own", keyword.text)
	}
	p.seen = append(p.seen, keyword.text)
}

func (p *parser) literalOf(kind value.Kind, what string) *Literal {
	if p.tok.kind != literalToken || p.tok.value.Kind() != kind {
		p.expected(what, "")
	}
	t := p.advance()
	return &Literal{t.Pos, t.value, t.text}
}

func (p *parser) path() *Path {
	if p.tok.kind != pathToken || p.tok.problem != "" {
		p.expected("a path, such as .name or @client.ip", "")
	}
	t := p.advance()
	return &Path{Pos: t.Pos, Keys: t.path}
}

func (p *parser) assign(target *Path) Assign {
	p.expect("=", "")
	a := Assign{target, p.value()}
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
	for list == nil || p.tok.kind == wordToken {
		if p.tok.kind != wordToken {
			p.expected("an option's name", "")
		}
		name := p.advance()
		target := &Path{Pos: name.Pos, Keys: value.Path{name.text}}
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
		if pick.Target = pick.Source; p.accept("AS") {
			pick.Target = p.path()
		}
		if p.accept("DEFAULT") {
			pick.Default = p.value()
		}
		s.Picks = append(s.Picks, pick)
	}
	return s
}

func (p *parser) or() Cond {
	terms := Or{p.and()}
	for p.accept("||") {
		terms = append(terms, p.and())
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return terms
}

func (p *parser) and() Cond {
	terms := And{p.not()}
	for p.accept("&&", ",") {
		terms = append(terms, p.not())
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return terms
}

func (p *parser) not() Cond {
	defer p.nest()()
	switch {
	case p.accept("!"):
		return Not{p.not()}
	case p.accept("("):
		c := p.or()
		p.expect(")", "")
		return c
	case p.at("&"):
		p.expected("a path", "; EMIT the function's result in an earlier scope, and test that")
	}
	return p.test()
}

func (p *parser) test() *Test {
	t := &Test{Left: p.path(), Op: p.tok.text}
	switch {
	case p.accept("=~", "!~"):
		if p.tok.kind == regexToken {
			p.tok.kind = literalToken
		}
		t.Right = p.literalOf(value.String, "a regex, such as /^a+$/")
		p.rule.Patterns = append(p.rule.Patterns, t.Right.(*Literal))
	case p.at("="):
		p.expected("a comparison", "; did you mean ==?")
	case !p.accept("==", "!=", "<", "<=", ">", ">="):
		p.expected("a comparison, such as == or =~", "")
	case p.tok.kind == pathToken:
		p.expected("a literal", "; to compare two paths, EMIT &eq(a, b) in an earlier scope and test that")
	case p.at("["):
		p.expected("a string, number, bool or null", "; join several tests with ||")
	default:
		t.Right = p.value()
	}
	t.Text = p.lexer.src[t.Left.Pos:p.end]
	return t
}

func (p *parser) value() Expr {
	switch {
	case p.tok.kind == pathToken:
		return p.path()
	case p.at("&"):
		return p.call()
	}
	start := p.tok.Pos
	v := p.literal("a value")
	return &Literal{start, v, p.lexer.src[start:p.end]}
}

func (p *parser) literal(what string) value.Value {
	defer p.nest()()
	switch {
	case p.tok.kind == literalToken:
		return p.advance().value
	case p.tok.text == "b64":
		p.expected(what, `; write b64"text" with no space`)
	case p.tok.kind == wordToken:
		p.expected(what, fmt.Sprintf(`; write "%[1]s" for text, .%[1]s for a path or &%[1]s(…) for a function`, shorten(p.tok.text)))
	case !p.accept("["):
		p.expected(what, "")
	}
	var items []value.Value
	for !p.at("]") {
		if items = append(items, p.literal("a literal (&array takes paths and calls)")); !p.accept(",") {
			break
		}
	}
	p.expect("]", "")
	return value.NewArray(items...)
}

func (p *parser) call() *Call {
	defer p.nest()()
	c := &Call{Pos: p.advance().Pos, Name: p.tok.text}
	if p.tok.kind != wordToken {
		p.expected("a function's name", "")
	}
	p.advance()
	p.expect("(", "")
	for more := !p.at(")"); more; more = p.accept(",") {
		c.Args = append(c.Args, p.value())
	}
	p.expect(")", " in the call of &"+shorten(c.Name))
	if len(c.Args) == 2 && c.Name == "match" {
		if pattern, ok := c.Args[1].(*Literal); ok {
			p.rule.Patterns = append(p.rule.Patterns, pattern)
		}
	}
	return c
}
