package resolve

import (
	"cmp"
	"math/big"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// File is the rules, sinks and functions of one file, less the clauses that have a syntax error.
type File struct {
	Rules    []*Rule
	Sinks    []*Sink
	Defs     []*Def
	Patterns []*Expr // its regexes
	text     string
}

// Lower returns what a tree means apart from any stack: literals become values, and operators
// calls. It leaves out what the parser had to guess at.
func Lower(tree *syntax.File) *File {
	f, scope := &File{text: tree.Text}, int64(0)
	for _, decl := range tree.Decls {
		if decl.Extent().Start > tree.Sure {
			break
		}
		switch decl := decl.(type) {
		case *syntax.Scope:
			if decl.Number != nil {
				scope, _ = literal(decl.Number).Whole()
			}
		case *syntax.Rule:
			if decl.Name != nil || !tree.Scoped {
				f.Rules = append(f.Rules, f.rule(decl, int(scope)))
			}
		case *syntax.Sink:
			f.Sinks = append(f.Sinks, f.sink(decl))
		case *syntax.Def:
			if decl.Name != nil {
				f.Defs = append(f.Defs, f.def(decl))
			}
		}
	}
	return f
}

func (f *File) rule(tree *syntax.Rule, scope int) *Rule {
	r := &Rule{Span: tree.Span, Scope: scope}
	if len(f.Defs) > 0 { // a rule with no heading is otherwise the file as a whole
		r.Pos = tree.Start
	}
	if tree.Name != nil {
		r.Pos, r.Name = tree.Name.Start, cmp.Or(tree.Name.Text, "_")
	}
	for _, c := range tree.Clauses {
		switch {
		case c.Broken:
		case c.Keyword == "WHEN":
			r.When = f.expr(c.Value)
		case c.Keyword == "SET" && r.Selects:
			r.SetAfter = append(r.SetAfter, f.assigns(c))
		case c.Keyword == "SET":
			r.Set = append(r.Set, f.assigns(c)...)
		case c.Keyword == "SELECT":
			r.Selects, r.Picks = true, f.picks(c)
		case c.Keyword == "WITH":
			r.With = append(r.With, f.assigns(c)...)
		case c.Keyword == "PRIORITY":
			r.Priority, _ = f.expr(c.Value).Value.Whole()
		case c.Keyword == "EXEC":
			r.Exec = f.expr(c.Value)
		case c.Keyword == "EMIT":
			r.Emit = append(r.Emit, f.assigns(c)...)
		}
	}
	return r
}

func (f *File) sink(tree *syntax.Sink) *Sink {
	// Its clauses are some of those that a rule may have.
	r := f.rule(&syntax.Rule{Clauses: tree.Clauses}, 0)
	return &Sink{Pos: tree.Name.Start, Span: tree.Span, Name: tree.Name.Text, With: r.With, Exec: r.Exec}
}

func (f *File) def(tree *syntax.Def) *Def {
	def := &Def{Pos: tree.Name.Start, Name: tree.Name.Text, Body: f.expr(tree.Body)}
	for _, param := range tree.Params {
		def.Params = append(def.Params, f.expr(param))
	}
	return def
}

func (f *File) assigns(c *syntax.Clause) (list []Assign) {
	for _, a := range c.Assigns {
		var keys value.Path
		if a.Option != nil {
			keys = value.Path{a.Option.Text}
		}
		if a.Path != nil {
			keys = append(keys, keysOf(a.Path)...)
		}
		target := &Expr{Kind: Path, Pos: a.Start, Place: &Place{Keys: keys}}
		list = append(list, Assign{Target: target, Value: f.expr(a.Value)})
	}
	return list
}

func (f *File) picks(c *syntax.Clause) (list []Pick) {
	for _, p := range c.Picks {
		source := f.expr(p.Source)
		pick := Pick{source, source, f.expr(p.Default)}
		if p.Target != nil {
			pick.Target = f.expr(p.Target)
		}
		list = append(list, pick)
	}
	return list
}

func keysOf(p *syntax.Path) value.Path {
	if p.Text[0] == '@' {
		return append(value.Path{envelope.Reserved}, p.Keys...)
	}
	return p.Keys
}

// expr lowers a node, which may be nil.
func (f *File) expr(node syntax.Expr) *Expr {
	if node == nil {
		return nil
	}
	span := node.Extent()
	e := &Expr{Pos: span.Start, Text: f.text[span.Start:span.End]}
	switch n := node.(type) {
	case *syntax.Literal:
		e.Value = literal(n)
	case *syntax.Path:
		e.Kind, e.Place = Path, &Place{Keys: keysOf(n)}
	case *syntax.Variable:
		e.Kind = Variable
	case *syntax.Call:
		e.Kind, e.Op, e.Func, e.Args = Call, "&"+n.Name.Text, builtin.Lookup(n.Name.Text), f.exprs(n.Args...)
	case *syntax.Format:
		e.operate(builtin.Format, f.exprs(n.Parts...))
	case *syntax.Unary:
		e.operate(n.Op.Text, f.exprs(n.Operand))
	case *syntax.Binary:
		e.operate(n.Op.Text, f.exprs(n.Left, n.Right))
	case *syntax.Logic:
		e.operate(n.Ops[0].Text, f.exprs(n.Terms...))
	case *syntax.Paren:
		e.Kind, e.Args = Paren, f.exprs(n.Inner)
	case *syntax.Index:
		e.Kind, e.Args = Index, f.exprs(n.Of, n.Key)
	case *syntax.Member:
		of := f.expr(n.Of)
		for _, key := range n.Path.Keys {
			of = &Expr{Kind: Member, Pos: e.Pos, Text: e.Text, Args: []*Expr{of}, Names: []*Expr{{Value: value.NewString(key)}}}
		}
		return of
	case *syntax.List:
		e.Kind, e.Args = List, f.exprs(n.Items...)
		if n.For != nil {
			f.comprehension(e, n.For, e.Args...)
		}
	case *syntax.Object:
		e.Kind = Object
		for _, entry := range n.Entries {
			e.Names, e.Args = append(e.Names, f.expr(entry.Key)), append(e.Args, f.expr(entry.Value))
		}
		if n.For != nil {
			f.comprehension(e, n.For, e.Args[0], e.Names[0])
		}
	}
	if pattern := e.Pattern(); pattern != nil {
		f.Patterns = append(f.Patterns, pattern)
	}
	e.fold()
	return e
}

// comprehension makes e a For, given its item and, for an object, its key.
func (f *File) comprehension(e *Expr, tree *syntax.For, results ...*Expr) {
	e.Kind, e.Args, e.Names = For, append(f.exprs(tree.Over, tree.Filter), results...), nil
	for _, variable := range tree.Variables {
		e.Names = append(e.Names, f.expr(variable))
	}
}

func (f *File) exprs(nodes ...syntax.Expr) []*Expr {
	list := make([]*Expr, len(nodes))
	for i, node := range nodes {
		list[i] = f.expr(node)
	}
	return list
}

// connectives are the operators that are neither a function nor a comparison.
var connectives = map[string]Kind{"&&": And, ",": And, "||": Or, "!": Not, "exists": Exists}

// operate makes e apply an operator. A leading minus subtracts from 0.
func (e *Expr) operate(op string, args []*Expr) {
	if op == "-" && len(args) == 1 {
		args = []*Expr{{Pos: e.Pos, Text: op, Value: value.NewInt(0)}, args[0]}
	}
	e.Op, e.Args = strings.ToLower(op), args
	e.Kind, e.Func = cmp.Or(connectives[e.Op], Test), builtin.Operator(op)
	if e.Func != nil {
		e.Kind = Call
	}
}

// fold turns a List or an Object of Literals into a Literal, and leaves anything else.
func (e *Expr) fold() {
	if !e.Is(List, Object) || slices.ContainsFunc(e.Args, func(arg *Expr) bool { return !arg.Is(Literal) }) {
		return
	}
	items, members := make([]value.Value, len(e.Args)), make([]value.Member, len(e.Names))
	for i, arg := range e.Args {
		items[i] = arg.Value
	}
	for i, key := range e.Names {
		members[i] = value.Member{Key: key.Value.Text(), Value: items[i]}
	}
	folded := value.Heap.Array(items)
	if e.Kind == Object {
		folded = value.NewObject(members...)
	}
	*e = Expr{Pos: e.Pos, Text: e.Text, Value: folded}
}

func literal(l *syntax.Literal) value.Value {
	switch {
	case l.Kind != syntax.Number && l.Kind != syntax.Constant:
		return value.NewString(l.Bytes)
	case strings.EqualFold(l.Text, "null"):
		return value.NewNull()
	case l.Kind == syntax.Constant:
		return value.NewBool(strings.EqualFold(l.Text, "true"))
	case strings.ContainsAny(l.Text, "xX"):
		n, _ := new(big.Int).SetString(l.Text, 0)
		return value.NewBig(n)
	}
	n, _ := value.ParseNumber(l.Text)
	return n.OrNull()
}
