package assist

import (
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/builtin/pack"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// Describe says what the name at an offset means, and where it is written. It returns the zero Item if it cannot.
func (s *Stack) Describe(offset int) (Item, Span) {
	switch t := s.asked.at(offset); {
	case t == nil:
	case t.is(syntax.FunctionClass):
		if fn := s.function(t.Value); fn != nil {
			return functionItem(fn), t.span()
		}
	case t.inOptionName():
		if option := t.param(); option != nil {
			return optionItem(*option), Span{int(t.option.Start), int(t.option.lastOfName().End)}
		}
	case t.is(syntax.PathClass):
		return s.describePath(t, offset)
	case t == t.decl.exec:
		return describeTarget(t.decl), t.span()
	case t.is(syntax.StringClass) && t.content().touches(offset) && s.isLayout(t):
		return describeLayout(t, offset)
	}
	return Item{}, Span{}
}

func describeTarget(d *decl) Item {
	if kind := d.sinkKind(); kind != nil {
		return sinkItem(kind, kind.Schemes[0])
	}
	if op := d.op(); op != nil {
		return opItem(op)
	}
	return Item{}
}

func (s *Stack) describePath(t *token, offset int) (Item, Span) {
	keys := t.upTo(t.keys(), offset)
	for _, shape := range s.newSearch().below(t, keys) {
		if shape.Type != "" {
			key, _ := t.keyAt(offset)
			return keyItem(keys[len(keys)-1], shape), key
		}
	}
	var longest envelope.Field
	for _, field := range envelope.Fields {
		if t.path().HasPrefix(field.Path()) && len(field.Name) > len(longest.Name) {
			longest = field
		}
	}
	if longest.Name == "" {
		return Item{}, Span{}
	}
	return fieldItem(longest), t.span()
}

// describeLayout describes a type, be the cursor on that or on its field's name.
func describeLayout(t *token, offset int) (Item, Span) {
	word, kind := t.layoutWord(offset)
	start := word.Start
	if kind == Key {
		word, kind = t.layoutWord(word.End + 1)
	}
	text := t.decl.file.text
	layoutType := pack.LookupType(text[word.Start:word.End])
	if kind != Type || layoutType == nil {
		return Item{}, Span{}
	}
	item := typeItem(*layoutType)
	item.Detail = text[start:word.End]
	return item, Span{start, word.End}
}

// Signature is a function whose arguments are being typed.
type Signature struct {
	Item
	Params []Span // within Detail
	Active int    // the index of the parameter at the cursor; len(Params) if there is none
}

// Signature returns that of the innermost call around an offset, or nil.
func (s *Stack) Signature(offset int) *Signature {
	name, arg := s.asked.before(offset).call()
	if name == nil {
		return nil
	}
	fn := s.function(name.Value)
	if fn == nil {
		return nil
	}
	signature := &Signature{Item: functionItem(fn), Active: activeParam(fn, arg)}
	end := strings.IndexByte(signature.Detail, '(')
	for _, param := range fn.Params {
		start := end + strings.Index(signature.Detail[end:], param.Name)
		end = start + len(param.Name)
		signature.Params = append(signature.Params, Span{start, end})
	}
	return signature
}

func activeParam(fn *builtin.Function, arg int) int {
	for i, param := range fn.Params {
		switch {
		case param.Repeats && fn.Chooses:
			return arg % 2
		case param.Repeats:
			return min(arg, i)
		}
	}
	return min(arg, len(fn.Params))
}
