package syntax

import (
	"strings"

	"github.com/txco/txco/route/internal/value"
)

// span runs from start to the end of the last token that was taken.
func (p *parser) span(start Pos) Span { return Span{start, p.lexer.src[start:p.end]} }

// deeper bounds the depth of a tree, and so every recursion over it.
func (p *parser) deeper() {
	p.depth++
	if p.depth > value.MaxDepth {
		p.failAt(p.tok.Pos, "nested deeper than %d", value.MaxDepth)
	}
}

// The methods below go from the loosest operators to the tightest.

func (p *parser) expression() Expr {
	return p.logic(true, func() bool { return p.accept("||") }, p.conjunction)
}

func (p *parser) conjunction() Expr {
	return p.logic(false, func() bool { return p.accept("&&") || p.commas && p.accept(",") }, p.negation)
}

func (p *parser) logic(either bool, operator func() bool, term func() Expr) Expr {
	first := term()
	if !operator() {
		return first
	}
	terms := []Expr{first, term()}
	for operator() {
		terms = append(terms, term())
	}
	return &Logic{p.span(first.Position()), either, terms}
}

func (p *parser) negation() Expr {
	if !p.at("!") {
		return p.comparison()
	}
	p.deeper()
	start := p.advance().Pos
	operand := p.negation()
	p.depth--
	return &Not{p.span(start), operand}
}

func (p *parser) atComparison() bool {
	return p.at("==", "!=", "<", "<=", ">", ">=", "=~", "!~") || p.atWord("in")
}

func (p *parser) comparison() (e Expr) {
	start := p.tok.Pos
	if p.acceptWord("exists") {
		e = p.exists(start)
	} else {
		e = p.sum()
		if p.atComparison() {
			e = p.test(e)
		}
	}
	switch {
	case p.atComparison():
		p.failAt(p.tok.Pos, "comparisons do not chain: join them with &&, or use parentheses")
	case p.commas && p.at("="):
		p.expected("a comparison", "; did you mean ==?")
	}
	return e
}

func (p *parser) exists(start Pos) Expr {
	operand := p.postfix()
	switch operand.(type) {
	case *Path, *Member, *Index, *Variable:
	default:
		p.failAt(operand.Position(), "exists takes a path, as in exists .name")
	}
	return &Exists{p.span(start), operand}
}

func (p *parser) test(left Expr) *Test {
	t := &Test{Left: left, Op: strings.ToLower(p.advance().text)}
	if t.Op == "=~" || t.Op == "!~" {
		if p.tok.kind == regexToken {
			p.tok.kind = literalToken
		}
		pattern := p.literalOf(value.String, "a regex, such as /^a+$/")
		t.Right, p.Patterns = pattern, append(p.Patterns, pattern)
	} else {
		t.Right = p.sum()
	}
	t.Span = p.span(left.Position())
	return t
}

var operators = map[string]string{"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "mod"}

func (p *parser) sum() Expr     { return p.arithmetic(p.product, "+", "-") }
func (p *parser) product() Expr { return p.arithmetic(p.unary, "*", "/", "%") }

func (p *parser) arithmetic(operand func() Expr, symbols ...string) Expr {
	left, depth := operand(), p.depth
	for p.at(symbols...) {
		p.deeper()
		symbol := p.advance().text
		args := []Expr{left, operand()}
		left = &Call{p.span(left.Position()), operators[symbol], args, symbol}
	}
	p.depth = depth
	return left
}

func (p *parser) unary() Expr {
	if !p.at("-") {
		return p.postfix()
	}
	p.deeper()
	minus := p.advance()
	args := []Expr{&Literal{p.span(minus.Pos), value.NewInt(0)}, p.unary()}
	p.depth--
	return &Call{p.span(minus.Pos), "sub", args, "-"}
}

func (p *parser) postfix() Expr {
	e, depth := p.primary(), p.depth
	for int(p.tok.Pos) == p.end && (p.at("[") || p.atMember()) {
		p.deeper()
		if t := p.advance(); t.kind == pathToken {
			e = p.members(e, t.path)
			continue
		}
		key := p.enclosed(p.expression)
		p.expect("]", "")
		e = &Index{p.span(e.Position()), e, key}
	}
	p.depth = depth
	return e
}

// atMember tells a member from the target of the next assignment, which needs no space before it.
func (p *parser) atMember() bool {
	if p.tok.kind != pathToken || p.tok.text[0] != '.' || len(p.tok.text) == 1 {
		return false
	}
	ahead := p.lexer
	next := ahead.next()
	return p.commas || next.kind != symbolToken || next.text != "="
}

func (p *parser) members(of Expr, keys value.Path) Expr {
	for _, key := range keys {
		p.deeper()
		of = &Member{p.span(of.Position()), of, key}
	}
	return of
}

// enclosed parses what lies in brackets, where a comma never means "and".
func (p *parser) enclosed(parse func() Expr) Expr {
	commas := p.commas
	p.commas = false
	e := parse()
	p.commas = commas
	return e
}

func (p *parser) primary() (e Expr) {
	switch t := p.tok; t.kind {
	case pathToken:
		return p.path()
	case literalToken:
		p.advance()
		return &Literal{p.span(t.Pos), t.value}
	case wordToken:
		return p.word()
	}
	p.deeper()
	switch {
	case p.at("("):
		start := p.advance().Pos
		inner := p.expression()
		p.expect(")", "")
		e = &Paren{p.span(start), inner}
	case p.at("&"):
		e = p.enclosed(p.call)
	case p.at("["):
		e = p.enclosed(p.list)
	case p.at("{"):
		e = p.enclosed(p.object)
	case p.tok.kind == formatToken:
		e = p.enclosed(p.format)
	case p.at("/"):
		p.expected("a value", "; a regex follows =~ or !~, and comments start with #")
	default:
		p.expected("a value", "")
	}
	p.depth--
	return e
}

func (p *parser) word() Expr {
	ahead := p.lexer
	switch name, next := p.tok.text, ahead.next(); {
	case (name == "b64" || name == "f" || name == "x") && strings.HasPrefix(next.text, `"`):
		p.expected("a value", `; write `+name+`"text" with no space`)
	case p.lists == 0:
		p.expected("a value", "; "+WordHint(name))
	}
	return p.variable()
}

// WordHint says what a bare word may have been meant as.
func WordHint(word string) string {
	word = shorten(word)
	return `write "` + word + `" for text, .` + word + ` for a path or &` + word + `(…) for a function`
}

func (p *parser) variable() *Variable {
	if p.tok.kind != wordToken {
		p.expected("a variable's name", "")
	}
	start := p.advance().Pos
	return &Variable{Span: p.span(start)}
}

func (p *parser) call() Expr {
	start := p.advance().Pos
	c := &Call{Name: p.tok.text}
	if p.tok.kind != wordToken {
		p.expected("a function's name", "")
	}
	p.advance()
	p.expect("(", "")
	for more := !p.at(")"); more; more = p.accept(",") {
		c.Args = append(c.Args, p.expression())
	}
	p.expect(")", " in the call of &"+shorten(c.Name))
	if len(c.Args) == 2 && c.Name == "match" {
		if pattern, ok := c.Args[1].(*Literal); ok {
			p.Patterns = append(p.Patterns, pattern)
		}
	}
	c.Span = p.span(start)
	return c
}

func (p *parser) list() Expr {
	p.lists++
	defer func() { p.lists-- }()
	start := p.advance().Pos
	var items []Expr
	for more := true; more && !p.at("]"); more = p.accept(",") {
		items = append(items, p.expression())
		if len(items) == 1 && p.acceptWord("FOR") {
			return p.comprehension(start, items[0])
		}
	}
	p.expect("]", "")
	if values, ok := literalValues(items); ok {
		return &Literal{p.span(start), value.Heap.Array(values)}
	}
	return &List{p.span(start), items}
}

func literalValues(nodes []Expr) (values []value.Value, all bool) {
	for _, node := range nodes {
		literal, ok := node.(*Literal)
		if !ok {
			return nil, false
		}
		values = append(values, literal.Value)
	}
	return values, true
}

func (p *parser) comprehension(start Pos, result Expr) Expr {
	f := &For{Result: result, Item: p.variable()}
	if p.accept(",") {
		f.Key, f.Item = f.Item, p.variable()
	}
	if !p.acceptWord("IN") {
		p.expected("IN", "")
	}
	f.Over = p.expression()
	if p.acceptWord("IF") {
		f.Filter = p.expression()
	}
	if p.atWord("FOR") {
		p.expected("]", "; for two FORs, nest the lists and &flatten them")
	}
	p.expect("]", "")
	f.Span = p.span(start)
	return f
}

func (p *parser) object() Expr {
	start, o := p.advance().Pos, new(Object)
	for more := true; more && !p.at("}"); more = p.accept(",") {
		o.Keys = append(o.Keys, p.key())
		p.expect(":", `; write {name: value}, and put a key such as "content-type" in quotes`)
		o.Values = append(o.Values, p.expression())
	}
	p.expect("}", "")
	o.Span = p.span(start)
	values, ok := literalValues(o.Values)
	if !ok {
		return o
	}
	members := make([]value.Member, len(values))
	for i, v := range values {
		members[i] = value.Member{Key: o.Keys[i].Value.Text(), Value: v}
	}
	return &Literal{o.Span, value.NewObject(members...)}
}

// key reads a string, or any word, be it a keyword.
func (p *parser) key() *Literal {
	written := p.lexer.src[p.tok.Pos:p.lexer.pos]
	if p.tok.kind == endToken || strings.ContainsFunc(written, func(r rune) bool { return r > 'z' || !isWord(byte(r)) }) {
		return p.literalOf(value.String, "a key")
	}
	start := p.advance().Pos
	return &Literal{p.span(start), value.NewString(written)}
}

var formatEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t", "{{", "{", "}}", "}")

// format reads the text of a format string itself, and has the lexer read its parts.
func (p *parser) format() Expr {
	p.formats++
	start, l := p.tok.Pos, &p.lexer
	c := &Call{Name: "concat", Operator: Format}
	for {
		from := l.pos
		l.skipFormatText()
		if text := l.src[from:l.pos]; text != "" {
			c.Args = append(c.Args, &Literal{Span{Pos(from), text}, value.NewString(formatEscapes.Replace(text))})
		}
		if l.pos == len(l.src) {
			p.failAt(start, `this string has no closing "`)
		}
		l.pos++
		switch l.src[l.pos-1] {
		case '"':
			p.formats--
			l.after, l.afterValue = "", true
			p.advance()
			c.Span = p.span(start)
			return c
		case '}':
			p.failAt(Pos(l.pos-1), "this } closes no part; write }} for a brace")
		}
		c.Args = append(c.Args, p.formatPart())
	}
}

func (p *parser) formatPart() Expr {
	p.lexer.after, p.lexer.afterValue = "{", false
	p.advance()
	part := p.expression()
	switch {
	case p.at(":"):
		p.expected("}", "; write {{ for a brace, and format a number with &pad or &round")
	case !p.at("}"):
		p.expected("}", " in this format string; write {{ for a brace")
	}
	return part
}

// skipFormatText stops at a quote or a brace that is not text.
func (l *lexer) skipFormatText() {
	for l.pos < len(l.src) {
		switch c := l.peek(0); {
		case c == '\\' && (l.peek(1) == '"' || l.peek(1) == '\\'), (c == '{' || c == '}') && l.peek(1) == c:
			l.pos += 2
		case c == '"' || c == '{' || c == '}':
			return
		default:
			l.pos++
		}
	}
}

// Inside returns where the nth byte of a string's value is written.
func (l *Literal) Inside(n int) Pos {
	if !strings.HasPrefix(l.Text, `"`) {
		return l.Pos
	}
	at := 1
	for ; n > 0 && at < len(l.Text)-1; n-- {
		if l.Text[at] == '\\' && strings.IndexByte(`"\nrt`, l.Text[at+1]) >= 0 {
			at++
		}
		at++
	}
	return l.Pos + Pos(at)
}
