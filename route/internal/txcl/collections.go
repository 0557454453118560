package txcl

import (
	"fmt"
	"slices"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// finder gives a member or an element, which may be missing, or else fails with false.
type finder func(*Frame) (_ value.Value, ok bool)

// selector compiles a Member or an Index, and returns the operands that it depends on.
func (c *compiler) selector(node *resolve.Expr) (finder, []operand) {
	parts := c.operands(node.Args)
	of := parts[0].eval
	if node.Is(resolve.Member) {
		step := &value.Steps(value.Path{node.Names[0].Value.Text()})[0]
		return func(f *Frame) (value.Value, bool) {
			v := of(f)
			return f.Env.Arena.Follow(v, step), v.Exists()
		}, parts
	}
	key := parts[1].eval
	return func(f *Frame) (value.Value, bool) {
		v := of(f)
		if !v.Exists() {
			return v, false
		}
		k := key(f)
		return f.Env.Arena.Index(v, k), k.Exists()
	}, parts
}

func (c *compiler) list(node *resolve.Expr) operand {
	parts := c.operands(node.Args)
	return c.combine(node, func(f *Frame) value.Value {
		items := f.Env.Arena.List(len(parts))
		for _, part := range parts {
			v := part.eval(f)
			if !v.Exists() {
				return v
			}
			items = append(items, v)
		}
		return f.Env.Arena.Array(items)
	}, parts...)
}

func (c *compiler) object(node *resolve.Expr) operand {
	parts, keys := c.operands(node.Args), make([]string, len(node.Names))
	for i, key := range node.Names {
		keys[i] = key.Value.Text()
	}
	return c.combine(node, func(f *Frame) value.Value {
		members := f.Env.Arena.Fields(len(parts))
		for i, part := range parts {
			v := part.eval(f)
			if !v.Exists() {
				return v
			}
			members = append(members, value.Member{Key: keys[i], Value: v})
		}
		return f.Env.Arena.Object(members)
	}, parts...)
}

// comprehension builds a list or an object from a list or an object.
type comprehension struct {
	over, result expression
	filter       expression // may be nil
	name         expression // gives a member's key; nil for a list
	key, item    int        // slots; key is item if it has no name
	work         int        // for each element
}

func (c *compiler) comprehension(node *resolve.Expr) operand {
	over, filter, result := node.Args[0], node.Args[1], node.Args[2]
	key, item := node.Names[0], node.Names[len(node.Names)-1]
	l := &comprehension{over: c.operand(over).eval, key: key.Slot, item: item.Slot, work: 64 + len(node.Text)}
	c.lists++
	l.result = c.operand(result).eval
	if len(node.Args) > 3 {
		l.name = c.operand(node.Args[3]).eval
	}
	if filter != nil {
		l.filter = asValue(c.condition(filter))
	}
	c.lists--
	return operand{eval: l.eval}
}

func (l *comprehension) eval(f *Frame) value.Value {
	a, over := &f.Env.Arena, l.over(f)
	if kind := over.Kind(); kind == value.Missing {
		return over
	} else if kind != value.Null && kind < value.Array {
		return f.fail(fmt.Errorf("FOR takes a list or an object, not %s", builtin.Describe(over)))
	}
	if l.item >= len(f.variables) {
		f.variables = slices.Grow(f.variables, l.item+1)[:l.item+1]
	}
	var items []value.Value
	var members []value.Member
	if l.name != nil {
		members = a.Fields(a.Len(over))
	} else if l.filter == nil {
		items = a.List(a.Len(over))
	}
	for key, item := range a.Entries(over) {
		a.Work(l.work)
		f.variables[l.key] = key
		f.variables[l.item] = item
		if l.filter != nil {
			wanted := l.filter(f)
			if !wanted.Exists() {
				return wanted
			}
			if !wanted.IsTrue() {
				continue
			}
		}
		if l.name != nil {
			member := l.member(f)
			if !member.Value.Exists() {
				return member.Value
			}
			members = append(members, member)
			continue
		}
		v := l.result(f)
		if !v.Exists() {
			return v
		}
		items = a.Append(items, v)
	}
	if l.name != nil {
		return a.Object(members)
	}
	return a.Array(items)
}

// member evaluates a key and then its value, which is missing if either fails.
func (l *comprehension) member(f *Frame) value.Member {
	switch key := l.name(f); {
	case !key.Exists():
		return value.Member{}
	case key.IsString() || key.IsNumber():
		f.Env.Arena.Work(key.Size())
		return value.Member{Key: f.Env.Arena.Text(key), Value: l.result(f)}
	default:
		return value.Member{Value: f.fail(fmt.Errorf("a key must be a string or a number, not %s", builtin.Describe(key)))}
	}
}
