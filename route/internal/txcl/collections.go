package txcl

import (
	"fmt"
	"slices"

	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// finder gives a member or an element, which may be missing, or else fails with false.
type finder func(*Frame) (_ value.Value, ok bool)

// selector compiles a Member or an Index, and returns the operands that it depends on.
func (c *compiler) selector(node syntax.Expr) (finder, []operand) {
	if member, ok := node.(*syntax.Member); ok {
		of, step := c.operand(member.Of), &value.Steps(value.Path{member.Key})[0]
		eval := of.eval
		return func(f *Frame) (value.Value, bool) {
			v := eval(f)
			return f.Env.Arena.Follow(v, step), v.Exists()
		}, []operand{of}
	}
	parts := c.operands(syntax.Children(node))
	of, key := parts[0].eval, parts[1].eval
	return func(f *Frame) (value.Value, bool) {
		v := of(f)
		if !v.Exists() {
			return v, false
		}
		k := key(f)
		return f.Env.Arena.Index(v, k), k.Exists()
	}, parts
}

func (c *compiler) object(node *syntax.Object) operand {
	values, keys := c.operands(node.Values), make([]string, len(node.Keys))
	for i, key := range node.Keys {
		keys[i] = key.Value.Text()
	}
	build := function{label: "an object", call: func(f *Frame, values []value.Value) value.Value {
		members, ok := f.Env.Arena.Fields(len(values))
		if !ok {
			return value.Value{}
		}
		for i, v := range values {
			members = append(members, value.Member{Key: keys[i], Value: v})
		}
		return f.Env.Arena.Object(members)
	}}
	return c.combine(node, build.invoke(values), values...)
}

// comprehension builds a list from a list or an object.
type comprehension struct {
	over, result expression
	filter       expression // may be nil
	key, item    int        // slots; key is item if it has no name
	work         int        // for each element
}

func (c *compiler) comprehension(node *syntax.For) operand {
	l := &comprehension{over: c.operand(node.Over).eval, key: node.Item.Slot, item: node.Item.Slot, work: 64 + len(node.Text)}
	if node.Key != nil {
		l.key = node.Key.Slot
	}
	c.lists++
	l.result = c.operand(node.Result).eval
	if node.Filter != nil {
		l.filter = asValue(c.condition(node.Filter))
	}
	c.lists--
	return operand{eval: l.eval}
}

func (l *comprehension) eval(f *Frame) value.Value {
	a, over := &f.Env.Arena, l.over(f)
	if kind := over.Kind(); kind == value.Missing {
		return over
	} else if kind != value.Null && kind < value.Array {
		return f.fail(fmt.Errorf("FOR takes a list or an object, not %s", describe(over)))
	}
	if l.item >= len(f.variables) {
		f.variables = slices.Grow(f.variables, l.item+1)[:l.item+1]
	}
	base := len(f.items)
	ok := l.visitAll(f, over)
	items := f.items[base:]
	f.items = f.items[:base]
	switch {
	case a.Failed():
		return f.fail(a.Err())
	case !ok:
		return value.Value{}
	}
	return a.Array(append(a.List(len(items)), items...))
}

func (l *comprehension) visitAll(f *Frame, over value.Value) bool {
	if !f.Env.Arena.Work(over.Size()) {
		return false
	}
	index := int64(0)
	for item := range over.Items() {
		if !l.visit(f, value.NewInt(index), item) {
			return false
		}
		index++
	}
	members := over.Members()
	if !f.Env.Arena.TakeItems(len(members)) {
		return false
	}
	for _, m := range members {
		if !l.visit(f, value.NewString(m.Key), m.Value) {
			return false
		}
	}
	return true
}

func (l *comprehension) visit(f *Frame, key, item value.Value) bool {
	a := &f.Env.Arena
	if !a.Work(l.work) {
		return false
	}
	f.variables[l.key] = key
	f.variables[l.item] = item
	if l.filter != nil {
		if wanted := l.filter(f); !wanted.IsTrue() {
			return wanted.Exists()
		}
	}
	v := l.result(f)
	f.items = append(f.items, v)
	return v.Exists() && a.FitsItems(len(f.items))
}
