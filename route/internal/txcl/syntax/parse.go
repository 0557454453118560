package syntax

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxErrors ends the parse of a file that is plainly not a rule.
const maxErrors = 10

// Parse reads a file. After a mistake it goes on at the next clause, so that the tree
// of a half-typed file has all that is sound in it.
func Parse(src string) *File { return ParseUpTo(src, math.MaxInt) }

// ParseUpTo is Parse, except that it gives up once Tokens has passed maxTokens. The File is
// then good only for telling that.
func ParseUpTo(src string, maxTokens int) *File {
	p := &parser{File: File{Text: src, Sure: Pos(len(src))}, lexer: lexer{src: src}, maxTokens: maxTokens}
	p.advance()
	if !p.atHeading() {
		p.beginRule()
	}
	for p.tok.kind != endToken && len(p.Errors) < maxErrors {
		p.step()
	}
	p.Comments = p.lexer.comments
	return &p.File
}

// IsStackFile reports whether a text begins with SCOPE, SINK or DEF.
func IsStackFile(src string) bool {
	p := &parser{lexer: lexer{src: src}, maxTokens: math.MaxInt}
	p.advance()
	for strings.IndexFunc(p.tok.text, isInvisible) == 0 { // so that the file gets an error, and is not skipped
		p.advance()
	}
	return p.atWord("SCOPE") || p.atWord("SINK") || p.atWord("DEF")
}

type parser struct {
	File
	lexer lexer
	tok   token
	end   Pos // of the token before tok

	maxTokens int

	decl    *Span      // of the last of Decls
	clauses *[]*Clause // those of that declaration; nil for a SCOPE or a DEF
	inSink  bool       // whether it is a SINK
	def     *Def       // that declaration if it is a DEF, or nil
	rule    *Rule      // the last one so far, or nil
	clause  *Clause    // nil in a heading

	// In an expression.
	depth   int
	commas  bool // whether a comma means "and"
	lists   int  // how many lists and objects are open, in which a word may be a variable
	formats int  // how many format strings are open
}

// abandon unwinds the parse of one clause or heading.
type abandon struct{}

func (p *parser) failAt(pos Pos, format string, args ...any) {
	p.Errors = append(p.Errors, Errorf(pos, format, args...))
	panic(abandon{})
}

// expected fails at the token in hand.
func (p *parser) expected(what, hint string) { p.expectedWith(what, Hint{Text: hint}) }

// expectedWith is expected, for a hint that may have a Fix.
func (p *parser) expectedWith(what string, hint Hint) {
	switch {
	case p.tok.problem != "":
		p.failAt(p.tok.Pos, "%s", p.tok.problem)
	case p.tok.kind == endToken:
		p.failAt(p.tok.Pos, "expected %s, but the file ends%s", what, hint)
	case p.inSink && p.tok.literal == String: // which may be a URL with a password
		p.failAt(p.tok.Pos, "expected %s, found a string%s", what, hint)
	}
	p.failAt(p.tok.Pos, "expected %s, found %s%s", what, shorten(p.tok.text), hint)
}

func (p *parser) advance() token {
	last := p.tok
	p.Tokens += 1 + len(last.keys)
	if last.kind == pathToken && last.text[0] == '@' { // which stands for a key
		p.Tokens++
	}
	p.end = Pos(p.lexer.pos)
	if p.Tokens > p.maxTokens {
		p.lexer.pos = len(p.lexer.src)
	}
	p.tok = p.lexer.next()
	if p.tok.kind == endToken {
		p.tok.Pos = p.end // point at where the text stops, not at blank lines after it
	}
	return last
}

// take advances, and returns the token that was in hand as it is written.
func (p *parser) take() Token {
	t := p.lexer.since(p.tok.Pos)
	p.advance()
	return t
}

// span runs from start to the end of the last token that was taken.
func (p *parser) span(start Pos) Span { return Span{start, p.end} }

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

func (p *parser) atHeading() bool {
	return p.atWord("RULE") || p.atWord("SCOPE") || p.atWord("SINK") || p.atWord("DEF")
}

func (p *parser) atClauseEnd() bool {
	return p.tok.kind == endToken || p.at(clauseKeywords...) || p.atHeading()
}

// step parses one heading or clause, or skips it from its first mistake on.
func (p *parser) step() {
	defer func() {
		mistake := recover()
		if mistake == (abandon{}) {
			p.skipClause()
		} else if mistake != nil {
			panic(mistake)
		}
		p.decl.End = max(p.decl.End, p.end)
		if p.clause != nil {
			p.clause.End, p.clause.Broken = p.end, mistake != nil
		}
	}()
	p.clause = nil
	switch {
	case (p.Scoped || p.rule == nil) && p.atWord("SCOPE"):
		p.scopeHeading()
	case p.atWord("RULE"):
		p.ruleHeading()
	case p.atWord("SINK"):
		p.sinkHeading()
	case p.atWord("DEF"):
		p.definition()
	case p.def != nil && p.rule == nil && !p.Scoped: // the one rule of a file, which needs no heading
		p.beginRule()
	case p.clauses == nil:
		p.beginRule()
		p.expected("RULE and a name", "")
	default:
		p.clause = &Clause{Span: Span{Start: p.tok.Pos}}
		*p.clauses = append(*p.clauses, p.clause)
		p.fillClause(p.clause)
	}
}

// headingLine matches a line that is likely to start with a heading.
var headingLine = regexp.MustCompile(`(?i)\n[ \t]*(RULE|SCOPE|SINK|DEF)\s`)

func (p *parser) skipClause() {
	if l := &p.lexer; p.formats > 0 { // where its text ends cannot be told
		from := int(p.Errors[len(p.Errors)-1].Pos)
		l.pos = len(l.src)
		if at := headingLine.FindStringIndex(l.src[from:]); at != nil {
			l.pos = from + at[0]
		}
		l.comments = slices.DeleteFunc(l.comments, func(c Span) bool { return int(c.Start) >= l.pos })
		p.Sure = min(p.Sure, Pos(l.pos))
		p.advance()
	}
	for p.depth, p.commas, p.lists, p.formats = 0, false, 0, 0; !p.atRecovery(); p.advance() {
		if p.tok.kind == formatToken {
			p.lexer.pos--
			p.lexer.delimited()
		}
	}
}

// atRecovery reports whether the parse can go on after a mistake. A keyword in a DEF starts no clause.
func (p *parser) atRecovery() bool {
	return p.atClauseEnd() && (p.def == nil || !p.at(clauseKeywords...))
}

// begin adds a declaration that starts at the token in hand.
func (p *parser) begin(decl Node, span *Span, clauses *[]*Clause) {
	*span = Span{p.tok.Pos, p.tok.Pos}
	p.Decls, p.decl, p.clauses = append(p.Decls, decl), span, clauses
	_, p.inSink = decl.(*Sink)
	p.def, _ = decl.(*Def)
}

func (p *parser) beginRule() {
	p.rule = new(Rule)
	p.begin(p.rule, &p.rule.Span, &p.rule.Clauses)
}

func (p *parser) scopeHeading() {
	scope := new(Scope)
	p.begin(scope, &scope.Span, nil)
	p.Scoped = true
	p.advance()
	number, n := p.wholeNumber("a scope's number, such as 100")
	if n < 0 || n >= math.MaxInt32 {
		p.failAt(number.Start, "scope numbers must be from 0 to %d", math.MaxInt32-1)
	}
	scope.Number = number
}

func (p *parser) ruleHeading() {
	followsNameless := !p.Scoped && p.rule != nil && p.rule.Name == nil
	p.beginRule()
	p.rule.Name = new(Token)
	p.headingName(p.rule.Name, "RULE", "greet")
	if followsNameless {
		p.failAt(p.rule.Start, "the clauses above belong to no rule: put RULE and a name before them")
	}
}

// maxNameBytes bounds a name that a declaration gives.
const maxNameBytes = 64

// headingName reads the name after a heading's keyword itself, since it may be a keyword or begin with a digit.
func (p *parser) headingName(name *Token, keyword, example string) {
	l := &p.lexer
	l.skipSpace()
	start := Pos(l.pos)
	l.skipWhile(func(c byte) bool { return isWord(c) || c == '-' })
	*name = l.since(start)
	p.advance()
	switch {
	case name.Text == "" && strings.IndexFunc(p.tok.text, isInvisible) == 0:
		p.expected("a name", "")
	case name.Text == "" || len(name.Text) > maxNameBytes:
		p.failAt(start, "%s takes a name of 1 to %d letters, digits, _ and -", keyword, maxNameBytes)
	case slices.Contains(clauseKeywords, strings.ToUpper(name.Text)) && !p.atClauseEnd():
		p.failAt(start, "%s takes a name, as in %[1]s %s %s …", keyword, example, name.Text)
	}
}

func (p *parser) fillClause(c *Clause) {
	if p.acceptWord("SCOPE") {
		p.failAt(c.Start, "a file with SCOPE must begin with it, and lie directly in its stack's folder")
	}
	if p.inSink {
		p.checkSinkClause()
	}
	if !p.at(clauseKeywords...) {
		p.expectedWith("WHEN, SET, SELECT, WITH, PRIORITY, EXEC or EMIT", p.clauseHint())
	}
	c.Keyword = p.advance().text
	switch c.Keyword {
	case "SET", "EMIT":
		for more := true; more; more = p.tok.kind == pathToken {
			path := p.path()
			c.Assigns = append(c.Assigns, p.assign(path.Start, nil, path))
		}
	case "WITH":
		for more := true; more; more = p.tok.kind == wordToken && !p.atClauseEnd() {
			c.Assigns = append(c.Assigns, p.option())
		}
	case "WHEN":
		p.once(c)
		c.Star = p.accept("*")
		if !c.Star && !p.atClauseEnd() {
			p.commas = true
			c.Value = p.expression()
			p.commas = false
		}
	case "SELECT":
		p.once(c)
		c.Star = p.accept("*")
		for more := !c.Star; more; more = p.accept(",") {
			c.Picks = append(c.Picks, p.pick())
		}
	case "PRIORITY":
		p.once(c)
		c.Value, _ = p.wholeNumber("a whole number")
	case "EXEC":
		p.once(c)
		example := "txco://noop"
		if p.inSink {
			example = "https://example.com/records"
		}
		c.Value = p.literal(String, `a string, such as "`+example+`"`)
	}
}

func (p *parser) clauseHint() Hint {
	switch p.tok.text {
	case "AND", "and":
		return Hint{"; write && for and", Fix{Old: p.tok.text, New: "&&"}}
	case "OR", "or":
		return Hint{"; write || for or", Fix{Old: p.tok.text, New: "||"}}
	case "=":
		return DidYouMean("=", "==")
	case "&":
		return Hint{Text: "; write && for and, or &band(a, b) for bits"}
	}
	if p.tok.kind != wordToken {
		return Hint{}
	}
	return Suggest("", p.tok.text, slices.Concat(headingKeywords, keywords))
}

func (p *parser) once(c *Clause) {
	switch {
	case !slices.ContainsFunc(*p.clauses, func(other *Clause) bool { return other != c && other.Keyword == c.Keyword }):
	case p.inSink:
		p.failAt(c.Start, "a second %s: give each destination a SINK of its own", c.Keyword)
	default:
		p.failAt(c.Start, "a second %s: start each rule of a file with RULE and a name", c.Keyword)
	}
}

func (p *parser) literal(kind LiteralKind, what string) *Literal {
	t := p.tok
	if t.literal != kind {
		p.expected(what, "")
	}
	return &Literal{p.take(), kind, t.bytes}
}

// wholeNumber takes a number that fits 64 bits, in any spelling: 1000, 0x3E8, 1000.0 or 1e3.
func (p *parser) wholeNumber(what string) (*Literal, int64) {
	mantissa, _, scaled := strings.Cut(strings.ToLower(p.tok.text), "e")
	digits, fraction, _ := strings.Cut(mantissa, ".")
	n, err := strconv.ParseInt(digits, 10, 64)
	whole := err == nil && strings.Trim(fraction, "0") == ""
	if strings.HasPrefix(digits, "0x") {
		n, err = strconv.ParseInt(p.tok.text, 0, 64)
		whole = err == nil
	} else if scaled { // a float, which must have lost none of its digits
		f, _ := strconv.ParseFloat(p.tok.text, 64)
		n = int64(f)
		whole = math.Abs(f) <= 1<<53 && strings.Trim(digits+fraction, "-0") == strings.Trim(strconv.FormatInt(n, 10), "-0")
	}
	if !whole {
		p.expected(what, "")
	}
	return p.literal(Number, what), n
}

func (p *parser) path() *Path {
	if p.tok.kind != pathToken || p.tok.problem != "" {
		p.expected("a path, such as .name or @client.ip", "")
	}
	return p.keys()
}

// keys takes a path, whatever its first key begins with.
func (p *parser) keys() *Path {
	keys := p.tok.keys
	return &Path{p.take(), keys}
}

func (p *parser) name(what string) Token {
	if p.tok.kind != wordToken {
		p.expected(what, "")
	}
	return p.take()
}

func (p *parser) assign(start Pos, option *Token, path *Path) *Assign {
	p.expect("=", "")
	value := p.expression()
	a := &Assign{p.span(start), option, path, value}
	p.accept(",")
	return a
}

func (p *parser) option() *Assign {
	name := p.name("an option's name")
	var path *Path
	if p.tok.kind == pathToken && p.tok.text[0] == '.' {
		path = p.keys()
	}
	if hint := Suggest("", name.Text, clauseKeywords); hint.Text != "" && !p.at("=") {
		p.failAt(name.Start, "unknown keyword %s%s", name.Text, hint)
	}
	return p.assign(name.Start, &name, path)
}

func (p *parser) pick() *Pick {
	pick := &Pick{Source: p.path()}
	if p.accept("AS") {
		pick.Target = p.path()
	}
	if p.accept("DEFAULT") {
		pick.Default = p.expression()
	}
	pick.Span = p.span(pick.Source.Start)
	return pick
}
