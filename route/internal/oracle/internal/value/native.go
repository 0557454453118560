package value

import (
	"encoding/json"
	"fmt"
)

// FromGo converts a Go value as encoding/json would, except that a string keeps
// its bytes.
func FromGo(x any) (Value, error) {
	switch x := x.(type) {
	case string:
		return NewString(x), nil
	case bool:
		return NewBool(x), nil
	case int:
		return NewInt(int64(x)), nil
	case int64:
		return NewInt(x), nil
	case map[string]any:
		members := make([]Member, 0, len(x))
		for key, field := range x {
			v, err := FromGo(field)
			if err != nil {
				return Value{}, fmt.Errorf("%s: %w", key, err)
			}
			members = append(members, Member{key, v})
		}
		return NewObject(members...), nil
	}
	text, err := json.Marshal(x)
	if err != nil {
		return Value{}, err
	}
	return Parse(nil, string(text))
}
