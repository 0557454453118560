package builtin

import (
	"fmt"
	"math"
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

func array(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a := &env.Arena
	return a.Array(append(a.List(len(args)), args...)), nil
}

// position counts a negative n from the end, and clamps it.
func position(n value.Value, size int) int {
	i := intArg(n)
	if i < 0 {
		i += size
	}
	return max(0, min(i, size))
}

func slice(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	size := env.Arena.Len(args[0])
	from, to := position(args[1], size), size
	if len(args) == 3 {
		to = max(from, position(args[2], size))
	}
	return env.Arena.Slice(args[0], from, to), nil
}

func indexOf(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, v, part := &env.Arena, args[0], args[1]
	switch {
	case !v.IsString():
		return value.NewInt(int64(a.Position(v, part))), nil
	case !part.IsString():
		return none, fmt.Errorf("argument 2 must be a string, not %s", Describe(part))
	}
	finder := a.Finder(part.Bytes())
	return value.NewInt(int64(finder.Index(v.Bytes()))), nil
}

func rangeOf(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	from, _ := args[0].Whole()
	to, _ := args[1].Whole()
	count := int(min(uint64(max(to, from)-from), math.MaxInt32))
	items := env.Arena.List(count)
	for i := range int64(count) {
		items = append(items, value.NewInt(from+i))
	}
	return env.Arena.Array(items), nil
}

// flatten opens one level. An element that is no list stays as it is.
func flatten(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	count := 0
	for list := range args[0].Items() {
		if list.Kind() == value.Array {
			count += list.Len()
		} else {
			count++
		}
	}
	items := env.Arena.List(count)
	for list := range args[0].Items() {
		if list.Kind() == value.Array {
			items = slices.AppendSeq(items, list.Items())
		} else {
			items = append(items, list)
		}
	}
	return env.Arena.Array(items), nil
}

// reduce combines the numbers of a list, which may be spelt as strings, from the left.
func reduce(a *value.Arena, list, result value.Value, combine func(sofar, next value.Value) (value.Value, error)) (value.Value, error) {
	for item := range list.Items() {
		n, ok := a.Number(item)
		if !ok {
			return none, fmt.Errorf("takes a list of numbers, and this has %s", Describe(item))
		}
		a.Work(64 + result.Size())
		var err error
		result, err = combine(result, n)
		if err != nil {
			return none, err
		}
	}
	return result, nil
}

func sum(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a := &env.Arena
	return reduce(a, args[0], value.NewInt(0), func(sofar, next value.Value) (value.Value, error) { return addition.apply(a, sofar, next) })
}

func least(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	return extreme(&env.Arena, args[0], -1)
}

func greatest(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	return extreme(&env.Arena, args[0], +1)
}

// extreme gives the number that compares to the others with a sign, or null for none.
func extreme(a *value.Arena, list value.Value, sign int) (value.Value, error) {
	return reduce(a, list, value.NewNull(), func(best, next value.Value) (value.Value, error) {
		if best.IsNull() || value.CompareNumbers(next, best) == sign {
			return next, nil
		}
		return best, nil
	})
}
