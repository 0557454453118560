package builtin

import (
	"cmp"
	"iter"
	"strconv"

	"github.com/txco/txco/route/internal/txcl/builtin/pack"
	"github.com/txco/txco/route/internal/value"
)

// Field is a value, and the bytes that it was read from.
type Field = pack.Field

// Decoder tells a trace which bytes one call makes into which values.
type Decoder struct {
	Call   string // "&unpack" or "&match"
	Input  int    // the index of the argument that it takes apart
	Fields func(a *value.Arena, input []byte) iter.Seq[Field]
}

// fields yields the first match, as the group 0, and each group that took part in it.
func (r *Regex) fields(a *value.Arena, text []byte) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		bounds := r.find(a, text)
		for i, name := range r.re.SubexpNames()[:len(bounds)/2] {
			start, end := bounds[2*i], bounds[2*i+1]
			if start >= 0 && !yield(Field{Name: cmp.Or(name, strconv.Itoa(i)), Start: start, End: end, Value: a.Borrow(text[start:end])}) {
				return
			}
		}
	}
}
