package txcl

import (
	"bytes"
	"fmt"

	"github.com/txco/txco/route/internal/value"
)

// position counts a negative n from the end, and clamps it.
func position(n value.Value, size int) int {
	i := intArg(n)
	if i < 0 {
		i += size
	}
	return max(0, min(i, size))
}

func errNoSequence(v value.Value) error {
	return fmt.Errorf("argument 1 must be a string or an array, not %s", describe(v))
}

func slice(f *Frame, args []value.Value) value.Value {
	a, v := &f.Env.Arena, args[0]
	if !v.IsString() && v.Kind() != value.Array {
		return f.fail(errNoSequence(v))
	}
	to := v.Len()
	from := position(args[1], to)
	if len(args) == 3 {
		to = max(from, position(args[2], to))
	}
	if v.IsString() {
		return v.Slice(from, to)
	}
	if !a.FitsItems(to - from) {
		return value.Value{}
	}
	items, i := a.List(to-from), 0
	for item := range v.Items() {
		if i == to {
			break
		}
		if i >= from {
			items = append(items, item)
		}
		i++
	}
	return a.Array(items)
}

func indexOf(f *Frame, v, part value.Value) value.Value {
	switch {
	case v.IsString() && part.IsString():
		return value.NewInt(int64(bytes.Index(v.Bytes(), part.Bytes())))
	case v.IsString():
		return f.fail(fmt.Errorf("argument 2 must be a string, not %s", describe(part)))
	case v.Kind() != value.Array:
		return f.fail(errNoSequence(v))
	}
	i := int64(0)
	for item := range v.Items() {
		if item.Kind() >= value.Array && !f.Env.Arena.Work(part.Size()) {
			return value.Value{}
		}
		if value.Equal(item, part) {
			return value.NewInt(i)
		}
		i++
	}
	return value.NewInt(-1)
}

func rangeOf(f *Frame, first, end value.Value) value.Value {
	a := &f.Env.Arena
	from, _ := first.Whole()
	to, _ := end.Whole()
	count := int(min(uint64(max(to, from)-from), 1<<31-1))
	if !a.FitsItems(count) {
		return value.Value{}
	}
	items := a.List(count)
	for i := range int64(count) {
		items = append(items, value.NewInt(from+i))
	}
	return a.Array(items)
}

func keys(f *Frame, v value.Value) value.Value {
	if v.Kind() != value.Object && !v.IsNull() {
		return f.fail(fmt.Errorf("argument 1 must be an object, not %s", describe(v)))
	}
	a, members := &f.Env.Arena, v.Members()
	if !a.FitsItems(len(members)) {
		return value.Value{}
	}
	items := a.List(len(members))
	for _, m := range members {
		items = append(items, value.NewString(m.Key))
	}
	return a.Array(items)
}

// flatten opens one level. An element that is no list stays as it is.
func flatten(f *Frame, lists value.Value) value.Value {
	a, count := &f.Env.Arena, 0
	for list := range lists.Items() {
		if list.Kind() == value.Array {
			count += list.Len()
		} else {
			count++
		}
	}
	if !a.FitsItems(count) {
		return value.Value{}
	}
	items := a.List(count)
	for list := range lists.Items() {
		if list.Kind() != value.Array {
			items = append(items, list)
		}
		for item := range list.Items() {
			items = append(items, item)
		}
	}
	return a.Array(items)
}

// reduce combines the numbers of a list, which may be spelt as strings, from the left.
func reduce(f *Frame, list, result value.Value, combine func(so, next value.Value) value.Value) value.Value {
	for item := range list.Items() {
		n, ok := item.Number()
		if !ok {
			return f.fail(fmt.Errorf("takes a list of numbers, and this has %s", describe(item)))
		}
		if !f.Env.Arena.Work(64 + result.Size()) {
			return value.Value{}
		}
		result = combine(result, n)
		if !result.Exists() {
			break
		}
	}
	return result
}

func sum(f *Frame, list value.Value) value.Value {
	return reduce(f, list, value.NewInt(0), func(so, next value.Value) value.Value { return addition.apply(f, so, next) })
}

// extreme gives the number that is in the relation to all the others, or null for none.
func (r relation) extreme(f *Frame, list value.Value) value.Value {
	return reduce(f, list, value.NewNull(), func(best, next value.Value) value.Value {
		if best.IsNull() || r.ordered(value.CompareNumbers(next, best)) {
			return next
		}
		return best
	})
}
