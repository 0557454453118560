package assist

import (
	"cmp"
	resyntax "regexp/syntax"
	"slices"
	"strconv"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/builtin/pack"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// maxSteps bounds one search for shapes, which may go round in circles, and maxLiteralBytes what it compiles.
const (
	maxSteps        = 2000
	maxLiteralBytes = 1 << 18
)

// search follows values back to the layouts and the patterns that give them their fields.
type search struct {
	*Stack
	byKey        map[string][]mention
	visiting     map[*token]bool
	steps        int
	literalBytes int
}

func (s *Stack) newSearch() *search {
	return &search{Stack: s, byKey: s.mentions(), visiting: map[*token]bool{}}
}

// below returns the shapes at some keys of the path that a token is, or of the value whose member it is.
func (s *search) below(t *token, keys value.Path) (shapes []pack.Shape) {
	if t.continues() {
		return descend(s.endingAt(t.prev), keys)
	}
	if len(keys) == 0 {
		return nil
	}
	keys = asRead(keys)
	for _, m := range s.byKey[keys[0]] {
		if m.value != nil && m.seenFrom(t.decl) && keys.HasPrefix(m.path) {
			shapes = append(shapes, descend(s.startingAt(m.value), keys[len(m.path):])...)
		}
	}
	return shapes
}

func descend(shapes []pack.Shape, keys value.Path) []pack.Shape {
	for _, key := range keys {
		var inner []pack.Shape
		for _, shape := range shapes {
			if field, found := shape.Fields[key]; found {
				inner = append(inner, field)
			} else if shape.Element != nil && value.IsPosition(key) {
				inner = append(inner, *shape.Element)
			}
		}
		shapes = inner
	}
	return shapes
}

var anElement = value.Path{"0"}

// startingAt returns the shapes of the value that starts at a token. What an operator gives has none.
func (s *search) startingAt(t *token) []pack.Shape {
	for t != nil {
		switch {
		case t.says("(", "[", "{"):
			t = t.partner
		case t.is(syntax.FunctionClass), t.next.continues():
			t = t.next
		case t.next.isOperator():
			return nil
		default:
			return s.endingAt(t)
		}
	}
	return nil
}

// endingAt returns the shapes of the operand that ends at a token.
func (s *search) endingAt(t *token) []pack.Shape {
	s.steps++
	if s.steps > maxSteps || s.visiting[t] {
		return nil
	}
	s.visiting[t] = true
	defer delete(s.visiting, t)
	switch {
	case t.is(syntax.PathClass):
		return s.below(t, t.keys())
	case t.is(syntax.WordClass):
		return s.ofVariable(t)
	case t.partner == nil:
	case t.says("]") && t.partner.continues():
		return descend(s.endingAt(t.partner.prev), indexIn(t.partner))
	case t.says("}") && t.partner.says("{") && t.partner.loop == nil:
		return []pack.Shape{s.ofObject(t.partner)}
	case t.says(")") && t.partner.prev.is(syntax.FunctionClass):
		return s.ofCall(t.partner.prev)
	case t.says(")"):
		return s.startingAt(t.partner.next)
	}
	return nil
}

// indexIn returns the key in an index's bracket. One that is computed stands for any element.
func indexIn(bracket *token) value.Path {
	switch key := bracket.next; {
	case key.next != bracket.partner:
	case key.is(syntax.NumberClass):
		return value.Path{key.Text}
	case key.is(syntax.StringClass):
		return value.Path{key.Value}
	}
	return anElement
}

// ofObject returns the shape of an object that is spelt out in a closed bracket.
func (s *search) ofObject(bracket *token) pack.Shape {
	fields := map[string]pack.Shape{}
	for _, key := range arguments(bracket) {
		if !key.next.says(":") {
			continue
		}
		name := key.Text
		if key.is(syntax.StringClass) {
			name = key.Value
		}
		fields[name] = pack.Shape{}
		if shapes := s.startingAt(key.next.next); len(shapes) > 0 {
			fields[name] = shapes[0]
		}
	}
	return pack.Shape{Fields: fields}
}

// keys returns a member's keys, or else the token's path.
func (t *token) keys() value.Path {
	if t.continues() {
		return t.Keys
	}
	return t.path()
}

func (s *search) ofVariable(t *token) []pack.Shape {
	variables := t.loopVariables()
	i := slices.IndexFunc(variables, func(v *token) bool { return v.Text == t.Text })
	if i < 0 || !variables[i].next.says("IN") {
		return nil
	}
	return descend(s.startingAt(variables[i].next.next), anElement)
}

func (s *search) ofCall(name *token) (shapes []pack.Shape) {
	if def := s.defs[name.Value]; def != nil {
		return s.startingAt(def.body)
	}
	fn := builtin.Lookup(name.Value)
	if fn == nil {
		return nil
	}
	args := arguments(name.next)
	for i, arg := range args {
		switch takes := fn.Param(i).Type; {
		case fn.Passes(i, len(args)):
			shapes = append(shapes, s.startingAt(arg)...)
		case takes == builtin.Layout && fn.Gives == builtin.Object:
			if layout, err := pack.Compile(s.literal(arg), pack.ToUnpack); err == nil {
				shapes = append(shapes, layout.Shape())
			}
		case takes == builtin.Pattern && fn.MayGiveNull:
			shapes = append(shapes, groups(s.literal(arg)))
		case takes == builtin.Pattern:
			match := groups(s.literal(arg))
			shapes = append(shapes, pack.Shape{Element: &match})
		}
	}
	return shapes
}

// arguments returns the first token of each argument in a closed bracket.
func arguments(bracket *token) (firsts []*token) {
	for t := bracket; t != bracket.partner; t = t.next {
		if t == bracket || t.says(",") && t.bracket == bracket {
			firsts = append(firsts, t.next)
		}
	}
	return firsts
}

// literal returns the string that a token is, or that the function which it calls stands for. Otherwise it is "".
func (s *search) literal(t *token) string {
	for t.is(syntax.FunctionClass) && s.defs[t.Value] != nil && s.steps < maxSteps {
		t = s.defs[t.Value].body
		s.steps++
	}
	if !t.is(syntax.StringClass) || s.literalBytes+len(t.Value) > maxLiteralBytes {
		return ""
	}
	s.literalBytes += len(t.Value)
	return t.Value
}

// groups returns the shape of a match: a list, whose positions are given as fields so that they show the groups' names.
func groups(pattern string) pack.Shape {
	const heaviest = 1 << 20
	if pattern == "" || builtin.ParseWeight(pattern) > heaviest {
		return pack.Shape{}
	}
	re, err := resyntax.Parse(pattern, resyntax.Perl)
	if err != nil {
		return pack.Shape{}
	}
	fields := map[string]pack.Shape{"0": {Type: "the match"}}
	for i, name := range re.CapNames()[1:] {
		position := strconv.Itoa(i + 1)
		fields[position] = pack.Shape{Type: "the group " + cmp.Or(name, position)}
	}
	return pack.Shape{Fields: fields}
}

func keyItem(key string, shape pack.Shape) Item {
	item := Item{Name: spelt(key), Kind: Key}
	if shape.Type != "" {
		item.Detail = oneLine(item.Name + ": " + shape.Type)
	}
	return item
}
