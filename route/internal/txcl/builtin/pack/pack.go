package pack

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"

	"github.com/txco/txco/route/internal/value"
)

// usualBytes is the room that a result starts with, at most.
const usualBytes = 1 << 10

type writer struct {
	arena  *value.Arena
	bit    int // of the last byte, that have been written
	counts counts
}

// Pack returns the bytes of as many values as the layout takes. A field that is skipped is zeros.
func (l *Layout) Pack(a *value.Arena, values []value.Value) (value.Value, error) {
	w, out := writer{arena: a}, a.Buffer(min(l.root.least+binary.MaxVarintLen64, usualBytes))
	for _, f := range l.root.fields {
		var v value.Value
		if f.name != skipped {
			v, values = values[0], values[1:]
		}
		var err error
		out, err = w.write(out, f, v)
		if err != nil {
			return value.Value{}, err
		}
	}
	return a.String(out), nil
}

func misfit(f *field, format string, args ...any) error {
	return fmt.Errorf("%s takes %s", f.label, fmt.Sprintf(format, args...))
}

// write writes a field, list or not, unless its IF leaves it out. A missing value is zeros.
func (w *writer) write(out []byte, f *field, v value.Value) (_ []byte, err error) {
	if w.counts.omit(f) {
		return out, nil
	}
	if f.count == single {
		return w.one(out, f, v)
	}
	count, given := uint64(max(f.count, 0)), w.arena.Len(v)
	if f.kind == hexDigits {
		given /= 2
	}
	switch f.count {
	case rest:
		count = uint64(given)
	case counted:
		count, err = w.counts.of(f)
	}
	switch isText := f.kind.isText(); {
	case !v.Exists():
		return w.zeros(out, f, int(min(count, maxCount))), nil
	case err != nil:
		return nil, err
	case isText && !v.IsString():
		return nil, misfit(f, "a string")
	case !isText && v.Kind() != value.Array:
		return nil, misfit(f, "a list")
	case uint64(given) != count && f.count == counted:
		return nil, misfit(f, "as many as %s says", f.counter.label)
	case uint64(given) != count && isText:
		return nil, misfit(f, "exactly %d bytes", count)
	case uint64(given) != count:
		return nil, misfit(f, "a list of exactly %d", count)
	case f.kind == raw:
		return append(w.arena.Grow(out, given), v.Bytes()...), nil
	case f.kind == hexDigits:
		decoded, err := hex.AppendDecode(w.arena.Grow(out, given), v.Bytes())
		if err != nil {
			return nil, misfit(f, "pairs of hex digits")
		}
		return decoded, nil
	}
	return w.list(out, f, v)
}

func (w *writer) list(out []byte, f *field, v value.Value) (_ []byte, err error) {
	for item := range v.Items() {
		out, err = w.one(out, f, item)
		if err != nil {
			break
		}
	}
	w.endList(f)
	return out, err
}

// endList ends a list of bits at a whole byte, unless its count is fixed.
func (w *writer) endList(f *field) {
	if !f.hasFixedCount() {
		w.bit = 0
	}
}

// zeros writes a list of count elements that are all zeros.
func (w *writer) zeros(out []byte, f *field, count int) []byte {
	n := min(count*f.least, maxCount)
	if f.kind.isBits() {
		end := w.bit + count*f.bits
		n, w.bit = (end+7)/8-(w.bit+7)/8, end%8
		w.endList(f)
	}
	out = w.arena.Grow(out, n)
	clear(out[len(out) : len(out)+n])
	return out[:len(out)+n]
}

// one writes a field, or one element of it.
func (w *writer) one(out []byte, f *field, v value.Value) ([]byte, error) {
	w.arena.Work(fieldWork)
	switch f.kind {
	case group:
		return w.group(out, f, v)
	case cstring:
		return w.cstring(out, f, v)
	}
	out = w.arena.Grow(out, binary.MaxVarintLen64)
	n, err := f.number(w.arena, v)
	if err != nil {
		return nil, err
	}
	w.counts[f.slot] = n
	if f.kind == varint {
		return binary.AppendUvarint(out, n), nil
	}
	if !f.kind.isBits() {
		for i := range f.least {
			out = append(out, byte(n>>f.shift(i)))
		}
		return out, nil
	}
	for i := f.bits - 1; i >= 0; i-- {
		if w.bit == 0 {
			out = append(out, 0)
		}
		out[len(out)-1] |= byte(n>>i&1) << (7 - w.bit)
		w.bit = (w.bit + 1) % 8
	}
	return out, nil
}

func (w *writer) cstring(out []byte, f *field, v value.Value) ([]byte, error) {
	if !v.Exists() {
		return w.zeros(out, f, 1), nil
	}
	w.arena.Work(v.Size())
	if !v.IsString() || bytes.IndexByte(v.Bytes(), 0) >= 0 {
		return nil, misfit(f, "a string with no NUL in it")
	}
	out = append(w.arena.Grow(out, len(v.Bytes())+1), v.Bytes()...)
	return append(out, 0), nil
}

// beyondFloat32 is the least number that rounds to infinity in 32 bits.
const beyondFloat32 = 0x1.ffffffp127

// number returns the bits of a value, which may spell a number.
func (f *field) number(a *value.Arena, v value.Value) (uint64, error) {
	if !v.Exists() {
		return 0, nil
	}
	a.Work(v.Size())
	v, isNumber := a.Number(v)
	n, whole := v.Whole()
	switch spare := 64 - f.bits; {
	case !isNumber:
		return 0, misfit(f, "a number")
	case f.kind == float && f.bits == 64:
		return math.Float64bits(v.Float()), nil
	case f.kind == float && math.Abs(v.Float()) < beyondFloat32:
		return uint64(math.Float32bits(float32(v.Float()))), nil
	case f.kind == float:
		return 0, misfit(f, "a number that 32 bits hold")
	case f.kind.isSigned() && whole && n<<spare>>spare == n:
		return uint64(n), nil
	case f.kind.isSigned():
		return 0, misfit(f, "a whole number from %d to %d", int64(math.MinInt64)>>spare, int64(math.MaxInt64)>>spare)
	case whole && n >= 0 && uint64(n)>>f.bits == 0:
		return uint64(n), nil
	case spare == 0 && v.IsLong() && v.Size() < 32 && v.Big().IsUint64():
		return v.Big().Uint64(), nil
	default:
		return 0, misfit(f, "a whole number from 0 to %d", uint64(math.MaxUint64)>>spare)
	}
}

// group takes an object with a key for each field, or a list with an element for each.
func (w *writer) group(out []byte, g *field, v value.Value) (_ []byte, err error) {
	isList := v.Kind() == value.Array
	if v.Exists() && v.Kind() != value.Object && (!isList || v.Len() != g.values()) {
		return nil, misfit(g, "an object, or a list of %d, for each group", g.values())
	}
	position := int64(0)
	for _, f := range g.fields {
		var member value.Value
		switch {
		case f.name == skipped || !v.Exists():
		case isList:
			member = w.arena.Index(v, value.NewInt(position)).OrNull()
			position++
		default:
			member = w.arena.Index(v, value.NewString(f.name)).OrNull()
		}
		out, err = w.write(out, f, member)
		if err != nil {
			return nil, err
		}
	}
	return out, nil
}
