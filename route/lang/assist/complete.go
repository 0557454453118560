package assist

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/builtin/pack"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// Complete returns all that may be typed at an offset, in order of name, and the text that each would
// replace. It is for the editor to leave out those that do not suit what has been typed of the name.
func (s *Stack) Complete(offset int) ([]Item, Span) {
	items, replaced := s.candidates(offset)
	slices.SortStableFunc(items, func(a, b Item) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(items, func(a, b Item) bool { return a.Name == b.Name }), replaced
}

func (s *Stack) candidates(offset int) ([]Item, Span) {
	t, here := s.asked.before(offset), Span{offset, offset}
	switch {
	case s.asked.inComment(offset):
		return nil, here
	case t == nil || int(t.End) < offset || int(t.End) == offset && t.is(syntax.SymbolClass):
		return s.following(t), here
	case t.inOptionName():
		return s.following(t.option.prev), Span{int(t.option.Start), int(t.option.lastOfName().End)}
	case t.Text == "&" && t.prev.endsValue(): // the first half of &&
		return nil, here
	case t.is(syntax.FunctionClass) && t != t.decl.name:
		return s.functions(), t.span()
	case t.is(syntax.PathClass) && t.Text[0] == '@':
		return s.fields(t, offset), t.span()
	case t.is(syntax.PathClass):
		key, _ := t.keyAt(offset)
		return s.keysBeside(t, offset), key
	case t.is(syntax.StringClass) && t.content().touches(offset):
		return s.inString(t, offset)
	case t.is(syntax.WordClass, syntax.HeadingClass, syntax.ClauseClass, syntax.KeywordClass, syntax.ConstantClass):
		items := s.following(t.prev)
		if t.prev.says("WHEN", "IF") || t.prev.is(syntax.SymbolClass) && !t.prev.endsValue() && !t.prev.endsItem() {
			items = append(items, named(Keyword, syntax.ValueWords())...)
		}
		return items, t.span()
	}
	return nil, here
}

// following returns the words that may come after a token, which is nil at the start of a declaration.
func (s *Stack) following(t *token) (items []Item) {
	if t == nil || t.bracket == nil && (t.endsValue() || t.is(syntax.NameClass)) {
		items = named(Keyword, syntax.Openers())
	}
	switch {
	case t == nil || t.is(syntax.HeadingClass):
	case t.says("EXEC"):
		items = targets(t.decl)
		for i := range items {
			items[i].Name = `"` + items[i].Name + `"`
		}
	case t.clause == "WITH" && t.endsItem():
		for _, option := range t.decl.options() {
			items = append(items, optionItem(option))
		}
	case !t.endsValue():
		items = append(items, named(Variable, t.decl.params())...)
		for _, v := range t.loopVariables() {
			items = append(items, Item{Name: v.Text, Kind: Variable})
		}
	}
	return items
}

func named(kind Kind, names []string) (items []Item) {
	for _, name := range names {
		items = append(items, Item{Name: name, Kind: kind})
	}
	return items
}

func (s *Stack) functions() (items []Item) {
	for _, name := range slices.AppendSeq(slices.Clone(builtin.FunctionNames()), maps.Keys(s.defs)) {
		if name != "" {
			items = append(items, functionItem(s.function(name)))
		}
	}
	return items
}

// targets returns what a declaration's EXEC may name.
func targets(d *decl) (items []Item) {
	if d.heading == "SINK" {
		for _, kind := range builtin.SinkKinds {
			for _, scheme := range kind.Schemes {
				items = append(items, sinkItem(kind, scheme))
			}
		}
		return items
	}
	for _, op := range builtin.Ops {
		item := opItem(op)
		if op.Requests {
			item.Name = "https://"
		}
		if !op.Jumps {
			items = append(items, item)
		}
	}
	return items
}

// fields returns whole @ paths: verdicts where one is written, and facts elsewhere.
func (s *Stack) fields(t *token, offset int) (items []Item) {
	key, _ := t.keyAt(offset)
	typed := s.asked.text[t.Start:key.Start]
	for _, field := range envelope.Fields {
		if field.Verdict == t.isTarget() && strings.HasPrefix("@"+field.Name, typed) {
			items = append(items, fieldItem(field))
		}
	}
	if asRead(t.path()).HasPrefix(statePath) && len(typed) > len("@tcp.state") {
		for _, item := range s.keysBeside(t, offset) {
			item.Name = typed + item.Name
			items = append(items, item)
		}
	}
	return items
}

// keysBeside returns the keys that may take the place of the one at an offset: a layout's fields, and what rules write.
func (s *Stack) keysBeside(t *token, offset int) (items []Item) {
	keys, search := t.upTo(t.keys(), offset), s.newSearch()
	parent := keys[:len(keys)-1]
	for _, shape := range search.below(t, parent) {
		for name, field := range shape.Fields {
			items = append(items, keyItem(name, field))
		}
	}
	if t.continues() {
		return items
	}
	parent = asRead(parent)
	for _, mentions := range search.byKey {
		for _, m := range mentions {
			below := len(m.path) > len(parent) && m.path.HasPrefix(parent)
			if below && m.writes && m.token != t && m.seenFrom(t.decl) && m.path[len(parent)] != envelope.Reserved {
				items = append(items, keyItem(m.path[len(parent)], pack.Shape{}))
			}
		}
	}
	return items
}

func (s *Stack) inString(t *token, offset int) (items []Item, _ Span) {
	typed := t.content()
	if t.Unclosed { // the rest of the line is not the string's
		typed.End = offset
	}
	switch {
	case t == t.decl.exec:
		return targets(t.decl), typed
	case s.isLayout(t):
		word, kind := t.layoutWord(offset)
		if kind != Type {
			return nil, word
		}
		for _, layoutType := range pack.Types {
			items = append(items, typeItem(layoutType))
		}
		return items, word
	case t.fieldName() != "":
		return named(Word, envelope.FieldNamed(t.fieldName()).Values), typed
	}
	return named(Word, s.wanted(t).Words), typed
}

// fieldName returns the name of the @ field that a string is given to or compared with, be it in a list, or else "".
func (t *token) fieldName() string {
	operator := t.prev
	if t.bracket.says("[") && t.bracket.prev.says("IN") && t.prev.says("[", ",") {
		operator = t.bracket.prev
	}
	if !operator.says("=", "==", "!=", "IN") || !operator.prev.is(syntax.PathClass) || operator.prev.Text[0] != '@' {
		return ""
	}
	return operator.prev.Text[1:]
}
