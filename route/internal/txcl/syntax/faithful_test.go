package syntax

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/casefile"
)

// A node's pieces are each a Token, a Node or one of these.
type (
	keyword  string // or punctuation: what the node's type implies, in any letter case
	optional string // a comma that means nothing
)

// pieces returns all that a node is written with, in order. It looks only at the tree.
func pieces(node Node) (list []any) {
	add := func(more ...any) { list = append(list, more...) }
	addIf := func(present bool, more ...any) {
		if present {
			add(more...)
		}
	}
	switch n := node.(type) {
	case *Scope:
		add(keyword("SCOPE"))
		addIf(n.Number != nil, n.Number)
	case *Rule:
		if n.Name != nil {
			add(keyword("RULE"), *n.Name)
		}
		add(joined(n.Clauses, nil)...)
	case *Sink:
		add(keyword("SINK"), n.Name)
		add(joined(n.Clauses, nil)...)
	case *Def:
		add(keyword("DEF"))
		if n.Name != nil {
			add(keyword("&"), *n.Name)
		}
		addIf(n.Params != nil || n.Body != nil, keyword("("))
		add(joined(n.Params, keyword(","))...)
		addIf(n.Body != nil, keyword(")"), keyword("="), n.Body)
	case *Clause:
		addIf(n.Keyword != "", keyword(n.Keyword))
		addIf(n.Star, keyword("*"))
		addIf(n.Value != nil, n.Value)
		add(joined(n.Picks, keyword(","))...)
		add(joined(n.Assigns, optional(","))...)
		addIf(n.Assigns != nil, optional(","))
	case *Assign:
		if n.Option != nil {
			add(*n.Option)
		}
		addIf(n.Path != nil, n.Path)
		add(keyword("="), n.Value)
	case *Pick:
		add(n.Source)
		addIf(n.Target != nil, keyword("AS"), n.Target)
		addIf(n.Default != nil, keyword("DEFAULT"), n.Default)
	case *Literal:
		add(n.Token)
	case *Path:
		add(n.Token)
	case *Variable:
		add(n.Token)
	case *Call:
		add(keyword("&"), n.Name, keyword("("))
		add(joined(n.Args, keyword(","))...)
		add(keyword(")"))
	case *Format:
		add(keyword(`f"`))
		for _, part := range n.Parts {
			if text, ok := part.(*Literal); ok && text.Kind == FormatText {
				add(part)
			} else {
				add(keyword("{"), part, keyword("}"))
			}
		}
		add(keyword(`"`))
	case *Member:
		add(n.Of, n.Path)
	case *Index:
		add(n.Of, keyword("["), n.Key, keyword("]"))
	case *List:
		add(keyword("["))
		add(joined(n.Items, keyword(","))...)
		addIf(n.For != nil, n.For)
		add(optional(","), keyword("]"))
	case *For:
		add(keyword("FOR"))
		add(joined(n.Variables, keyword(","))...)
		add(keyword("IN"), n.Over)
		addIf(n.Filter != nil, keyword("IF"), n.Filter)
	case *Object:
		add(keyword("{"))
		add(joined(n.Entries, keyword(","))...)
		addIf(n.For != nil, n.For)
		add(optional(","), keyword("}"))
	case *Entry:
		add(n.Key, keyword(":"), n.Value)
	case *Paren:
		add(keyword("("), n.Inner, keyword(")"))
	case *Unary:
		add(n.Op, n.Operand)
	case *Binary:
		add(n.Left, n.Op, n.Right)
	case *Logic:
		add(n.Terms[0])
		for i, op := range n.Ops {
			add(op, n.Terms[i+1])
		}
	}
	return list
}

func joined[T Node](nodes []T, separator any) (list []any) {
	for i, node := range nodes {
		if i > 0 && separator != nil {
			list = append(list, separator)
		}
		list = append(list, node)
	}
	return list
}

// tracer follows a file's text by its tree.
type tracer struct {
	*testing.T
	file     *File
	at       Pos
	comments []Span // that are still ahead
	spaces   []Pos  // where it has found white space between tokens
}

// retrace fails unless a tree accounts for each byte of its text, in order: as white space, a comment, a piece of
// the innermost node that spans it, or what was skipped after a mistake. It returns where there is white space.
func retrace(t *testing.T, file *File) (spaces []Pos) {
	r := &tracer{T: t, file: file, comments: file.Comments}
	for _, e := range file.Errors {
		r.check(int(e.Pos) <= len(file.Text), "an error lies outside the text")
	}
	for _, decl := range file.Decls {
		r.node(decl)
	}
	if len(file.Errors) < maxErrors {
		r.skipTo(Pos(len(file.Text)))
		r.check(len(r.comments) == 0, "a comment is left over")
	}
	return r.spaces
}

func (r *tracer) check(holds bool, problem string) {
	if !holds {
		r.Fatalf("at %d, %s:\n%q", r.at, problem, r.file.Text)
	}
}

// skip passes one byte of white space or one comment, if that comes next.
func (r *tracer) skip() bool {
	rest := r.file.Text[r.at:]
	switch {
	case rest != "" && strings.ContainsAny(rest[:1], " \t\r\n"):
		r.spaces = append(r.spaces, r.at)
		r.at++
	case len(r.comments) > 0 && r.comments[0].Start == r.at:
		line, _, _ := strings.Cut(rest, "\n")
		r.at += Pos(len(line))
		r.check(strings.HasPrefix(line, "#") && r.comments[0].End == r.at, "a comment is not the rest of its line")
		r.comments = r.comments[1:]
	default:
		return false
	}
	return true
}

func (r *tracer) skipTo(pos Pos) {
	for r.at < pos {
		r.check(r.skip(), "nothing claims the text")
	}
	r.check(r.at == pos, "two things claim the text")
}

// accept passes a word, if only white space and comments come before it.
func (r *tracer) accept(word string) bool {
	for ahead := *r; ; {
		if rest := r.file.Text[ahead.at:]; strings.EqualFold(rest[:min(len(rest), len(word))], word) {
			*r = ahead
			r.at += Pos(len(word))
			return true
		}
		if !ahead.skip() {
			return false
		}
	}
}

func (r *tracer) node(node Node) {
	span := node.Extent()
	r.skipTo(span.Start)
	inHeading := true // until a rule's first clause
	for i, piece := range pieces(node) {
		switch piece := piece.(type) {
		case keyword:
			r.check(r.accept(string(piece)), "the text lacks "+string(piece))
			r.check(i > 0 || r.at == span.Start+Pos(len(piece)), "a node starts before its first token")
		case optional:
			r.accept(string(piece))
		case Token:
			r.check(i > 0 || piece.Start == span.Start, "a node starts before its first token")
			r.skipTo(piece.Start)
			r.check(r.file.Text[piece.Start:piece.End] == piece.Text, "a token is spelt otherwise")
			r.at = piece.End
		case Node:
			r.skipMistake(node, piece.Extent().Start, inHeading)
			r.check(i > 0 || piece.Extent().Start == r.at, "a node starts before its first part")
			r.node(piece)
			inHeading = false
		}
	}
	r.skipMistake(node, span.End, inHeading)
	r.check(r.at == span.End, "a node does not end with its last piece")
}

// skipMistake passes the text up to end, if that is what a clause or a heading has after a mistake.
func (r *tracer) skipMistake(node Node, end Pos, inHeading bool) {
	var broken bool
	switch n := node.(type) {
	case *Clause:
		broken = n.Broken && end == n.End
	case *Scope:
		broken = n.Number == nil
	case *Def:
		broken = n.Body == nil && end == n.End
	case *Rule, *Sink:
		broken = inHeading && slices.ContainsFunc(r.file.Errors, func(e Error) bool { return n.Extent().Start <= e.Pos && e.Pos <= r.at })
	}
	if broken && r.at < end {
		r.at = end
		r.comments = slices.DeleteFunc(slices.Clone(r.comments), func(c Span) bool { return c.End <= end })
	}
}

// Each text is also tried with comments put between its tokens, and with a stretch cut out of it.
func TestTheTreeIsFaithful(t *testing.T) {
	random, sound := rand.New(rand.NewPCG(1, 2)), 0
	for _, text := range casefile.AllRules(t, "../../../..") {
		file := Parse(text)
		spaces := retrace(t, file)

		from := random.IntN(len(text) + 1)
		retrace(t, Parse(text[:from]))
		retrace(t, Parse(text[:from]+text[min(from+random.IntN(8), len(text)):]))
		if file.Errors != nil {
			continue
		}
		sound++

		comments := len(file.Comments)
		for _, at := range slices.Backward(spaces) {
			if random.IntN(3) == 0 && !slices.ContainsFunc(file.Comments, func(c Span) bool { return c.End == at }) {
				text = text[:at] + ` # RULE "x {` + "\n" + text[at:]
				comments++
			}
		}
		commented := Parse(text)
		retrace(t, commented)
		if commented.Errors != nil || len(commented.Comments) != comments || !slices.Equal(outline(commented), outline(file)) {
			t.Errorf("comments changed the tree, or %d of %d were found: %v\n%s", len(commented.Comments), comments, commented.Errors, text)
		}
	}
	if sound < 1000 {
		t.Errorf("only %d texts were found that have no error", sound)
	}
}
