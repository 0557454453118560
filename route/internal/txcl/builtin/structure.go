package txcl

import (
	"errors"
	"fmt"
	"slices"

	"github.com/txco/txco/route/internal/value"
)

func parseJSON(f *Frame, s value.Value) value.Value {
	v, err := f.Env.ParseJSON(s.Bytes())
	if err != nil {
		return f.fail(WithData("a function was given text that is not JSON", err))
	}
	return v
}

func toJSON(f *Frame, v value.Value) value.Value {
	a := &f.Env.Arena
	if !a.Holds(v) {
		return value.Value{}
	}
	size := a.EncodedSize(v)
	if !a.Fits(min(size, a.Left())) {
		return value.Value{}
	}
	return a.String(v.AppendJSON(a.Buffer(size)))
}

// subject returns the value that &get, &has and &set work on, to which a string is
// JSON text, and the path in it.
func subject(f *Frame, v, path value.Value) (value.Value, value.Path) {
	if v.IsString() {
		v = parseJSON(f, v)
	}
	if !v.Exists() || !f.Env.Arena.TakeItems(path.Len()/2) {
		return value.Value{}, nil
	}
	return v, value.SplitPath(path.Text())
}

func get(f *Frame, v, at value.Value) value.Value {
	v, path := subject(f, v, at)
	if !v.Exists() {
		return v
	}
	return f.Env.Arena.Query(v, path).OrNull()
}

func has(f *Frame, v, at value.Value) value.Value {
	v, path := subject(f, v, at)
	if !v.Exists() {
		return v
	}
	return value.NewBool(f.Env.Arena.Query(v, path).Exists())
}

func set(f *Frame, args []value.Value) value.Value {
	if args[1].Len() == 0 {
		return f.fail(errors.New("the path is empty"))
	}
	v, path := subject(f, args[0], args[1])
	switch {
	case !v.Exists():
		return v
	case v.IsNull():
		v = value.NewObject()
	}
	return f.Env.Arena.With(v, path, args[2])
}

func object(f *Frame, args []value.Value) value.Value {
	if len(args)%2 != 0 {
		return f.fail(fmt.Errorf("takes a value for every key, and %d arguments is odd", len(args)))
	}
	members, ok := f.Env.Arena.Fields(len(args) / 2)
	if !ok {
		return value.Value{}
	}
	for pair := range slices.Chunk(args, 2) {
		if !pair[0].IsString() {
			return f.fail(fmt.Errorf("a key must be a string, not %s", describe(pair[0])))
		}
		if !f.Env.Arena.Take(pair[0].Len()) {
			return value.Value{}
		}
		members = append(members, value.Member{Key: pair[0].Text(), Value: pair[1]})
	}
	return f.Env.Arena.Object(members)
}

func array(f *Frame, args []value.Value) value.Value {
	a := &f.Env.Arena
	return a.Array(append(a.List(len(args)), args...))
}

func length(f *Frame, v value.Value) value.Value {
	if v.IsNumber() || v.Kind() == value.Bool {
		return f.fail(fmt.Errorf("%s has no length", describe(v)))
	}
	return value.NewInt(int64(f.Env.Arena.Len(v)))
}

func typeOf(_ *Frame, v value.Value) value.Value { return value.NewString(v.Kind().String()) }

func eq(_ *Frame, x, y value.Value) value.Value { return value.NewBool(value.Equal(x, y)) }

func coalesce(_ *Frame, args []value.Value) value.Value {
	for _, v := range args {
		if !v.IsNull() {
			return v
		}
	}
	return value.NewNull()
}
