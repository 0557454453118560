package pack

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"math/big"
	"strconv"

	"github.com/txco/txco/route/internal/value"
)

// fieldWork is what reading or writing one field counts as.
const fieldWork = 16

type reader struct {
	arena   *value.Arena
	data    []byte
	bit     int // of data's first byte, that have been read
	counts  counts
	locator *locator // nil unless it reads for Fields
}

// Unpack returns the object that data begins with, which borrows from it.
func (l *Layout) Unpack(a *value.Arena, data []byte) (value.Value, error) {
	r := reader{arena: a, data: data}
	return r.one(&l.root)
}

func errShort(f *field) error { return errors.New("there are too few bytes for " + f.label) }

// beforeTail reads a field from all but any last bytes that it leaves for the fields after it.
func (r *reader) beforeTail(f *field) (value.Value, error) {
	if f.tail == 0 {
		return r.read(f)
	}
	end := len(r.data) - f.tail
	if 8*end < r.bit {
		return value.Value{}, errors.New("there are too few bytes for what follows " + f.label)
	}
	tail := r.data[end:]
	r.data = r.data[:end]
	v, err := r.read(f)
	r.data = tail
	return v, err
}

// read reads a field, list or not.
func (r *reader) read(f *field) (_ value.Value, err error) {
	if f.count == single {
		return r.one(f)
	}
	count, room := uint64(f.count), r.room(f)
	switch f.count {
	case rest:
		count = room
	case counted:
		count, err = r.counts.of(f)
	}
	switch {
	case err != nil:
		return value.Value{}, err
	case count > room:
		return value.Value{}, errShort(f)
	case f.kind.isText():
		return r.text(f, int(count)), nil
	}
	return r.list(f, int(count))
}

// room returns the most elements of a list that the data can hold.
func (r *reader) room(f *field) uint64 {
	if f.kind.isBits() {
		return uint64((8*len(r.data) - r.bit) / f.bits)
	}
	return uint64(len(r.data) / f.least)
}

func (r *reader) text(f *field, size int) value.Value {
	a, data := r.arena, r.data[:size]
	r.data = r.data[size:]
	if f.kind == raw || f.name == skipped {
		return a.Borrow(data)
	}
	return a.String(hex.AppendEncode(a.Buffer(2*size), data))
}

func (r *reader) list(f *field, count int) (value.Value, error) {
	a := r.arena
	open := f.count == rest && !f.fixed // then count is only the most that there can be
	var items []value.Value
	if !open {
		items = a.List(count)
	}
	for open && len(r.data) > 0 || !open && len(items) < count {
		if r.locator != nil {
			r.enter(strconv.Itoa(len(items)))
		}
		item, err := r.one(f)
		if r.locator != nil {
			r.leave(f, item)
		}
		if err != nil {
			return item, err
		}
		items = a.Append(items, item)
	}
	if r.bit != 0 && !f.hasFixedCount() { // a list of bits ends at a whole byte
		r.data, r.bit = r.data[1:], 0
	}
	return a.Array(items), nil
}

// one reads a field, or one element of it.
func (r *reader) one(f *field) (value.Value, error) {
	r.arena.Work(fieldWork)
	switch f.kind {
	case group:
		return r.group(f)
	case cstring:
		return r.cstring(f)
	}
	n, err := r.number(f)
	if err != nil {
		return value.Value{}, err
	}
	r.counts[f.slot] = n
	switch {
	case f.kind == float:
		return floatOf(n, f.bits), nil
	case !f.kind.isSigned() && n > math.MaxInt64:
		return value.NewBig(new(big.Int).SetUint64(n)), nil
	}
	return value.NewInt(int64(n)), nil
}

func (r *reader) cstring(f *field) (value.Value, error) {
	text, after, found := bytes.Cut(r.data, []byte{0})
	r.arena.Work(len(text))
	if !found {
		return value.Value{}, errors.New("there is no NUL to end " + f.label)
	}
	r.data = after
	return r.arena.Borrow(text), nil
}

func (r *reader) number(f *field) (uint64, error) {
	switch {
	case f.kind == varint:
		return r.varint(f)
	case r.bit+f.bits > 8*min(len(r.data), 9):
		return 0, errShort(f)
	case f.kind.isSigned():
		return uint64(int64(r.bits(f)) << (64 - f.bits) >> (64 - f.bits)), nil
	}
	return r.bits(f), nil
}

func (r *reader) varint(f *field) (uint64, error) {
	n, size := binary.Uvarint(r.data)
	switch {
	case size == 0:
		return 0, errShort(f)
	case size < 0:
		return 0, errors.New(f.label + " does not fit in 64 bits")
	}
	r.data = r.data[size:]
	return n, nil
}

func (r *reader) bits(f *field) (n uint64) {
	if f.kind.isBits() {
		for range f.bits {
			n = n<<1 | uint64(r.data[0]>>(7-r.bit)&1)
			r.data, r.bit = r.data[(r.bit+1)/8:], (r.bit+1)%8
		}
		return n
	}
	for i, c := range r.data[:f.least] {
		n |= uint64(c) << f.shift(i)
	}
	r.data = r.data[f.least:]
	return n
}

// shift returns where the ith byte of a number belongs.
func (f *field) shift(i int) int {
	if f.little {
		return 8 * i
	}
	return f.bits - 8 - 8*i
}

// floatOf gives null for what JSON has no number for. Of 32 bits it gives the shortest decimal
// that has them, which is the number that the sender meant.
func floatOf(n uint64, bits int) value.Value {
	x := math.Float64frombits(n)
	if bits == 32 {
		x = float64(math.Float32frombits(uint32(n)))
		var digits [32]byte
		x, _ = strconv.ParseFloat(string(strconv.AppendFloat(digits[:0], x, 'e', -1, 32)), 64) // which it has just written
	}
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return value.NewNull()
	}
	return value.NewFloat(x)
}

func (r *reader) group(g *field) (value.Value, error) {
	members := r.arena.Fields(len(g.fields))
	for _, f := range g.fields {
		if r.counts.omit(f) {
			continue
		}
		if r.locator != nil {
			r.enter(f.name)
		}
		v, err := r.beforeTail(f)
		if r.locator != nil {
			r.leave(f, v)
		}
		if err != nil {
			return v, err
		}
		if f.name != skipped {
			members = append(members, value.Member{Key: f.name, Value: v})
		}
	}
	return r.arena.Object(members), nil
}
