// Package format prints txcl in its one style. It sets the spacing, the indentation, the case of keywords and
// the commas that are optional. It keeps comments, the spelling of literals and most of the author's line breaks.
package format

import (
	"strings"

	"github.com/txco/txco/route/internal/txcl/syntax"
)

// File returns the text of a tree, which must have no errors, and whose lines must end with LF alone.
func File(file *syntax.File) string {
	p := &printer{src: file.Text}
	for _, decl := range file.Decls {
		if span := decl.Extent(); span.Start < span.End { // A file of comments alone has a rule with no text.
			p.declaration(decl)
		}
	}
	p.beginDeclaration(false)
	return p.out.String()
}

func (p *printer) declaration(decl syntax.Node) {
	_, isScope := decl.(*syntax.Scope)
	p.beginDeclaration(isScope)
	switch d := decl.(type) {
	case *syntax.Scope:
		p.heading("SCOPE", d.Number.Text)
	case *syntax.Sink:
		p.heading("SINK", d.Name.Text)
		p.clauses(d.Clauses, 1)
	case *syntax.Rule:
		p.rule(d)
	case *syntax.Def:
		p.heading("DEF", "&")
		p.join("", d.Name.Text)
		p.join("", "(")
		p.bracketed(")", func() { commaSeparated(p, d.Params) })
		p.join(" ", "=")
		p.spaced(d.Body)
	}
}

func (p *printer) heading(keyword, name string) {
	p.token(keyword)
	p.join(" ", name)
}

// rule indents the clauses under their heading. In a rule that has none, a first WHEN stands for it.
func (p *printer) rule(r *syntax.Rule) {
	switch {
	case r.Name != nil:
		p.heading("RULE", r.Name.Text)
		p.clauses(r.Clauses, 1)
	case r.Clauses[0].Keyword == "WHEN":
		p.clause(r.Clauses[0], 1)
		p.clauses(r.Clauses[1:], 1)
	default:
		p.clause(r.Clauses[0], 0)
		p.clauses(r.Clauses[1:], 0)
	}
}

func (p *printer) clauses(clauses []*syntax.Clause, level int) {
	for _, c := range clauses {
		p.indent = level
		p.gap(" ")
		p.clause(c, level)
	}
}

// clause indents its further lines beyond level, even if it shares its first line with a heading.
func (p *printer) clause(c *syntax.Clause, level int) {
	p.lineIndent, p.indent = level, level+1
	p.token(c.Keyword)
	if c.Star {
		p.join(" ", "*")
	}
	if c.Value != nil {
		p.spaced(c.Value)
	}
	if len(c.Picks) > 0 {
		p.gap(" ")
		commaSeparated(p, c.Picks)
	}
	for i, assign := range c.Assigns {
		if i > 0 {
			p.comma()
		}
		p.gap(" ")
		p.item(assign)
	}
	p.skipComma()
}

// commaSeparated prints the items of a list, of which the first needs no gap.
func commaSeparated[T syntax.Node](p *printer, items []T) {
	for i, item := range items {
		if i > 0 {
			p.comma()
			p.gap(" ")
		}
		p.item(item)
	}
}

// item prints a member of a list, whose further lines are indented beyond its first.
func (p *printer) item(node syntax.Node) {
	outer := p.indent
	p.indent = p.lineIndent + 1
	p.node(node)
	p.indent = outer
}

// spaced prints a node after a space, or after the author's line break.
func (p *printer) spaced(node syntax.Node) {
	p.gap(" ")
	p.node(node)
}

// infix prints an operator or a keyword, and the node after it. A line may break on either side.
func (p *printer) infix(operator string, right syntax.Node) {
	if operator == "," {
		p.comma()
	} else {
		p.gap(" ")
		p.token(operator)
	}
	p.spaced(right)
}

func (p *printer) node(node syntax.Node) {
	switch n := node.(type) {
	case *syntax.Assign:
		p.assign(n)
	case *syntax.Pick:
		p.node(n.Source)
		if n.Target != nil {
			p.infix("AS", n.Target)
		}
		if n.Default != nil {
			p.infix("DEFAULT", n.Default)
		}
	case *syntax.Call:
		p.call(n)
	case *syntax.Member:
		p.node(n.Of)
		p.node(n.Path)
	case *syntax.Index:
		p.node(n.Of)
		p.token("[")
		p.bracketed("]", func() { p.node(n.Key) })
	case *syntax.List:
		p.token("[")
		p.bracketed("]", func() { collection(p, n.Items, n.For) })
	case *syntax.Object:
		p.token("{")
		p.bracketed("}", func() { collection(p, n.Entries, n.For) })
	case *syntax.Entry:
		p.node(n.Key)
		p.join("", ":")
		p.spaced(n.Value)
	case *syntax.Paren:
		p.token("(")
		p.bracketed(")", func() { p.node(n.Inner) })
	case *syntax.Unary:
		p.unary(n)
	case *syntax.Binary:
		p.node(n.Left)
		p.infix(strings.ToLower(n.Op.Text), n.Right)
	case *syntax.Logic:
		p.node(n.Terms[0])
		for i, op := range n.Ops {
			p.infix(op.Text, n.Terms[i+1])
		}
	default: // A literal, a format string, a path or a variable stays as it is written.
		span := n.Extent()
		p.token(p.src[span.Start:span.End])
	}
}

func (p *printer) assign(a *syntax.Assign) {
	if a.Option != nil {
		p.token(a.Option.Text)
	}
	if a.Path != nil {
		p.join("", a.Path.Text)
	}
	p.join(" ", "=")
	p.spaced(a.Value)
}

func (p *printer) call(c *syntax.Call) {
	p.token("&")
	p.join("", c.Name.Text)
	p.join("", "(")
	p.bracketed(")", func() {
		level := p.indent
		for i, arg := range c.Args {
			if c.Name.Text == "case" && i%2 == 1 { // A result is indented under its condition.
				p.indent = level + 1
			}
			if i > 0 {
				p.comma()
				p.gap(" ")
			}
			p.item(arg)
			p.indent = level
		}
	})
}

// collection prints what is inside a list or an object. A last comma stays only at the end of a line.
func collection[T syntax.Node](p *printer, items []T, loop *syntax.For) {
	commaSeparated(p, items)
	if loop == nil {
		if p.skipComma() && p.atLineBreak() {
			p.out.WriteByte(',')
		}
		return
	}
	p.gap(" ")
	p.token("FOR")
	p.gap(" ")
	commaSeparated(p, loop.Variables)
	p.infix("IN", loop.Over)
	if loop.Filter != nil {
		p.infix("IF", loop.Filter)
	}
}

func (p *printer) unary(u *syntax.Unary) {
	operator, start := strings.ToLower(u.Op.Text), u.Operand.Extent().Start
	// Without its space, a minus would become part of the number after it.
	beforeNumber := operator == "-" && start > u.Op.End && '0' <= p.src[start] && p.src[start] <= '9'
	p.token(operator)
	if operator == "exists" || beforeNumber {
		p.closeGap(" ")
	} else {
		p.closeGap("")
	}
	p.node(u.Operand)
}

// bracketed prints what follows an opening bracket. Lines inside are indented beyond the one
// that holds that bracket, and a closing bracket that starts a line is level with it.
func (p *printer) bracketed(closer string, inside func()) {
	outer, level := p.indent, p.lineIndent
	p.indent = level + 1
	if !p.at(closer) {
		p.gap("")
		inside()
	}
	p.gapTo("", level)
	p.token(closer)
	p.indent = outer
}
