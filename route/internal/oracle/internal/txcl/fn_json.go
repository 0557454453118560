package txcl

import (
	"errors"
	"fmt"
	"slices"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

func parseJSON(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	return facts.ParseJSON(args[0].Text())
}

func toJSON(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	text := args[0].AppendJSON(nil)
	facts.Budget.Take(len(text))
	return value.NewString(string(text)), nil
}

// subject returns the value that &get, &has and &set work on: a string is JSON
// text to them.
func subject(facts *envelope.Facts, v value.Value) (value.Value, error) {
	if v.Kind() == value.String {
		return facts.ParseJSON(v.Text())
	}
	return v, nil
}

func get(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	v, err := subject(facts, args[0])
	if err != nil || !facts.Budget.TakeItems(args[1].Len()/2) {
		return value.Value{}, err
	}
	return v.Query(facts.Budget, value.SplitPath(args[1].Text())), nil
}

func has(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	v, err := get(facts, args)
	return value.NewBool(v.Exists()), err
}

func set(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	if args[1].Len() == 0 {
		return value.Value{}, errors.New("the path is empty")
	}
	v, err := subject(facts, args[0])
	if err != nil || !facts.Budget.TakeItems(args[1].Len()/2) {
		return value.Value{}, err
	}
	if v.IsNull() {
		v = value.NewObject()
	}
	return v.With(facts.Budget, value.SplitPath(args[1].Text()), args[2]), nil
}

func object(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	if len(args)%2 != 0 {
		return value.Value{}, fmt.Errorf("takes a value for every key, and %d arguments is odd", len(args))
	}
	facts.Budget.TakeMembers(len(args) / 2)
	members := make([]value.Member, 0, len(args)/2)
	for pair := range slices.Chunk(args, 2) {
		if pair[0].Kind() != value.String {
			return value.Value{}, fmt.Errorf("a key must be a string, not %s", describe(pair[0]))
		}
		members = append(members, value.Member{Key: pair[0].Text(), Value: pair[1]})
	}
	return value.NewObject(members...), nil
}

func array(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	facts.Budget.TakeItems(len(args))
	return value.NewArray(args...), nil
}

func length(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	if v := args[0]; v.IsNumber() || v.Kind() == value.Bool {
		return value.Value{}, fmt.Errorf("%s has no length", describe(v))
	}
	return value.NewInt(int64(args[0].Len())), nil
}

func typeOf(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	return value.NewString(args[0].Kind().String()), nil
}

func eq(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	return value.NewBool(value.Equal(args[0], args[1])), nil
}

func coalesce(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	for _, v := range args {
		if !v.IsNull() {
			return v, nil
		}
	}
	return value.NewNull(), nil
}
