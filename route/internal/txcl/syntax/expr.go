package syntax

import (
	"slices"
	"strings"
)

// maxDepth bounds the depth of a tree, and so every recursion over it. A value may nest as deep.
const maxDepth = 512

func (p *parser) deeper() {
	p.depth++
	if p.depth > maxDepth {
		p.failAt(p.tok.Pos, "nested deeper than %d", maxDepth)
	}
}

// The methods below go from the loosest operators to the tightest.

func (p *parser) expression() Expr { return p.logic(p.conjunction, "||") }

func (p *parser) conjunction() Expr {
	if p.commas {
		return p.logic(p.negation, "&&", ",")
	}
	return p.logic(p.negation, "&&")
}

func (p *parser) logic(term func() Expr, symbols ...string) Expr {
	first := term()
	if !p.at(symbols...) {
		return first
	}
	e := &Logic{Terms: []Expr{first}}
	for p.at(symbols...) {
		e.Ops = append(e.Ops, p.take())
		e.Terms = append(e.Terms, term())
	}
	e.Span = p.span(first.Extent().Start)
	return e
}

func (p *parser) negation() Expr { return p.prefixed("!", p.comparison) }

// prefixed parses an operand with any number of a symbol before it.
func (p *parser) prefixed(symbol string, operand func() Expr) Expr {
	if !p.at(symbol) {
		return operand()
	}
	p.deeper()
	op, inner := p.take(), p.prefixed(symbol, operand)
	p.depth--
	return &Unary{p.span(op.Start), op, inner}
}

func (p *parser) atComparison() bool {
	return p.at("==", "!=", "<", "<=", ">", ">=", "=~", "!~") || p.atWord("in")
}

func (p *parser) comparison() (e Expr) {
	if p.atWord("exists") {
		e = p.exists()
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
		p.expectedWith("a comparison", DidYouMean("=", "=="))
	}
	return e
}

func (p *parser) exists() Expr {
	op, operand := p.take(), p.postfix()
	switch operand.(type) {
	case *Path, *Member, *Index, *Variable:
	default:
		p.failAt(operand.Extent().Start, "exists takes a path, as in exists .name")
	}
	return &Unary{p.span(op.Start), op, operand}
}

func (p *parser) test(left Expr) Expr {
	e := &Binary{Left: left, Op: p.take()}
	switch {
	case p.tok.literal == Regex: // which the lexer reads only after =~ and !~
		e.Right = p.literal(Regex, "")
	case (e.Op.Text == "=~" || e.Op.Text == "!~") && !p.at("&"):
		e.Right = p.literal(String, "a regex, such as /^a+$/")
	default:
		e.Right = p.sum()
	}
	e.Span = p.span(left.Extent().Start)
	return e
}

func (p *parser) sum() Expr     { return p.arithmetic(p.product, "+", "-") }
func (p *parser) product() Expr { return p.arithmetic(p.signed, "*", "/", "%") }
func (p *parser) signed() Expr  { return p.prefixed("-", p.postfix) }

func (p *parser) arithmetic(operand func() Expr, symbols ...string) Expr {
	start, depth := p.tok.Pos, p.depth
	left := operand()
	for p.at(symbols...) {
		p.deeper()
		op, right := p.take(), operand()
		left = &Binary{p.span(start), op, left, right}
	}
	p.depth = depth
	return left
}

func (p *parser) postfix() Expr {
	start, depth := p.tok.Pos, p.depth
	e := p.primary()
	for p.tok.Pos == p.end && (p.at("[") || p.atMember()) {
		p.deeper()
		if p.accept("[") {
			key := p.enclosed(p.expression)
			p.expect("]", "")
			e = &Index{p.span(start), e, key}
			continue
		}
		path := p.keys()
		for range path.Keys {
			p.deeper()
		}
		e = &Member{p.span(start), e, path}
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

// enclosed parses what lies in brackets, where a comma never means "and".
func (p *parser) enclosed(parse func() Expr) Expr {
	commas := p.commas
	p.commas = false
	e := parse()
	p.commas = commas
	return e
}

func (p *parser) primary() (e Expr) {
	switch p.tok.kind {
	case pathToken:
		return p.path()
	case literalToken:
		return p.literal(p.tok.literal, "")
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
		p.expected("a value", `; give a function its pattern in quotes, as in &match(.s, "^\d+$"), since /…/ only follows =~ or !~; comments start with #`)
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
	case p.lists > 0:
	case p.def == nil:
		p.expected("a value", "; "+WordHint(name))
	case p.atHeading() && !slices.ContainsFunc(p.def.Params, func(v *Variable) bool { return v.Text == name }):
		p.expected("a value", "")
	}
	return p.variable()
}

// WordHint says what a bare word may have been meant as.
func WordHint(word string) string {
	word = shorten(word)
	return `write "` + word + `" for text, .` + word + ` for a path or &` + word + `(…) for a function`
}

func (p *parser) variable() *Variable { return &Variable{p.name("a variable's name")} }

func (p *parser) call() Expr {
	start := p.advance().Pos
	c := &Call{Name: p.name("a function's name")}
	p.expect("(", "")
	for more := !p.at(")"); more; more = p.accept(",") {
		c.Args = append(c.Args, p.expression())
	}
	p.expect(")", " in the call of &"+shorten(c.Name.Text))
	c.Span = p.span(start)
	return c
}

func (p *parser) list() Expr {
	p.lists++
	start, list := p.advance().Pos, new(List)
	for more := true; more && !p.at("]"); more = list.For == nil && p.accept(",") {
		list.Items = append(list.Items, p.expression())
		if len(list.Items) == 1 && p.atWord("FOR") {
			list.For = p.comprehension("]")
		}
	}
	p.expect("]", "")
	p.lists--
	list.Span = p.span(start)
	return list
}

func (p *parser) comprehension(closer string) *For {
	start := p.advance().Pos
	f := &For{Variables: []*Variable{p.variable()}}
	if p.accept(",") {
		f.Variables = append(f.Variables, p.variable())
	}
	if !p.acceptWord("IN") {
		p.expected("IN", "")
	}
	f.Over = p.expression()
	if p.acceptWord("IF") {
		f.Filter = p.expression()
	}
	if p.atWord("FOR") {
		p.expected(closer, "; for two FORs, nest the lists and &flatten them")
	}
	f.Span = p.span(start)
	return f
}

func (p *parser) object() Expr {
	p.lists++
	start, o := p.advance().Pos, new(Object)
	for more := true; more && !p.at("}"); more = o.For == nil && p.accept(",") {
		entry := p.entry(len(o.Entries) == 0)
		o.Entries = append(o.Entries, entry)
		key, isLiteral := entry.Key.(*Literal)
		switch {
		case len(o.Entries) == 1 && p.atWord("FOR"):
			o.For = p.comprehension("}")
			if isLiteral && key.Kind == BareKey {
				entry.Key = &Variable{key.Token}
			}
		case !isLiteral || key.Kind != BareKey && key.Kind != String:
			p.failAt(entry.Start, "a key is a name or a string, unless FOR follows its value; to compute one key, write &object(key, value)")
		}
	}
	p.expect("}", "")
	p.lists--
	o.Span = p.span(start)
	return o
}

func (p *parser) entry(first bool) *Entry {
	key := p.key(first)
	p.expect(":", `; write {name: value}, and put a key such as "content-type" in quotes`)
	value := p.expression()
	return &Entry{p.span(key.Extent().Start), key, value}
}

// key reads a string, or any word, be it a keyword. An object's first key may be any value, since FOR may follow.
func (p *parser) key(first bool) Expr {
	written, ahead := p.lexer.since(p.tok.Pos).Text, p.lexer
	next := ahead.next()
	isBare := p.tok.kind != endToken && !strings.ContainsFunc(written, func(r rune) bool { return r > 'z' || !isWord(byte(r)) })
	switch {
	case isBare && (!first || next.text == ":" || next.text == "-"):
		return &Literal{p.take(), BareKey, written}
	case first:
		return p.expression()
	}
	return p.literal(String, "a key")
}

var formatEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t", "{{", "{", "}}", "}")

// format reads the text of a format string itself, and has the lexer read its parts.
func (p *parser) format() Expr {
	start, l, f := p.tok.Pos, &p.lexer, new(Format)
	p.formats++
	for {
		from := Pos(l.pos)
		l.skipFormatText()
		if text := l.since(from); text.Text != "" {
			f.Parts = append(f.Parts, &Literal{text, FormatText, formatEscapes.Replace(text.Text)})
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
			f.Span = p.span(start)
			return f
		case '}':
			p.failAt(Pos(l.pos-1), "this } closes no part; write }} for a brace")
		}
		f.Parts = append(f.Parts, p.formatPart())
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

// Offset returns where, in the text of a literal, the nth byte that it stands for is written.
func Offset(text string, n int) Pos {
	if !strings.HasPrefix(text, `"`) {
		return 0
	}
	at := 1
	for ; n > 0 && at < len(text)-1; n-- {
		if text[at] == '\\' && strings.IndexByte(`"\nrt`, text[at+1]) >= 0 {
			at++
		}
		at++
	}
	return Pos(at)
}
