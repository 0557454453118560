package txcl

import (
	"cmp"
	"slices"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// options is a rule's WITH.
type options struct {
	names   []string         // of the options that it gives, in order
	params  []*builtin.Param // for each name; nil if the op has no such option
	assigns []optionAssign
	lacking error // which option the op needs besides, if any
}

type optionAssign struct {
	index int        // of the option's name
	below value.Path // the keys that follow the name
	value expression
}

func (c *compiler) options(list []resolve.Assign) (o options) {
	op := cmp.Or(c.rule.Op, new(builtin.Op))
	for _, a := range list {
		o.names = append(o.names, a.Target.Keys[0])
	}
	slices.Sort(o.names)
	o.names = slices.Compact(o.names)
	for _, name := range o.names {
		o.params = append(o.params, op.Option(name))
	}
	for _, a := range list {
		index, _ := slices.BinarySearch(o.names, a.Target.Keys[0])
		o.assigns = append(o.assigns, optionAssign{index, a.Target.Keys[1:], c.optionValue(a)})
		if param := o.params[index]; param != nil && param.Type == builtin.StreamName {
			stack := c.rule.Scope.Stack
			stack.Appends = append(stack.Appends, a.Value.Value.Text())
		}
	}
	o.lacking = op.CheckGiven(func(name string) bool { return slices.Contains(o.names, name) })
	return o
}

func (c *compiler) optionValue(a resolve.Assign) expression {
	if slices.Equal(a.Target.Keys, value.Path{"url"}) {
		return c.url(a.Value)
	}
	return c.operand(a.Value).eval
}

// evalOptions reports whether all of WITH could be evaluated.
func (f *Frame) evalOptions() bool {
	for i := range f.Rule.options.assigns {
		a := &f.Rule.options.assigns[i]
		v := a.value(f)
		if !v.Exists() {
			return false
		}
		if len(a.below) > 0 {
			v = f.Env.Arena.With(f.options[a.index], a.below, v)
		}
		f.options[a.index] = v
	}
	return true
}

// Option returns what a prepared rule gives an option, which may be missing.
func (f *Frame) Option(name string) value.Value {
	for i, given := range f.Rule.options.names {
		if given == name {
			return f.options[i]
		}
	}
	return value.Value{}
}

// CheckOptions returns why a prepared rule's op cannot take its options, or nil.
func (f *Frame) CheckOptions() error {
	o := &f.Rule.options
	for i, param := range o.params {
		if !f.Rule.Op.Inert && (param == nil || !param.Type.Accepts(f.options[i])) {
			return f.Rule.Op.CheckOption(o.names[i], f.options[i])
		}
	}
	return o.lacking
}
