package builtin

import (
	"errors"
	"fmt"
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// subject returns the value that &get, &has and &set work on, to which a string is JSON text.
func subject(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	if args[0].IsString() {
		return parseJSON(env, args)
	}
	return args[0], nil
}

func get(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	v, err := subject(env, args)
	return env.Arena.Query(v, env.Arena.Path(args[1])).OrNull(), err
}

func has(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	v, err := subject(env, args)
	return value.NewBool(env.Arena.Query(v, env.Arena.Path(args[1])).Exists()), err
}

func set(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	if args[1].Len() == 0 {
		return none, errors.New("the path is empty")
	}
	v, err := subject(env, args)
	if err != nil {
		return none, err
	}
	if v.IsNull() {
		v = value.NewObject()
	}
	return env.Arena.With(v, env.Arena.Path(args[1]), args[2]), nil
}

func object(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	if len(args)%2 != 0 {
		return none, fmt.Errorf("takes a value for every key, and %d arguments is odd", len(args))
	}
	a := &env.Arena
	members := a.Fields(len(args) / 2)
	for pair := range slices.Chunk(args, 2) {
		if !pair[0].IsString() {
			return none, fmt.Errorf("a key must be a string, not %s", Describe(pair[0]))
		}
		members = append(members, value.Member{Key: a.Text(pair[0]), Value: pair[1]})
	}
	return a.Object(members), nil
}

func keys(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, v := &env.Arena, args[0]
	if v.Kind() != value.Object && !v.IsNull() {
		return none, fmt.Errorf("argument 1 must be an object, not %s", Describe(v))
	}
	members := a.Members(v)
	items := a.List(len(members))
	for _, m := range members {
		items = append(items, value.NewString(m.Key))
	}
	return a.Array(items), nil
}

func length(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	v := args[0]
	if v.IsNumber() || v.Kind() == value.Bool {
		return none, fmt.Errorf("%s has no length", Describe(v))
	}
	return value.NewInt(int64(env.Arena.Len(v))), nil
}

func typeOf(_ *envelope.Envelope, args []value.Value) (value.Value, error) {
	return value.NewString(args[0].Kind().String()), nil
}

func eq(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	return value.NewBool(env.Arena.Equal(args[0], args[1])), nil
}

func coalesce(_ *envelope.Envelope, args []value.Value) (value.Value, error) {
	for _, v := range args {
		if !v.IsNull() {
			return v, nil
		}
	}
	return value.NewNull(), nil
}
