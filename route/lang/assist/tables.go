package assist

import (
	"cmp"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/builtin/pack"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// function returns the stack's own function of a name, or else the built-in one, or nil. Its Doc is ready to show.
func (s *Stack) function(name string) *builtin.Function {
	if def := s.defs[name]; def != nil {
		fn := &builtin.Function{Name: name, Doc: escaped(def.comment())}
		for _, param := range def.params() {
			fn.Params = append(fn.Params, builtin.Param{Name: param, Type: builtin.Any})
		}
		return fn
	}
	return builtin.Lookup(name)
}

func functionItem(fn *builtin.Function) Item {
	return Item{"&" + fn.Name, Function, fn.Signature(), unlinked(fn.Doc)}
}

func fieldItem(f envelope.Field) Item {
	sort := "fact"
	if f.Verdict {
		sort = "verdict"
	}
	return Item{"@" + f.Name, Field, "@" + f.Name + " (" + sort + ")", unlinked(f.Doc)}
}

func typeItem(t pack.Type) Item { return Item{t.Name, Type, t.Example(), t.Doc} }

func opItem(op *builtin.Op) Item {
	return Item{op.Name, Op, op.Name, unlinked(op.Doc) + "\n\n" + listOptions(op.OptionNames())}
}

func sinkItem(kind *builtin.SinkKind, scheme string) Item {
	var names []string
	for _, option := range kind.AllOptions() {
		names = append(names, option.Name)
	}
	return Item{scheme + "://", Op, kind.Example, "Delivers a stream's records to " + kind.Title + "\n\n" + listOptions(names)}
}

func listOptions(names []string) string { return "Options: `" + strings.Join(names, "`, `") + "`" }

func optionItem(option builtin.Param) Item {
	name, detail := option.Name, option.Name+": "+option.Type.Want
	if option.Type == builtin.Secret {
		name += ".secret"
		detail = option.Name + option.Type.Want
	}
	if !option.Optional {
		detail += " (required)"
	}
	return Item{name, Option, detail, unlinked(option.Doc)}
}

// op returns the op that a rule calls, or nil.
func (d *decl) op() *builtin.Op {
	if d.exec == nil || d.heading == "SINK" || d.exec.Value == "" {
		return nil
	}
	return builtin.LookupOp(d.exec.Value)
}

// sinkKind returns what a sink delivers to, or nil.
func (d *decl) sinkKind() *builtin.SinkKind {
	if d.exec == nil || d.heading != "SINK" {
		return nil
	}
	scheme, _, _ := strings.Cut(d.exec.Value, "://")
	return builtin.LookupSinkKind(strings.ToLower(scheme))
}

// options returns those that the declaration's WITH may have. Until it has an EXEC, which is
// usually typed last, they are those of every op or every sink.
func (d *decl) options() []builtin.Param {
	if op := d.op(); op != nil {
		return slices.Concat(op.Options, builtin.CommonOptions)
	}
	if kind := d.sinkKind(); kind != nil {
		return kind.AllOptions()
	}
	if d.heading == "SINK" {
		return anySinkOptions
	}
	return anyOpOptions
}

var anyOpOptions, anySinkOptions = allOptions()

func allOptions() (ofOps, ofSinks []builtin.Param) {
	ofOps, ofSinks = slices.Clone(builtin.CommonOptions), slices.Clone(builtin.CommonSinkOptions)
	for _, op := range builtin.Ops {
		ofOps = append(ofOps, op.Options...)
	}
	for _, kind := range builtin.SinkKinds {
		ofSinks = append(ofSinks, kind.Options...)
	}
	return ofOps, ofSinks
}

// lastOfName returns the last token of the option's name that starts at t.
func (t *token) lastOfName() *token {
	if t.next.is(syntax.PathClass) && t.next.continues() {
		return t.next
	}
	return t
}

// inOptionName reports whether the token is a part of an option's name.
func (t *token) inOptionName() bool {
	return t.option != nil && (t == t.option || t == t.option.lastOfName())
}

// param returns the option whose name or value the token is in, or nil.
func (t *token) param() *builtin.Param {
	if t.option == nil {
		return nil
	}
	name := t.decl.file.text[t.option.Start:t.option.lastOfName().End] + "."
	options := t.decl.options()
	if i := slices.IndexFunc(options, func(o builtin.Param) bool { return strings.HasPrefix(name, o.Name+".") }); i >= 0 {
		return &options[i]
	}
	return nil
}

// wanted returns the type of the argument or the option that a string is. It is Any if that is not known.
func (s *Stack) wanted(t *token) *builtin.Type {
	name, arg := t.call()
	if name == nil {
		return cmp.Or(t.param(), &builtin.Param{Type: builtin.Any}).Type
	}
	if fn := builtin.Lookup(name.Value); fn != nil && s.defs[name.Value] == nil && t.bracket == name.next {
		return fn.Param(arg).Type
	}
	return builtin.Any
}

// isLayout reports whether a string is given as a layout, itself or as the body of a function.
func (s *Stack) isLayout(t *token) bool {
	if t != t.decl.body || t.decl.name == nil {
		return s.wanted(t) == builtin.Layout
	}
	return slices.ContainsFunc(s.calls(t.decl.name.Value), func(call *token) bool { return s.wanted(call) == builtin.Layout })
}

// calls returns each mention of a function's name.
func (s *Stack) calls(name string) (names []*token) {
	for _, f := range s.files {
		for _, t := range f.tokens {
			if t.is(syntax.FunctionClass) && t.Value == name {
				names = append(names, t)
			}
		}
	}
	return names
}

// layoutWord returns the word of a layout that touches an offset, and what it is: a field's Key, its Type,
// or neither for a count or a condition.
func (t *token) layoutWord(offset int) (Span, Kind) {
	text, all := t.decl.file.text, t.content()
	before, after := strings.TrimRight(text[all.Start:offset], keyBytes), strings.TrimLeft(text[offset:all.End], keyBytes)
	word := Span{all.Start + len(before), all.End - len(after)}
	switch {
	case strings.HasPrefix(after, ":"):
		return word, Key
	case strings.LastIndexByte(before, '[') > strings.LastIndexByte(before, ']'), strings.HasSuffix(strings.ToUpper(before), " IF "):
		return word, 0
	}
	return word, Type
}
